use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode, routing::post};
use hookward::{
    Provider, Secret,
    inbox::InboxAdmin,
    testing::{Sender, doquill, generate_secret},
};
use hookward_sqlx::PgStore;
use hookward_tests::{
    eventually,
    programs::{Template, cargo},
    servers::{Postgres, run},
};
use serde_json::json;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn tenants_have_their_own_secrets_and_a_rate_limit_is_honoured() {
    let (listener, calls) = (
        tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (downstream, seen) = (format!("http://{}/", listener.local_addr().unwrap()), calls.clone());
    let limiting = move |body: String| async move {
        let mut seen = seen.lock().unwrap();
        let status =
            if seen.contains(&body) { StatusCode::OK } else { StatusCode::TOO_MANY_REQUESTS };
        seen.push(body);
        (status, [("retry-after", "1")])
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(limiting))).into_future());
    let server = Postgres::start();
    let mut template = Template::start(
        "multi-tenant",
        &[("DATABASE_URL", &server.url()), ("NOTIFY_URL", &downstream)],
    )
    .await;
    let pool = server.pool().await;
    let register = async |provider: Provider| {
        let (secret, _) = generate_secret(&provider);
        let insert = sqlx::query("INSERT INTO webhook_secrets VALUES ('acme', $1, $2)")
            .bind(provider.name());
        insert.bind(&secret).execute(&pool).await.unwrap();
        Sender::new(provider, Secret::new(secret)).unwrap()
    };
    let (doquill, stripe) =
        (register(Provider::doquill()).await, register(Provider::stripe()).await);

    let render =
        doquill.request(doquill::render_succeeded().replace("account:42", "customer:cus_1")).sign();
    let billing = |event_type: &str| {
        let data = json!({ "object": { "customer": "cus_2", "status": "active" } });
        stripe
            .request(
                json!({ "id": event_type, "type": event_type, "created": 1, "data": data })
                    .to_string(),
            )
            .sign()
    };
    for (path, signed, status) in [
        ("/webhooks/other/doquill", &render, 401),
        ("/webhooks/acme/doquill", &render, 200),
        ("/webhooks/acme/stripe", &billing("customer.subscription.created"), 200),
        ("/webhooks/acme/stripe", &billing("charge.succeeded"), 200),
    ] {
        assert_eq!(template.client().status(path, signed).await, status, "{path}");
    }
    let customers = async || {
        let query = "SELECT id, latest_file IS NOT NULL, subscription FROM customers WHERE tenant = 'acme' ORDER BY id";
        sqlx::query_as::<_, (String, bool, Option<String>)>(query).fetch_all(&pool).await.unwrap()
    };
    eventually("both are written", async || customers().await.len() == 2).await;
    assert!(template.terminate().await.success());
    assert_eq!(
        customers().await,
        [("cus_1".into(), true, None), ("cus_2".into(), false, Some("active".into()))]
    );
    let entries =
        PgStore::attach(pool.clone()).await.unwrap().list(&Default::default()).await.unwrap();
    assert_eq!(
        (Vec::from_iter(entries.iter().map(|entry| entry.attempts)), calls.lock().unwrap().len()),
        (vec![1, 1], 4)
    );
}

#[test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
fn its_own_test_passes_on_a_database() {
    let (server, mut cargo) = (Postgres::start(), cargo());
    cargo.args(["test", "--workspace", "--bin=multi-tenant", "--", "--ignored"]);
    assert!(run(cargo.env("DATABASE_URL", server.url())).contains(" 1 passed"));
}
