//! What each event does, and in which order.

use hookward_axum::{
    Delivery, WebhookEvent,
    doquill::{Event, RenderSucceeded},
    inbox::{HandlerError, Inbox, Transaction, Worker},
};
use hookward_sqlx::PgStore;
use serde::Deserialize;

use crate::notifier::Notifier;

const SET_FILE: &str = "
    INSERT INTO customers (tenant, id, latest_file) VALUES ($1, $2, $3)
    ON CONFLICT (tenant, id) DO UPDATE SET latest_file = $3";
const SET_SUBSCRIPTION: &str = "
    INSERT INTO customers (tenant, id, subscription) VALUES ($1, $2, $3)
    ON CONFLICT (tenant, id) DO UPDATE SET subscription = $3";

#[derive(Deserialize)]
struct Subscription {
    customer: String,
    status: String,
}

/// The inboxes for Doquill and Stripe. In each, a customer's events are handled one at a time,
/// oldest first.
pub fn inboxes(store: PgStore) -> (Inbox<PgStore>, Inbox<PgStore>) {
    let renders =
        Inbox::new(store.clone(), "renders").order_by(|delivery: &Delivery| {
            match delivery.parse() {
                Ok(Event::RenderSucceeded(render)) => customer_of(&render).map(str::to_owned),
                _ => None,
            }
        });
    (renders, Inbox::new(store, "billing").order_by("data.object.customer"))
}

pub fn worker(
    renders: Inbox<PgStore>,
    billing: Inbox<PgStore>,
    notifier: Notifier,
) -> Worker<PgStore> {
    let other = notifier.clone();
    Worker::transactional(renders, move |webhook, transaction| {
        on_render(webhook, transaction, other.clone())
    })
    .and(Worker::transactional(billing, move |delivery, transaction| {
        on_subscription(delivery, transaction, notifier.clone())
    }))
    // A tenant whose calls are slow cannot take all 16 slots.
    .tenant_concurrency(4)
    .on_dead_letter(async |letter| eprintln!("gave up on delivery {}", letter.number))
}

fn customer_of(render: &RenderSucceeded) -> Option<&str> {
    render.tags.iter().find_map(|tag| tag.strip_prefix("customer:"))
}

async fn on_render(
    WebhookEvent { event, delivery }: WebhookEvent,
    transaction: Transaction<PgStore>,
    notifier: Notifier,
) -> Result<(), HandlerError> {
    let Event::RenderSucceeded(render) = event else { return Ok(()) };
    let Some(customer) = customer_of(&render) else { return Ok(()) };
    update(&delivery, SET_FILE, [customer, &render.file_id], transaction, notifier).await
}

async fn on_subscription(
    delivery: Delivery,
    transaction: Transaction<PgStore>,
    notifier: Notifier,
) -> Result<(), HandlerError> {
    let Subscription { customer, status } =
        delivery.field("data.object")?.ok_or("it has no subscription")?;
    update(&delivery, SET_SUBSCRIPTION, [&customer, &status], transaction, notifier).await
}

async fn update(
    delivery: &Delivery,
    statement: &'static str,
    [customer, value]: [&str; 2],
    mut transaction: Transaction<PgStore>,
    notifier: Notifier,
) -> Result<(), HandlerError> {
    // This event arrived out of order, and would overwrite what a newer one wrote.
    if delivery.is_superseded() {
        return Ok(());
    }
    // Do slow work before the first call to `connection()`, which begins the transaction.
    notifier.changed(delivery, customer).await?;
    let update = sqlx::query(statement).bind(delivery.tenant()).bind(customer).bind(value);
    update.execute(transaction.connection().await?).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    };

    use axum::{Router, http::StatusCode, routing::post};
    use hookward_axum::{
        BoxError, Provider,
        inbox::State,
        testing::{MemoryInboxStore, Sender, doquill, drain},
    };
    use serde_json::json;

    use super::*;

    /// A notifier whose service answers 429 to the first 50 calls, which is more than
    /// `max_attempts`.
    async fn limited_notifier() -> Result<Notifier, BoxError> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (url, calls) =
            (format!("http://{}/", listener.local_addr()?), Arc::new(AtomicU32::new(0)));
        let answer = move || async move {
            let status = if calls.fetch_add(1, SeqCst) < 50 {
                StatusCode::TOO_MANY_REQUESTS
            } else {
                StatusCode::OK
            };
            (status, [("retry-after", "30")])
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(answer))).into_future());
        Notifier::new(&url)
    }

    #[tokio::test]
    async fn a_rate_limit_spends_no_attempt() -> Result<(), BoxError> {
        let (inbox, notifier) =
            (Inbox::new(MemoryInboxStore::new(), "renders"), limited_notifier().await?);
        Sender::random(Provider::doquill())
            .request(doquill::ping())
            .deliver(&inbox, Some("acme"))
            .await;
        let handler = move |delivery: Delivery| {
            let notifier = notifier.clone();
            async move { notifier.changed(&delivery, "cus_1").await }
        };
        let entries = drain(Worker::new(inbox, handler)).await;
        assert_eq!((entries[0].state, entries[0].attempts), (State::Done, 1));
        Ok(())
    }

    #[tokio::test]
    #[ignore = "needs a throwaway PostgreSQL in DATABASE_URL"]
    async fn a_late_event_does_not_overwrite_a_newer_one() -> Result<(), BoxError> {
        let pool = crate::connect(&crate::variable("DATABASE_URL")?).await?;
        let (renders, billing) = inboxes(PgStore::open(pool.clone()).await?);
        let (stripe, notifier) = (Sender::random(Provider::stripe()), limited_notifier().await?);
        for (tenant, created, status) in
            [("acme", 200, "canceled"), ("acme", 100, "active"), ("other", 100, "active")]
        {
            let event = json!({
                "id": format!("evt_{created}"), "type": "customer.subscription.updated", "created": created,
                "data": { "object": { "customer": "cus_1", "status": status } },
            });
            stripe.request(event.to_string()).deliver(&billing, Some(tenant)).await;
            let entries = drain(worker(renders.clone(), billing.clone(), notifier.clone())).await;
            assert!(entries.iter().all(|entry| entry.state == State::Done));
        }
        let query = sqlx::query_scalar(
            "SELECT subscription FROM customers WHERE tenant IN ('acme', 'other') ORDER BY tenant",
        );
        let statuses: Vec<String> = query.fetch_all(&pool).await?;
        assert_eq!(statuses, ["canceled", "active"]);
        Ok(())
    }
}
