//! Stores each delivery in Postgres, answers 200, and does the work afterwards. On actix-web.
//! Run as many replicas as you like.

mod process;

use std::{env, time::Duration};

use actix_web::{App, HttpServer, web};
use hookward_actix::{
    BoxError, Delivery, Provider, Receiver, WebhookEvent,
    doquill::Event,
    inbox::{HandlerError, Inbox, Transaction, Worker},
    store_in,
};
use hookward_sqlx::PgStore;
use sqlx::{Connection, PgConnection, PgPool};

#[actix_web::main]
async fn main() -> Result<(), BoxError> {
    process::init_logging()?;
    let doquill =
        Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
    let davi = Receiver::builder(Provider::davi()).secret_from_env("DAVI_WEBHOOK_SECRET");
    let davi = davi.rotating(env::var("DAVI_ROTATING").is_ok_and(|value| value.trim() == "1"));
    let davi = env::var_os("DAVI_WEBHOOK_SECRET").map(|_| davi.build()).transpose()?;

    let store =
        open(env::var("DATABASE_URL").map_err(|_| "DATABASE_URL is not set")?.trim()).await?;
    let (doquill_inbox, davi_inbox) =
        (Inbox::new(store.clone(), "doquill"), Inbox::new(store, "davi"));
    let worker = Worker::batched(doquill_inbox.clone(), on_doquill)
        .and(Worker::new(davi_inbox.clone(), on_davi))
        .run_until(process::stop_signal()?);

    let routes = move |app: &mut web::ServiceConfig| {
        app.route("/webhooks/doquill", store_in(doquill, doquill_inbox));
        if let Some(davi) = davi {
            app.route("/webhooks/davi", store_in(davi, davi_inbox));
        }
    };
    let server = HttpServer::new(move || App::new().configure(routes.clone()))
        // At its default of 5 s, actix-web answers a slow head with 408, which is final for Davi.
        .client_request_timeout(Duration::from_secs(35))
        .shutdown_signal(process::stop_signal()?)
        .bind(process::listen_address())?;
    server.addrs().iter().for_each(|address| eprintln!("listening on {address}"));
    let server = tokio::spawn(server.run());
    worker.await?;
    Ok(server.await??)
}

async fn open(url: &str) -> Result<PgStore, BoxError> {
    // A pool would hide a refused connection behind half a minute of retries.
    let mut connection =
        PgConnection::connect(url).await.map_err(|error| format!("DATABASE_URL: {error}"))?;
    // No unique constraint is needed: each row commits in the transaction that marks its delivery
    // as handled. The advisory lock keeps replicas that start together from racing to create the
    // table.
    let create = "SELECT pg_advisory_xact_lock(hashtext('renders'));
        CREATE TABLE IF NOT EXISTS renders (event_id text NOT NULL)";
    sqlx::raw_sql(create).execute(&mut connection).await?;
    connection.close().await?;
    Ok(PgStore::open(PgPool::connect(url).await?).await?)
}

/// Gets a batch of 1 to 256 due events. Writes through `transaction` happen exactly once. After an
/// error, the worker isolates the event that caused it, and retries that one for about a day.
async fn on_doquill(
    batch: Vec<WebhookEvent>,
    mut transaction: Transaction<PgStore>,
) -> Result<(), HandlerError> {
    let mut rendered = Vec::new();
    for webhook in &batch {
        if let Event::RenderSucceeded(render) = &webhook.event {
            rendered.push(&render.id);
        }
    }
    let insert = sqlx::query("INSERT INTO renders (event_id) SELECT unnest($1)").bind(rendered);
    insert.execute(transaction.connection().await?).await?;
    for WebhookEvent { event, delivery } in &batch {
        print_handled(delivery, event.event_type());
    }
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
    use hookward_actix::{
        Verifier,
        testing::{Sender, doquill},
    };

    use super::*;

    #[actix_web::test]
    async fn the_davi_handler_takes_any_json_and_nothing_else() -> Result<(), BoxError> {
        let sender = Sender::random(Provider::davi());
        let verifier = Verifier::new(Provider::davi(), [sender.secret()])?;
        let deliver = |body: String| {
            let signed = sender.request(body).sign();
            verifier.verify(&signed.headers, signed.body)
        };

        assert!(on_davi(deliver(doquill::ping())?.parse()?).await.is_ok());
        assert!(deliver("not JSON".into())?.parse::<WebhookEvent<serde_json::Value>>().is_err());
        Ok(())
    }
}
