use hookward::{
    Provider,
    inbox::{Filter, InboxAdmin},
};
use hookward_tests::{TWILIO_URL, pair, providers};

use crate::stack::{Stack, Step};

crate::on_every_stack!(
    every_provider_is_deduplicated_inline_and_in_the_inbox,
    handshakes_are_answered_after_verification_and_never_stored,
    a_sender_that_needs_200_gets_it,
);

async fn every_provider_is_deduplicated_inline_and_in_the_inbox(stack: Stack) {
    for provider in providers(TWILIO_URL) {
        let name = provider.name().to_owned();
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[]).await;
        let [first, second] =
            ["A", "B"].map(|id| sender.request("{}").id(id).event_type("thing.done").sign());
        for path in ["/hook", "/inbox"] {
            for (signed, status) in
                [(&first.clone().tampered(), 401), (&first, 200), (&first, 200), (&second, 200)]
            {
                assert_eq!(server.client.status(path, signed).await, status, "{name} at {path}");
            }
        }

        let ids = if name == "discord-events" { vec![None; 3] } else { vec![Some("A"), Some("B")] };
        let event_type = (name != "davi" && name != "twilio").then_some("thing.done");
        let expected: Vec<_> = ids.into_iter().map(|id| (id, event_type)).collect();
        let (handled, stored) =
            (server.handler.started(), server.store.list(&Filter::default()).await.unwrap());
        assert_eq!(
            Vec::from_iter(handled.iter().map(|delivery| (delivery.id(), delivery.event_type()))),
            expected,
            "{name}"
        );
        assert_eq!(
            Vec::from_iter(
                stored.iter().rev().map(|entry| (entry.id.as_deref(), entry.event_type.as_deref()))
            ),
            expected,
            "{name}"
        );
    }
}

async fn handshakes_are_answered_after_verification_and_never_stored(stack: Stack) {
    for (provider, handshake, (status, content_type, reply), event) in [
        (
            Provider::slack(),
            r#"{"type":"url_verification","challenge":"<3"}"#,
            (200, "text/plain; charset=utf-8", "<3"),
            r#"{"type":"x","challenge":"a"}"#,
        ),
        (
            Provider::slack(),
            "ssl_check=1&token=t",
            (200, "text/plain; charset=utf-8", ""),
            "token=t",
        ),
        (
            Provider::discord_interactions(),
            r#"{"id":"9","type":1}"#,
            (200, "application/json", r#"{"type":1}"#),
            r#"{"id":"9","type":2}"#,
        ),
        (
            Provider::discord_events(),
            r#"{"type":0}"#,
            (204, "application/json", ""),
            r#"{"type":1,"event":{"type":"X"}}"#,
        ),
    ] {
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[]).await;
        let signed = sender.request(handshake).sign();
        for path in ["/hook", "/hook", "/inbox"] {
            let answer = server.client.post(path, &signed).await;
            assert_eq!((answer.status, &answer.body[..]), (status, reply.as_bytes()));
            assert_eq!(answer.headers["content-type"], content_type);
            assert_eq!(server.client.status(path, &signed.clone().tampered()).await, 401);
        }
        assert_eq!(
            (server.handler.finished(), server.store.list(&Filter::default()).await.unwrap().len()),
            (0, 0)
        );
        assert_eq!(
            (
                server.client.status("/hook", &sender.request(event).sign()).await,
                server.handler.finished()
            ),
            (200, 1)
        );
    }
}

async fn a_sender_that_needs_200_gets_it(stack: Stack) {
    for provider in [Provider::paddle(), Provider::linear(), Provider::slack()] {
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[Step::Answer(400), Step::Answer(204)]).await;
        let signed = sender.request("{}").id("A").sign();
        assert_eq!(
            [
                server.client.status("/hook", &signed).await,
                server.client.status("/hook", &signed).await
            ],
            [400, 200]
        );
    }
}
