use std::net::SocketAddr;

use axum::{body::Body, http::Request};
use hookward::inbox::{InboxAdmin, State};
use hookward_tests::{
    client::{Answer, Client},
    eventually,
};

use crate::{MARKUP, PATH, add, filled, in_actix, in_axum, numbers};

const SAME_ORIGIN: (&str, &str) = ("sec-fetch-site", "same-origin");
const PAGES: [&str; 5] =
    ["", "view=list", "view=dead", "view=delivery&number=6", "view=list&like=6"];
const RETRY: &str = "do=retry&number=1&count=1";

async fn ask(address: SocketAddr, method: &str, query: &str, headers: &[(&str, &str)]) -> Answer {
    let request = Request::builder().method(method).uri(format!("{PATH}?{query}"));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    Client::new(address).send(request.body(Body::empty()).unwrap()).await.unwrap()
}

async fn page(address: SocketAddr, query: &str) -> (u16, String) {
    let answer = ask(address, "GET", query, &[]).await;
    (answer.status, String::from_utf8(answer.body.into()).unwrap())
}

/// Returns the query that it redirects to.
async fn post(address: SocketAddr, query: &str) -> String {
    let answer = ask(address, "POST", query, &[SAME_ORIGIN]).await;
    assert_eq!(answer.status, 303, "{answer:?}");
    answer.headers["location"].to_str().unwrap()[1..].to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_writer_on_our_own_pages_changes_anything() {
    for is_axum in [true, false] {
        let (store, _folder) = filled().await;
        let address =
            if is_axum { in_axum(store.clone()).await } else { in_actix(store.clone()).await };
        for query in PAGES.into_iter().chain(["view=body&number=1", "view=style"]) {
            assert_eq!(ask(address, "GET", query, &[("role", "stranger")]).await.status, 401);
            let seen = ask(address, "GET", query, &[("role", "viewer")]).await;
            let text = String::from_utf8_lossy(&seen.body);
            assert!(
                seen.status == 200 && !text.contains("do=") && !text.contains("<img src=x"),
                "{text}"
            );
            let policy = seen.headers["content-security-policy"].to_str().unwrap();
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("script"));
        }
        for query in [RETRY, "do=delete&state=dead&count=9", "do=pause&endpoint=billing"] {
            for (headers, status) in [
                (&[SAME_ORIGIN, ("role", "stranger")][..], 401),
                (&[SAME_ORIGIN, ("role", "viewer")], 403),
                (&[("sec-fetch-site", "cross-site")], 403),
                (&[("sec-fetch-site", "same-site")], 403),
                (&[("origin", "http://127.0.0.1:1")], 403),
                (&[("origin", "null")], 403),
                (&[], 403),
            ] {
                assert_eq!(
                    ask(address, "POST", query, headers).await.status,
                    status,
                    "{headers:?}"
                );
            }
            assert_eq!(ask(address, "GET", query, &[SAME_ORIGIN]).await.status, 200);
        }
        assert_eq!(numbers(&store, State::Dead).await, [1, 2, 3, 4, 6]);
        assert_eq!(store.pauses().await.unwrap(), []);

        let origin = format!("http://{address}");
        assert_eq!(ask(address, "POST", RETRY, &[("origin", &origin)]).await.status, 303);
        assert_eq!(numbers(&store, State::Pending).await, [1]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_changes_no_more_than_was_confirmed() {
    let (store, _folder) = filled().await;
    let address = in_axum(store.clone()).await;
    for query in ["do=delete&tenant=north", "do=delete&tenant=north&count=3"] {
        assert!(post(address, query).await.contains("view=confirm"));
    }
    // The first comes from a stale page: delivery 5 is done, not dead. The others have no filter.
    for query in
        ["do=retry&number=5&state=dead&count=1", "do=delete&count=9", "do=delete&tenant=&count=9"]
    {
        assert_eq!(ask(address, "POST", query, &[SAME_ORIGIN]).await.status, 400, "{query}");
    }
    assert_eq!(numbers(&store, State::Done).await, [5]);

    let (_, confirm) = page(address, "view=confirm&do=delete&tenant=north").await;
    let agreed = confirm
        .split("action=\"?")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .replace("&#38;", "&");
    add(&store, "billing", "north", "late", "{}".into()).await;
    let next = post(address, &agreed).await;
    eventually("it is over", async || {
        page(address, &next).await.1.contains("Deleted 4 of 4 deliveries.")
    })
    .await;
    assert_eq!(numbers(&store, State::Pending).await, [7]);
}

#[tokio::test(flavor = "multi_thread")]
async fn bodies_are_shown_as_they_came_and_in_proportion() {
    let (store, _folder) = filled().await;
    let address = in_axum(store.clone()).await;
    let huge = format!("[{}0]", "\"é\",".repeat(5 << 20));
    let exact = r#"{"z":12345678901234567890123,"a":[],"s":"\\\"}, ","n":{"m":1.50}}"#;
    for (id, body) in [
        ("huge", huge.clone()),
        ("deep", "[".repeat(1 << 20)),
        ("html", MARKUP.into()),
        ("exact", exact.into()),
    ] {
        add(&store, "billing", "north", id, body).await;
    }
    for number in 7..=9 {
        let (status, text) = page(address, &format!("view=delivery&number={number}")).await;
        assert!(
            status == 200 && text.len() < 2 << 20 && !text.contains("<script"),
            "{}",
            text.len()
        );
    }
    let download = ask(address, "GET", "view=body&number=7", &[]).await;
    assert!(
        download.body == huge && download.headers["content-type"] == "application/octet-stream"
    );

    let (_, text) = page(address, "view=delivery&number=10").await;
    let shown = text.split("<pre").nth(1).unwrap().split("</pre>").next().unwrap();
    let shown: String = shown.split('<').map(|part| part.split_once('>').unwrap().1).collect();
    assert_eq!(
        shown.replace("&#34;", "\""),
        "{\n  \"z\": 12345678901234567890123,\n  \"a\": [],\n  \"s\": \"\\\\\\\"}, \",\n  \"n\": {\n    \"m\": 1.50\n  }\n}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_through_a_list_and_explains_what_is_wrong() {
    let (store, _folder) = filled().await;
    let address = in_axum(store.clone()).await;
    for id in 0..46 {
        add(&store, "billing", "north", &id.to_string(), "{}".into()).await;
    }
    assert!(page(address, "view=list").await.1.contains("?before=3&"));
    assert_eq!(page(address, "view=list&before=3").await.1.matches("view=delivery").count(), 2);

    for (query, status, explanation) in [
        ("view=list&id=none", 200, "No delivery matches"),
        ("view=list&since=teatime", 400, "1h or 2d"),
        ("view=list&state=asleep", 400, "the states are"),
        ("view=delivery&number=99", 404, "no delivery 99"),
        ("view=other", 404, "no such page"),
    ] {
        let (found, text) = page(address, query).await;
        assert!(found == status && text.contains(explanation), "{found} {text}");
    }
    store.close().await;
    let (status, text) = page(address, "").await;
    assert!(status == 503 && text.contains("did not answer"), "{text}");
}
