//! On paused time, so that each wait is exact.

use std::{future::pending, time::Duration};

use hookward::{
    BoxError, Provider, Receiver,
    dedupe::{Claim, DedupeStore, Key, Token},
    testing::{Sender, doquill},
};
use hookward_tests::{TWILIO_URL, pair, providers};
use tokio::time::{Instant, sleep};

use crate::deliver;

/// Grants a claim after this long, and answers no other call.
struct Slow(Duration);

impl DedupeStore for Slow {
    async fn claim(&self, _: Key, _: Token, _: Duration) -> Result<Claim, BoxError> {
        sleep(self.0).await;
        Ok(Claim::Won)
    }

    async fn complete(&self, _: Key, _: Token, _: Duration) -> Result<(), BoxError> {
        pending().await
    }

    async fn release(&self, _: Key, _: Token) -> Result<(), BoxError> {
        pending().await
    }

    async fn forget(&self, _: Key) -> Result<(), BoxError> {
        pending().await
    }
}

async fn timed(receiver: &Receiver, sender: &Sender) -> (u16, Duration) {
    let start = Instant::now();
    (deliver(receiver, &sender.request(doquill::ping()).sign()).await, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn by_default_every_sender_hears_503_before_its_deadline() {
    for provider in providers(TWILIO_URL) {
        let milliseconds = match provider.name() {
            "slack" | "discord-events" | "discord-interactions" => 2400,
            "openai" | "shopify" | "paddle" | "linear" => 4000,
            _ => 8000,
        };
        let (sender, deadline) = (Sender::random(provider.clone()), provider.deadline());
        let receiver = Receiver::builder(provider).secret_lookup(|_| pending()).build().unwrap();
        let (status, time) = timed(&receiver, &sender).await;
        assert_eq!((status, time.as_millis()), (503, milliseconds), "{sender:?}");
        assert!(time < deadline);
    }
}

#[tokio::test(start_paused = true)]
async fn the_setting_bounds_each_call_to_the_dedupe_store() {
    let seconds = Duration::from_secs;
    for (claim, status, total) in [(21, 503, 20), (19, 200, 19 + 20)] {
        let (sender, builder) = pair(Provider::doquill());
        let builder = builder.store_timeout(seconds(20)).dedupe(Slow(seconds(claim)), "test");
        let receiver = builder.build().unwrap();
        assert_eq!(timed(&receiver, &sender).await, (status, seconds(total)));

        let start = Instant::now();
        assert!(receiver.forget("A").await.is_err());
        assert_eq!(start.elapsed(), seconds(20));
    }
}
