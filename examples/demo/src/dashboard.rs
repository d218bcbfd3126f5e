//! Runs a day of made-up traffic through real inboxes and workers, then serves the dashboard on it.

use std::time::{Duration, SystemTime};

use axum::{Router, http::StatusCode, response::Redirect, routing::get};
use hookward::{
    BoxError, Delivery, Provider,
    inbox::{HandlerError, Inbox, InboxAdmin, PauseScope, Worker},
    testing::{MemoryInboxStore, Sender, doquill},
};
use hookward_dashboard::{Access, axum::dashboard};
use serde_json::json;
use tokio::{runtime::Handle, time};

const STEP: Duration = Duration::from_mins(10);
const STEPS: u32 = 24 * 6;
const TENANTS: [&str; 4] = ["acme", "globex", "initech", "umbrella"];

/// Must run on a current-thread runtime, because it pauses the clock.
pub async fn run() -> Result<(), BoxError> {
    time::pause();
    let store = MemoryInboxStore::starting_at(SystemTime::now() - STEP * STEPS);
    let (mut traffic, start) = (Traffic::new(&store), time::Instant::now());
    for step in 1..=STEPS {
        time::sleep_until(start + STEP * step).await;
        if step == STEPS - 5 {
            store.pause(&PauseScope::new(Some("renders"), Some("initech"))?).await?;
        }
        // Quiet at night, and busy by day.
        let load = 1.2 - (f64::from(step) / 21.0).cos();
        for _ in 0..(load * 5.0 + traffic.random.f64() * 5.0) as u32 {
            traffic.send((100..112).contains(&step)).await;
        }
        traffic.worker().run_until_idle().await?;
    }
    time::resume();

    // The data is made up, so anyone may see it. Your own guard must check who is asking.
    let anyone = async |_| Ok::<_, StatusCode>(Access::ReadWrite);
    let app = Router::new()
        .route("/", get(Redirect::to("/admin/webhooks")))
        .nest_service("/admin/webhooks", dashboard(store, anyone));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("The dashboard is at http://{}/admin/webhooks", listener.local_addr()?);
    tokio::spawn(traffic.worker().run_until(std::future::pending()));
    tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));
    loop {
        time::sleep(Duration::from_secs(5)).await;
        traffic.send(false).await;
    }
}

struct Traffic {
    billing: Inbox<MemoryInboxStore>,
    deploys: Inbox<MemoryInboxStore>,
    renders: Inbox<MemoryInboxStore>,
    random: fastrand::Rng,
}

impl Traffic {
    fn new(store: &MemoryInboxStore) -> Self {
        Self {
            billing: Inbox::new(store.clone(), "billing").order_by("data.object.customer"),
            deploys: Inbox::new(store.clone(), "deploys"),
            renders: Inbox::new(store.clone(), "renders"),
            random: fastrand::Rng::with_seed(1),
        }
    }

    fn worker(&self) -> Worker<MemoryInboxStore> {
        let worker = |inbox: &Inbox<_>| Worker::new(inbox.clone(), handle);
        let all = worker(&self.billing).and(worker(&self.deploys)).and(worker(&self.renders));
        all.max_attempts(3).runtime(Handle::current())
    }

    async fn send(&mut self, is_incident: bool) {
        let (random, tenant) = (self.random.u32(..), Some(TENANTS[self.random.usize(..4)]));
        match self.random.u8(..10) {
            0..=4 => {
                let types = ["invoice.paid", "invoice.finalized", "invoice.payment_failed"];
                let invoice = json!({
                    "id": format!("in_{random:08x}"),
                    "customer": format!("cus_{:04}", random % 900),
                    "amount_due": random % 90_000,
                    "currency": if is_incident && random % 3 > 0 { "isk" } else { "eur" },
                    "lines": [{ "description": "Team plan, monthly", "quantity": 1 + random % 12 }],
                });
                let (id, event_type) =
                    (format!("evt_{random:08x}"), types[random as usize % 7 % 3]);
                let event = json!({ "id": id, "type": event_type, "data": { "object": invoice } });
                Sender::random(Provider::stripe())
                    .request(event.to_string())
                    .deliver(&self.billing, tenant)
                    .await;
            }
            5 | 6 => {
                let branch = if random % 40 == 0 { "release" } else { "main" };
                let push = json!({ "ref": format!("refs/heads/{branch}"), "after": format!("{random:08x}") });
                let github = Sender::random(Provider::github());
                github
                    .request(push.to_string())
                    .header("x-github-event", "push")
                    .deliver(&self.deploys, None)
                    .await;
            }
            _ => {
                let event = if random % 60 == 0 {
                    doquill::render_failed()
                } else {
                    doquill::render_succeeded()
                };
                Sender::random(Provider::doquill())
                    .request(event)
                    .deliver(&self.renders, tenant)
                    .await;
            }
        }
    }
}

async fn handle(delivery: Delivery) -> Result<(), HandlerError> {
    let field = |path| delivery.field::<String>(path).ok().flatten().unwrap_or_default();
    if field("data.object.currency") == "isk" {
        Err("no exchange rate for ISK".into())
    } else if field("ref") == "refs/heads/release" {
        Err("the deploy key was refused: permission denied".into())
    } else if delivery.event_type() == Some("render.failed") {
        Err("cannot notify the author: the mailbox is full".into())
    } else if fastrand::u8(..50) == 0 {
        Err("the connection to the ledger timed out".into())
    } else {
        Ok(())
    }
}
