//! Stores each delivery in SQLite, answers 200, and does the work afterwards. On axum.

mod download;
mod process;

use std::{env, net::SocketAddr};

use axum::{Router, routing::post_service};
use download::Downloads;
use hookward_axum::{
    BoxError, Delivery, Provider, Receiver, WebhookEvent,
    doquill::Event,
    inbox::{HandlerError, Inbox, Transaction, Worker},
    store_in,
};
use hookward_sqlx::SqliteStore;
use metrics_exporter_prometheus::PrometheusBuilder;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    process::init_logging()?;
    // Metrics get their own address, because the webhook's address is public. The recorder is
    // installed first, because a receiver registers its metrics when it is built.
    if let Ok(address) = env::var("METRICS_ADDR") {
        PrometheusBuilder::new()
            .with_http_listener(address.trim().parse::<SocketAddr>()?)
            .install()?;
    }
    let doquill =
        Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
    let davi = Receiver::builder(Provider::davi()).secret_from_env("DAVI_WEBHOOK_SECRET");
    let davi = davi.rotating(env::var("DAVI_ROTATING").is_ok_and(|value| value.trim() == "1"));
    let davi = env::var_os("DAVI_WEBHOOK_SECRET").map(|_| davi.build()).transpose()?;
    let downloads = Downloads::from_env()?;

    let store = open(env::var("DATABASE_URL").as_deref().unwrap_or("sqlite://webhooks.db")).await?;
    let (doquill_inbox, davi_inbox) =
        (Inbox::new(store.clone(), "doquill"), Inbox::new(store.clone(), "davi"));
    let mut app = Router::new()
        .route("/webhooks/doquill", post_service(store_in(doquill, doquill_inbox.clone())));
    if let Some(davi) = davi {
        app = app.route("/webhooks/davi", post_service(store_in(davi, davi_inbox.clone())));
    }
    let doquill_worker = Worker::transactional(doquill_inbox, move |webhook, transaction| {
        on_doquill(webhook, transaction, downloads.clone())
    });
    let worker = doquill_worker.and(Worker::new(davi_inbox, on_davi));
    let worker = worker.run_until(process::stop_signal()?);

    let stop = process::stop_signal()?;
    let listener = tokio::net::TcpListener::bind(process::listen_address()).await?;
    eprintln!("listening on {}", listener.local_addr()?);
    let server = tokio::spawn(hookward_axum::serve(listener, app, stop));
    worker.await?;
    server.await?;
    store.close().await;
    Ok(())
}

async fn open(url: &str) -> Result<SqliteStore, BoxError> {
    if !url.trim().starts_with("sqlite:") {
        return Err("DATABASE_URL must look like sqlite://FILE".into());
    }
    let store = SqliteStore::open_with(url.trim().parse()?).await?;
    // No unique constraint is needed: each row commits in the transaction that marks its delivery
    // as handled.
    sqlx::query("CREATE TABLE IF NOT EXISTS renders (event_id TEXT NOT NULL)")
        .execute(store.pool())
        .await?;
    Ok(store)
}

/// An error is retried for about a day. Writes through `transaction` happen exactly once.
async fn on_doquill(
    WebhookEvent { event, delivery }: WebhookEvent,
    mut transaction: Transaction<SqliteStore>,
    downloads: Option<Downloads>,
) -> Result<(), HandlerError> {
    if let Event::RenderSucceeded(render) = &event {
        // Slow work goes before `connection()`, which begins the transaction. It must be
        // idempotent.
        if let Some(downloads) = downloads {
            downloads.save(render).await?;
        }
        let insert = sqlx::query("INSERT INTO renders (event_id) VALUES ($1)").bind(&render.id);
        insert.execute(transaction.connection().await?).await?;
    }
    print_handled(&delivery, event.event_type());
    Ok(())
}

async fn on_davi(webhook: WebhookEvent<serde_json::Value>) -> Result<(), HandlerError> {
    print_handled(&webhook.delivery, "davi");
    Ok(())
}

/// The id and type are the sender's text, so they are escaped to stay on their line.
fn print_handled(delivery: &Delivery, event_type: &str) {
    let id = delivery.id().unwrap_or("-");
    let line = format!("handled {} {}", id.escape_debug(), event_type.escape_debug());
    println!("{line}");
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use hookward_axum::testing::{Sender, doquill, drain};
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn a_repeated_event_adds_one_row() -> Result<(), BoxError> {
        let folder = tempfile::tempdir()?;
        let store = open(&format!("sqlite://{}/test.db", folder.path().display())).await?;
        let inbox = Inbox::new(store.clone(), "doquill");
        let sender = Sender::random(Provider::doquill());
        let route = store_in(
            Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?,
            inbox.clone(),
        );

        let signed = sender.request(doquill::render_succeeded()).sign();
        for _ in 0..2 {
            assert_eq!(route.clone().oneshot(signed.to_http::<Body>("/")).await?.status(), 200);
        }
        let worker = Worker::transactional(inbox, |webhook, transaction| {
            on_doquill(webhook, transaction, None)
        });
        drain(worker).await;

        let rows: i64 =
            sqlx::query_scalar("SELECT count(*) FROM renders").fetch_one(store.pool()).await?;
        assert_eq!(rows, 1);
        Ok(())
    }
}
