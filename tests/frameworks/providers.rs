use std::time::{Duration, SystemTime};

use hookward::{
    Provider,
    inbox::{Filter, InboxAdmin},
    provider::{Field, TimeFormat},
    scheme::{Encoding, Hmac},
    testing::Sender,
};
use hookward_tests::{TWILIO_URL, pair, providers};

use crate::stack::{Stack, Step};

crate::on_every_stack!(
    every_provider_is_deduplicated_inline_and_in_the_inbox,
    handshakes_are_answered_after_verification_and_never_stored,
    a_sender_that_needs_200_gets_it,
    a_retry_that_keeps_its_time_is_accepted,
    a_time_that_is_not_digits_verifies,
    shopifys_largest_bodies_are_taken,
    twilio_may_sign_any_spelling_of_its_url,
);

async fn every_provider_is_deduplicated_inline_and_in_the_inbox(stack: Stack) {
    for provider in providers(TWILIO_URL) {
        let name = provider.name().to_owned();
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[]).await;
        let [first, second] =
            ["A", "B"].map(|id| sender.request("{}").id(id).event_type("thing.done").sign());
        for path in ["/hook", "/inbox"] {
            let ok = if name == "discord-events" { 204 } else { 200 };
            for (signed, status) in
                [(&first.clone().tampered(), 401), (&first, ok), (&first, ok), (&second, ok)]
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
            // Slack need not sign its `ssl_check`.
            let forged = if handshake.starts_with("ssl_check") { 200 } else { 401 };
            assert_eq!(server.client.status(path, &signed.clone().tampered()).await, forged);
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
            (status, 1)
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

async fn a_retry_that_keeps_its_time_is_accepted(stack: Stack) {
    for (provider, last_retry_hours) in
        [(Provider::linear(), 7), (Provider::slack(), 24), (Provider::paddle(), 72)]
    {
        let (sender, builder) = pair(provider);
        let server = stack.serve(builder, &[]).await;
        for seconds in [65, 400, 3600, last_retry_hours * 3600] {
            let draft = sender.request("{}").id(&seconds.to_string());
            let retry = draft.at(SystemTime::now() - Duration::from_secs(seconds)).sign();
            for _ in 0..2 {
                assert_eq!(
                    server.client.status("/hook", &retry).await,
                    200,
                    "{sender:?} {seconds}"
                );
            }
        }
        let too_old = sender.request("{}").id("old").stale().sign();
        assert_eq!(
            (server.client.status("/hook", &too_old).await, server.handler.finished()),
            (401, 4)
        );
    }

    // A command is never retried, and has no id to stop a replay.
    let (sender, builder) = pair(Provider::slack());
    let server = stack.serve(builder, &[]).await;
    let replay =
        sender.request("command=%2Fdeploy").at(SystemTime::now() - Duration::from_secs(400));
    assert_eq!(server.client.status("/hook", &replay.sign()).await, 401);
}

async fn a_time_that_is_not_digits_verifies(stack: Stack) {
    let zendesk = |format| {
        let scheme = Hmac::sha256("{timestamp}{body}").encoding(Encoding::Base64);
        Provider::new("zendesk", "signature", scheme).timestamp(Field::header("time"), format)
    };
    for (format, time, body, status) in [
        (TimeFormat::Rfc3339, "2021-02-25T15:02:10Z", "{}", 200),
        (TimeFormat::Rfc3339, "2021-02-25T15:02:10.5Z", "", 200),
        (TimeFormat::Rfc3339, "2021-02-25T16:02:10+01:00", "1=a", 200),
        (TimeFormat::Unchecked, "Thu, 25 Feb 2021 15:02:10 GMT", "{}", 200),
        // The same bytes as an authentic request, split at another place.
        (TimeFormat::Rfc3339, "2021-02-25T16:02:10+01", ":00{}", 401),
        (TimeFormat::Rfc3339, "2021-02-25T15:02:10Z[UTC]", "{}", 401),
    ] {
        let (sender, builder) = pair(zendesk(format));
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_614_265_330);
        let server = stack.serve(builder.clock(move || now), &[]).await;
        let signed = sender.request(body).header("time", time).sign();
        assert_eq!(server.client.status("/hook", &signed).await, status, "{time}");
    }
}

async fn shopifys_largest_bodies_are_taken(stack: Stack) {
    let (sender, builder) = pair(Provider::shopify());
    let server = stack.serve(builder, &[]).await;
    let signed = sender.request(format!(r#"{{"body_html":"{}"}}"#, "x".repeat(5 << 20))).sign();
    assert_eq!(server.client.status("/hook", &signed).await, 200);
}

async fn twilio_may_sign_any_spelling_of_its_url(stack: Stack) {
    for (configured, query, signed_url, status) in [
        ("https://me:pw@a.example/sms", "", "https://a.example/sms", 200),
        ("https://me:pw@a.example/sms", "", "https://me:pw@a.example:443/sms", 200),
        ("https://me:pw@a.example:8443/sms", "", "https://me:pw@a.example/sms", 200),
        ("https://A.Example/sms#rc=2&rp=5xx", "", "https://a.example/sms", 200),
        ("https://a.example/sms", "?n=O'Hara", "https://a.example/sms?n=O%27Hara", 200),
        ("https://a.example/sms", "?n=O%27Hara", "https://a.example:443/sms?n=O'Hara", 200),
        ("https://a.example/sms", "?a=b+c&d&a=/", "https://a.example/sms?a=b%20c&a=%2F&d=", 200),
        ("https://a.example/sms", "?a=1%26b=2", "https://a.example/sms?a=1&b=2", 401),
        ("https://a.example/sms", "?a=1", "https://a.example/sms", 401),
        ("https://a.example/sms", "", "https://a.example/sms/", 401),
        ("https://a.example", "?a=1", "https://a.example?a=1", 200),
        ("https://a.example", "", "https://a.example", 200),
        ("https://a.example", "", "https://a.example/", 200),
    ] {
        let (twilio, builder) = pair(Provider::twilio(configured));
        let server = stack.serve(builder, &[]).await;
        // Signed as a plain HMAC, so that our Twilio signer plays no part.
        let scheme = Hmac::sha1("{body}").encoding(Encoding::Base64);
        let plain =
            Sender::new(Provider::new("plain", "x-twilio-signature", scheme), twilio.secret());
        let mut signed = plain.unwrap().request(format!("{signed_url}Bodyhi")).sign();
        signed.body = "Body=hi".into();
        let path = if configured.contains("/sms") { "/hook" } else { "/" };
        let answer = server.client.status(&format!("{path}{query}"), &signed).await;
        assert_eq!(answer, status, "{configured} {query}, signed as {signed_url}");
    }
}
