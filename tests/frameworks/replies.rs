use std::time::Duration;

use hookward::{Provider, testing::doquill};
use hookward_tests::pair;

use crate::stack::{Stack, Step};

crate::on_every_stack!(
    forgeries_get_401_and_one_fixed_reason,
    events_are_typed_or_unknown_or_500,
    the_extractor_fails_closed_without_the_middleware,
    a_handlers_answer_is_passed_through,
    a_4xx_that_davi_would_drop_is_sent_as_500,
    a_panic_gets_500_and_the_retry_runs,
    a_handler_is_cancelled_at_its_deadline,
    too_many_handlers_get_503,
);

async fn forgeries_get_401_and_one_fixed_reason(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    let draft = || sender.request(doquill::ping());
    let mut forgeries = vec![
        draft().sign().tampered(),
        draft().stale().sign(),
        pair(Provider::doquill()).0.request("{}").sign(),
    ];
    for header in ["webhook-id", "webhook-timestamp", "webhook-signature"] {
        let mut signed = draft().sign();
        signed.headers.retain(|(name, _)| name != header);
        forgeries.push(signed);
    }
    for (forgery, path) in
        forgeries.iter().flat_map(|forgery| [(forgery, "/hook"), (forgery, "/inbox")])
    {
        let answer = server.client.post(path, forgery).await;
        assert_eq!((answer.status, &answer.body[..]), (401, &b"webhook not verified"[..]));
        assert!(!answer.headers.contains_key("retry-after"));
    }
    assert_eq!(server.handler.started().len(), 0);
}

async fn events_are_typed_or_unknown_or_500(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    let broken = doquill::render_succeeded().replace("20480", r#""big""#);
    for (body, status, reply) in [
        (doquill::render_succeeded(), 200, "render.succeeded"),
        (doquill::render_failed(), 200, "render.failed"),
        (doquill::ping(), 200, "webhook.ping"),
        (r#"{"type":"render.queued","data":{"a":1}}"#.into(), 200, "render.queued"),
        (broken.clone(), 500, "webhook not handled"),
        (broken, 500, "webhook not handled"),
        (String::new(), 500, "webhook not handled"),
    ] {
        let answer = server.client.post("/typed", &sender.request(body).sign()).await;
        assert_eq!((answer.status, &answer.body[..]), (status, reply.as_bytes()));
    }
}

async fn the_extractor_fails_closed_without_the_middleware(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[]).await;
    assert_eq!(
        server.client.status("/unguarded", &sender.request(doquill::ping()).sign()).await,
        500
    );
    assert_eq!(server.handler.started().len(), 0);
}

async fn a_handlers_answer_is_passed_through(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let statuses = [300, 400, 429, 500, 299];
    let server = stack.serve(builder, &statuses.map(Step::Answer)).await;
    let signed = sender.request("{}").sign();
    for status in statuses.into_iter().chain([200]) {
        assert_eq!(server.client.status("/hook", &signed).await, status);
    }
    assert_eq!(server.handler.started().len(), statuses.len());
}

async fn a_4xx_that_davi_would_drop_is_sent_as_500(stack: Stack) {
    let (sender, builder) = pair(Provider::davi());
    let answers = [
        (400, 500),
        (428, 500),
        (429, 429),
        (430, 500),
        (499, 500),
        (502, 502),
        (302, 302),
        (204, 204),
    ];
    let server = stack.serve(builder, &answers.map(|(given, _)| Step::Answer(given))).await;
    let signed = sender.request("not JSON").sign();
    assert_eq!(server.client.status("/json", &signed).await, 500);
    for (_, sent) in answers {
        assert_eq!(server.client.status("/hook", &signed).await, sent);
    }
    assert_eq!(server.client.status("/hook", &signed.tampered()).await, 401);
}

async fn a_panic_gets_500_and_the_retry_runs(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder, &[Step::Panic]).await;
    let signed = sender.request("{}").sign();
    let answer = server.client.post("/hook", &signed).await;
    assert_eq!((answer.status, &answer.body[..]), (500, &b"webhook not handled"[..]));
    assert_eq!(server.client.status("/hook", &signed).await, 200);
    assert_eq!(server.handler.finished(), 1);
}

async fn a_handler_is_cancelled_at_its_deadline(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack
        .serve(builder.handler_timeout(Duration::from_millis(200)), &[Step::WaitThen(200)])
        .await;
    let signed = sender.request("{}").sign();
    let answer = server.client.post("/hook", &signed).await;
    assert!(answer.status == 503 && answer.headers.contains_key("retry-after"), "{answer:?}");
    server.handler.let_one_go();
    assert_eq!(server.client.status("/hook", &signed).await, 200);
    assert_eq!((server.handler.started().len(), server.handler.finished()), (2, 1));
}

async fn too_many_handlers_get_503(stack: Stack) {
    let (sender, builder) = pair(Provider::doquill());
    let server = stack.serve(builder.max_handlers(1), &[Step::WaitThen(200)]).await;
    let (first, second) = (sender.request("{}").sign(), sender.request("{}").sign());
    let statuses = tokio::join!(server.client.status("/hook", &first), async {
        server.handler.until_started(1).await;
        let status = server.client.status("/hook", &second).await;
        server.handler.let_one_go();
        status
    });
    assert_eq!(statuses, (200, 503));
    assert_eq!(server.client.status("/hook", &second).await, 200);
}
