use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use hookward::inbox::{InboxAdmin, PauseScope, State};
use hookward_tests::{eventually, programs::binary, servers::Process};
use serde_json::json;

use crate::{
    MARKUP, PATH,
    chromium::{Chromium, ENTER, TAB},
    filled, in_actix, in_axum, numbers,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium; tests/run runs it"]
async fn an_operator_replays_erases_pauses_and_deletes() {
    let ((store, _folder), browser) = (filled().await, Chromium::start().await);
    browser.open(&format!("http://{}{PATH}/", in_axum(store.clone()).await)).await;

    browser.click("Dead letters", "no rate for ISK or NOK").await;
    browser.click("Retry 3", "Retry 3 deliveries?").await;
    browser.click("Retry 3 deliveries", "Retried 3 of 3 deliveries.").await;
    assert_eq!(numbers(&store, State::Pending).await, [1, 2, 3]);

    browser.click("Deliveries", "evt_5").await;
    browser.fill("Tenant", " south ").await;
    browser.click("Filter", "Erase matching").await;
    assert_eq!(browser.evaluate("location.search").await, "?tenant=south&view=list");
    browser.click("Erase matching", "1 delivery will never be handled").await;
    browser.click("Erase 1 delivery", "Erased 1 of 1 delivery.").await;
    assert!(store.show(1).await.unwrap().unwrap().1.body.is_empty());

    browser.click("Pause this tenant", "tenant south is paused").await;
    assert_eq!(store.pauses().await.unwrap(), [PauseScope::new(None, Some("south")).unwrap()]);
    browser.click("Resume", "Oldest pending").await;
    eventually("it is resumed", async || store.pauses().await.unwrap().is_empty()).await;

    // By keyboard alone, past the skip link, the name and the three sections.
    browser.click("Dead letters", "Fix the cause").await;
    browser.press(&format!("{}evt_4{ENTER}", TAB.repeat(6))).await;
    browser.expect("Erase matching").await;
    browser.click("invoice.paid", "Failed attempts").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('ol.failures code').length").await, 2);
    browser.click("Retry now", "Retried 1 of 1 delivery.").await;
    browser.click("Delete", "Delete delivery 4?").await;
    browser.click("Delete 1 delivery", "Deleted 1 of 1 delivery.").await;
    assert_eq!(store.show(4).await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium; tests/run runs it"]
async fn markup_stays_text_and_pages_fit_a_phone_in_light_and_dark() {
    let ((store, _folder), browser) = (filled().await, Chromium::start().await);
    let url = format!("http://{}{PATH}", in_actix(store).await);
    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
    browser.emulate("setDeviceMetricsOverride", phone).await;
    for query in ["", "view=list", "view=dead", "view=delivery&number=6"] {
        browser.open(&format!("{url}?{query}")).await;
        browser.expect(MARKUP).await;
        let seen = "[document.querySelectorAll('.injected, script').length, document.documentElement.scrollWidth]";
        assert_eq!(browser.evaluate(seen).await, json!([0, 360]), "{query}");
    }
    for (scheme, background) in [("light", "rgb(246, 247, 249)"), ("dark", "rgb(13, 16, 23)")] {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        browser.emulate("setEmulatedMedia", features).await;
        assert_eq!(
            browser.evaluate("getComputedStyle(document.body).backgroundColor").await,
            background
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium; tests/run runs it"]
async fn the_demo_shows_a_day_of_traffic() {
    let mut demo = Process(
        Command::new(binary("demo")).arg("--dashboard").stdout(Stdio::piped()).spawn().unwrap(),
    );
    let line = BufReader::new(demo.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let browser = Chromium::start().await;
    browser.open(line.rsplit(' ').next().unwrap()).await;
    let bars = browser
        .evaluate("document.querySelectorAll('rect.arrivals:not([height=\"0\"])').length")
        .await;
    assert!(bars.as_u64() > Some(48), "{bars}");
    browser.click("Dead letters", "no exchange rate for ISK").await;
}
