//! Which events, and whose, a route takes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hookward::{
    Provider,
    inbox::{Inbox, InboxAdmin},
    testing::MemoryInboxStore,
};
use hookward_tests::pair;

use crate::stack::Stack;

crate::on_every_stack!(unwanted_types_get_200_and_leave_no_trace);

async fn unwanted_types_get_200_and_leave_no_trace(stack: Stack) {
    let (sender, builder) = pair(Provider::stripe());
    let server = stack.serve(builder.only(["invoice.*", " Customer.Deleted\n"]), &[]).await;
    let events = [
        (r#""charge.succeeded""#, false),
        (r#""invoiceitem.created""#, false),
        (r#""customer.deleted.twice""#, false),
        (r#""invoice.paid""#, true),
        (r#""customer.deleted""#, true),
        ("null", true),
        ("{}", true),
    ];
    for path in ["/hook", "/inbox"] {
        for (index, (event_type, _)) in events.iter().enumerate() {
            // The first three share their ids with the next three, and must not make repeats of them.
            let id = if index == 6 { 6 } else { index % 3 };
            let signed = sender.request(format!(r#"{{"id":"{id}","type":{event_type}}}"#)).sign();
            assert_eq!(server.client.status(path, &signed.clone().tampered()).await, 401);
            assert_eq!(server.client.status(path, &signed).await, 200);
        }
    }
    let handled = Vec::from_iter(
        server.handler.started().iter().map(|delivery| delivery.event_type().map(str::to_owned)),
    );
    let stored = server.store.list(&Default::default()).await.unwrap();
    assert_eq!(handled, [Some("invoice.paid".into()), Some("customer.deleted".into()), None, None]);
    assert_eq!(Vec::from_iter(stored.into_iter().rev().map(|entry| entry.event_type)), handled);
}

#[test]
fn a_list_that_would_discard_what_it_names_is_refused() {
    for (provider, types, cause) in [
        (Provider::davi(), &["a"][..], "has none"),
        (Provider::stripe(), &[], "no event type"),
        (Provider::stripe(), &["a", " "], "by itself"),
        (Provider::stripe(), &["*.paid"], "by itself"),
        (Provider::stripe(), &["a,b"], "by itself"),
    ] {
        let error = pair(provider).1.only(types).build().unwrap_err().to_string();
        assert!(error.contains(cause), "{types:?}: {error}");
    }
}

#[test]
fn an_inbox_cannot_be_mounted_for_two_providers() {
    let mounts: [fn(_, _); 2] = [
        |receiver, inbox| drop(hookward_axum::store_in(receiver, inbox)),
        |receiver, inbox| drop(hookward_actix::store_in(receiver, inbox)),
    ];
    for mount in mounts {
        let inbox = Inbox::new(MemoryInboxStore::new(), "both");
        let mount = |provider| mount(pair(provider).1.build().unwrap(), inbox.clone());
        mount(Provider::github());
        mount(Provider::github());
        let panic = catch_unwind(AssertUnwindSafe(|| mount(Provider::shopify()))).unwrap_err();
        assert!(panic.downcast_ref::<String>().unwrap().contains("both github and shopify"));
    }
}
