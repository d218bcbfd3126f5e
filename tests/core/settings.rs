use std::time::Duration;

use hookward::{Provider, Receiver, Tenant, dedupe::MemoryStore, testing::doquill};
use hookward_tests::pair;

use crate::{NOW, at, deliver};

#[test]
fn a_setting_that_cannot_work_fails_the_build() {
    let builder = || pair(Provider::doquill()).1;
    for (builder, cause) in [
        (Receiver::builder(Provider::doquill()), "no secret"),
        (builder().secret_lookup(|_| async { Ok(None) }), "not both"),
        (builder().handler_timeout(Duration::ZERO), "above zero"),
        (builder().body_timeout(Duration::MAX), "24 hours"),
        (builder().store_timeout(Duration::ZERO), "above zero"),
        (builder().max_handlers(0), "above zero"),
        (pair(Provider::doquill().body_limit(0)).1, "above zero"),
        (builder().buffer_limit((2 << 20) - 1), "at least"),
        (builder().dedupe(MemoryStore::new(1, Duration::ZERO), ""), "endpoint name"),
    ] {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(builder().buffer_limit(2 << 20).body_timeout(Duration::from_hours(24)).build().is_ok());
    assert!(pair(Provider::doquill().body_limit(1 << 30)).1.build().is_ok());
}

#[tokio::test]
async fn a_receiver_uses_the_clock_that_it_is_given() {
    let (sender, builder) = pair(Provider::doquill());
    let receiver = builder.clock(|| at(NOW)).build().unwrap();
    assert_eq!(deliver(&receiver, &sender.request(doquill::ping()).at(at(NOW)).sign()).await, 200);
    assert_eq!(deliver(&receiver, &sender.request(doquill::ping()).sign()).await, 401);
}

#[tokio::test]
async fn moving_from_fixed_secrets_to_a_lookup_forgets_no_id() {
    let (sender, fixed) = pair(Provider::doquill());
    let tenant = Tenant::sole([sender.secret()]);
    let lookup = Receiver::builder(Provider::doquill())
        .secret_lookup(move |_| std::future::ready(Ok(Some(tenant.clone()))));
    let store = MemoryStore::new(10, Duration::ZERO);
    // The second body would get 500 if it reached the handler.
    for (builder, body) in [(fixed, doquill::ping()), (lookup, "{}".into())] {
        let receiver = builder.dedupe(store.clone(), "test").build().unwrap();
        assert_eq!(deliver(&receiver, &sender.request(body).id("A").sign()).await, 200);
    }
}
