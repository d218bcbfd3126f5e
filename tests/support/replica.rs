//! A receiver and a transactional worker on actix-web's main thread, whose handler misbehaves as
//! each event's id says. It prints a line when a handler starts.

use std::{env, time::Duration};

use actix_web::{App, HttpServer};
use hookward::{
    BoxError, Delivery, Provider, Receiver,
    inbox::{HandlerError, Inbox, InboxStore, Transaction, Worker},
};
use hookward_sqlx::{PgStore, SqliteStore};

macro_rules! handler {
    ($store:ty) => {
        async |delivery: Delivery, mut transaction: Transaction<$store>| {
            let id = delivery.id().unwrap_or_default();
            println!("{id}");
            match id.split('-').next() {
                Some("blocks") => std::thread::sleep(Duration::from_secs(2)),
                Some("lingers") => tokio::time::sleep(Duration::from_millis(300)).await,
                Some("aborts") => std::process::abort(),
                _ => {}
            }
            let insert = sqlx::query("INSERT INTO renders VALUES ($1)").bind(id);
            insert.execute(transaction.connection().await?).await?;
            if id == "holds" && env::var_os("HOLDS").is_some() {
                println!("holding");
                std::future::pending::<()>().await;
            }
            Ok::<_, HandlerError>(())
        }
    };
}

#[actix_web::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let url = env::var("DATABASE_URL")?;
    if url.starts_with("sqlite") {
        let inbox = Inbox::new(SqliteStore::open_with(url.parse()?).await?, "doquill");
        serve(inbox.clone(), Worker::transactional(inbox, handler!(SqliteStore))).await
    } else {
        let inbox = Inbox::new(PgStore::open(sqlx::PgPool::connect_lazy(&url)?).await?, "doquill");
        serve(inbox.clone(), Worker::transactional(inbox, handler!(PgStore))).await
    }
}

async fn serve<S: InboxStore>(inbox: Inbox<S>, mut worker: Worker<S>) -> Result<(), BoxError> {
    if let Ok(lease) = env::var("LEASE_MS") {
        worker = worker.lease(Duration::from_millis(lease.parse()?));
    }
    if let Ok(attempts) = env::var("MAX_ATTEMPTS") {
        worker = worker.max_attempts(attempts.parse()?).backoff(Duration::ZERO, Duration::ZERO);
    }
    let receiver =
        Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
    let inbox = inbox.order_by("data.job_id");
    let app = move || {
        App::new()
            .route("/webhooks/doquill", hookward_actix::store_in(receiver.clone(), inbox.clone()))
    };
    tokio::spawn(HttpServer::new(app).bind(env::var("LISTEN_ADDR")?)?.run());
    Ok(worker.run_until(std::future::pending()).await?)
}
