//! Senders that retry as Doquill and Davi do, on a paused clock, against a receiver in trouble.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use axum::{Router, body::Body, http::StatusCode, routing::post};
use hookward::{
    BoxError, Delivery, Provider,
    dedupe::{Claim, DedupeStore, Key, MemoryStore, Token},
    testing::Sender,
};
use hookward_axum::{WebhookEvent, WebhookLayer};
use hookward_tests::pair;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tower::ServiceExt;

const DAY: Duration = Duration::from_hours(24);

#[derive(Clone)]
struct World {
    store: MemoryStore,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    random: fastrand::Rng,
    running: HashSet<Key>,
    successes: HashMap<Key, u32>,
    recorded: HashSet<Key>,
    breaches: Vec<String>,
}

impl World {
    fn roll(&self) -> u8 {
        self.ledger.lock().unwrap().random.u8(..16)
    }

    /// The store fails before a call, fails after it, or hangs.
    async fn unreliably<T>(
        &self,
        call: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, BoxError> {
        match self.roll() {
            0 => Err("down".into()),
            1 => call.await.and(Err("the answer was lost".into())),
            2 => std::future::pending().await,
            _ => call.await,
        }
    }

    async fn handle(self, delivery: Delivery) -> StatusCode {
        struct Running(World, Key);
        impl Drop for Running {
            fn drop(&mut self) {
                self.0.ledger.lock().unwrap().running.remove(&self.1);
            }
        }
        let key = Key::new("sim", None, delivery.id().unwrap());
        {
            let mut ledger = self.ledger.lock().unwrap();
            if !ledger.running.insert(key) || ledger.recorded.contains(&key) {
                ledger.breaches.push(format!(
                    "{delivery:?} ran beside another attempt, or after its success was recorded"
                ));
            }
        }
        let _running = Running(self.clone(), key);
        match self.roll() {
            0 => return StatusCode::INTERNAL_SERVER_ERROR,
            1 => return StatusCode::UNPROCESSABLE_ENTITY,
            2 => std::panic::resume_unwind(Box::new("a bug")),
            3 => sleep(DAY).await,
            4 | 5 => sleep(Duration::from_secs(59)).await,
            _ => sleep(Duration::from_millis(50)).await,
        }
        *self.ledger.lock().unwrap().successes.entry(key).or_default() += 1;
        StatusCode::OK
    }
}

impl DedupeStore for World {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        self.unreliably(self.store.claim(key, token, lease)).await
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        self.unreliably(async {
            self.ledger.lock().unwrap().recorded.insert(key);
            self.store.complete(key, token, retention).await
        })
        .await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        self.unreliably(self.store.release(key, token)).await
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        self.store.forget(key).await
    }
}

/// Davi publishes its timeout and its final statuses but no schedule, so it borrows Doquill's.
async fn send(
    app: Router,
    sender: Sender,
    id: String,
    now: impl Fn() -> SystemTime,
    is_davi: bool,
) {
    let (start, mut delay) = (Instant::now(), Duration::from_secs(30));
    while start.elapsed() < DAY {
        let request = sender.request("{}").id(&id).at(now()).sign().to_http::<Body>("/");
        if let Ok(response) = timeout(
            Duration::from_secs(if is_davi { 30 } else { 15 }),
            app.clone().oneshot(request),
        )
        .await
        {
            let status = response.unwrap().status();
            if status.is_success() || (is_davi && status.is_client_error() && status != 429) {
                return;
            }
        }
        sleep(delay).await;
        delay = (delay * 2).min(Duration::from_hours(1));
    }
}

#[tokio::test(start_paused = true)]
async fn every_event_is_handled_and_none_again_after_a_recorded_success() {
    for (provider, is_davi) in [(Provider::doquill(), false), (Provider::davi(), true)] {
        let ledger = Ledger { random: fastrand::Rng::with_seed(7), ..Ledger::default() };
        let world =
            World { store: MemoryStore::new(10_000, DAY), ledger: Arc::new(Mutex::new(ledger)) };
        let (epoch, start) = (SystemTime::now(), Instant::now());
        let now = move || epoch + start.elapsed();
        let (sender, builder) = pair(provider);
        let receiver = builder.clock(now).dedupe(world.clone(), "sim").build().unwrap();
        let handler = {
            let world = world.clone();
            move |webhook: WebhookEvent<Delivery>| world.handle(webhook.delivery)
        };
        let app =
            Router::new().route("/", post(handler)).layer(WebhookLayer::new(receiver.clone()));

        let mut senders = JoinSet::new();
        for id in 0..300 {
            // Every other event is also redelivered: at once, while it is handled, or days later.
            let redelivery = [Duration::ZERO, Duration::from_secs(55), DAY * 29][id % 3];
            for wait in [Duration::ZERO, redelivery].into_iter().take(1 + id % 2) {
                let sending = send(app.clone(), sender.clone(), id.to_string(), now, is_davi);
                senders.spawn(async move {
                    sleep(wait).await;
                    sending.await;
                });
            }
        }
        senders.join_all().await;
        receiver.shutdown().await;

        let ledger = world.ledger.lock().unwrap();
        assert_eq!(ledger.breaches, [""; 0]);
        assert_eq!(ledger.successes.len(), 300);
        assert!(
            ledger.successes.values().any(|count| *count > 1),
            "the run never lost a record, so it shows too little"
        );
    }
}
