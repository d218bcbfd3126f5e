//! Receives Doquill's and Stripe's events for many tenants, on axum and Postgres. One worker
//! handles both: tenants are served round-robin, and each customer's events are handled in order.

mod handlers;
mod notifier;
mod process;
mod tenants;

use std::env;

use axum::{Router, routing::post_service};
use hookward_axum::{BoxError, Provider, store_in};
use hookward_sqlx::PgStore;
use notifier::Notifier;
use sqlx::{Connection, PgConnection, PgPool};

/// The advisory lock keeps replicas that start together from racing to create the tables.
const TABLES: &str = "
    SELECT pg_advisory_xact_lock(hashtext('customers'));
    CREATE TABLE IF NOT EXISTS webhook_secrets (
        tenant text, provider text, secret text, PRIMARY KEY (tenant, provider, secret));
    CREATE TABLE IF NOT EXISTS customers (
        tenant text, id text, latest_file text, subscription text, PRIMARY KEY (tenant, id))";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    process::init_logging()?;
    let notifier = Notifier::new(&variable("NOTIFY_URL")?)?;
    let pool = connect(&variable("DATABASE_URL")?).await?;
    let (renders, billing) = handlers::inboxes(PgStore::open(pool.clone()).await?);

    let doquill = tenants::receiver(Provider::doquill(), pool.clone()).only(["render.succeeded"]);
    let stripe = tenants::receiver(Provider::stripe(), pool).only(["customer.subscription.*"]);
    let app = Router::new()
        .route(
            "/webhooks/{tenant}/doquill",
            post_service(store_in(doquill.build()?, renders.clone())),
        )
        .route(
            "/webhooks/{tenant}/stripe",
            post_service(store_in(stripe.build()?, billing.clone())),
        );
    let worker = handlers::worker(renders, billing, notifier).run_until(process::stop_signal()?);

    let stop = process::stop_signal()?;
    let listener = tokio::net::TcpListener::bind(process::listen_address()).await?;
    eprintln!("listening on {}", listener.local_addr()?);
    let server = tokio::spawn(hookward_axum::serve(listener, app, stop));
    worker.await?;
    Ok(server.await?)
}

fn variable(name: &str) -> Result<String, BoxError> {
    Ok(env::var(name).map_err(|_| format!("{name} is not set"))?.trim().to_owned())
}

async fn connect(url: &str) -> Result<PgPool, BoxError> {
    // A pool would hide a refused connection behind half a minute of retries.
    let mut connection =
        PgConnection::connect(url).await.map_err(|error| format!("DATABASE_URL: {error}"))?;
    sqlx::raw_sql(TABLES).execute(&mut connection).await?;
    connection.close().await?;
    Ok(PgPool::connect(url).await?)
}
