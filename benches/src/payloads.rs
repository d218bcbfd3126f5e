//! What three senders really send: bodies, headers and secrets.

use std::{env, fs, sync::LazyLock};

use bytes::Bytes;
use hookward::{
    Provider, Receiver, Secret,
    testing::{Sender, SignedRequest},
};
use serde::Deserialize;

use crate::inputs::{SECRET, render_failed, render_succeeded, uuid};

const STRIPE_ID: &str = "evt_000000000000000000000000";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Source {
    Doquill,
    GitHub,
    Stripe,
}

#[derive(Clone)]
pub struct Example {
    event_type: String,
    pub body: Bytes,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::Doquill, Self::GitHub, Self::Stripe];

    pub fn secret(self) -> &'static str {
        match self {
            Self::Doquill => SECRET,
            Self::GitHub | Self::Stripe => "whsec_k3Vq8ZpR1mTx6LdN0cYb5HwJ7sGf2AeU",
        }
    }

    pub fn receiver(self) -> Receiver {
        Receiver::builder(self.provider()).secret(Secret::new(self.secret())).build().unwrap()
    }

    pub fn examples(self) -> &'static [Example] {
        static DOQUILL: LazyLock<Vec<Example>> = LazyLock::new(doquill_examples);
        static GITHUB: LazyLock<Vec<Example>> = LazyLock::new(github_examples);
        static STRIPE: LazyLock<Vec<Example>> = LazyLock::new(stripe_examples);
        match self {
            Self::Doquill => &DOQUILL,
            Self::GitHub => &GITHUB,
            Self::Stripe => &STRIPE,
        }
    }

    /// The sender's name and the mean size of its bodies.
    pub fn label(self) -> String {
        let bytes: usize = self.examples().iter().map(|example| example.body.len()).sum();
        format!("{self:?}, {:.1} KB", bytes as f64 / 1e3 / self.examples().len() as f64)
    }

    /// At least `count` new deliveries, with each example equally often.
    pub fn requests(self, count: usize) -> Vec<SignedRequest> {
        let examples = self.examples();
        self.sign(examples.iter().cycle().take(count.next_multiple_of(examples.len())))
    }

    /// Enough small deliveries to fill a dedupe cache, which in service is full and evicting.
    pub fn cache_filling(self) -> Vec<SignedRequest> {
        let smallest = self.examples().iter().min_by_key(|example| example.body.len()).unwrap();
        self.sign(std::iter::repeat_n(smallest, 110_000))
    }

    fn provider(self) -> Provider {
        match self {
            Self::Doquill => Provider::doquill(),
            Self::GitHub => Provider::github(),
            Self::Stripe => Provider::stripe(),
        }
    }

    fn sign<'a>(self, examples: impl Iterator<Item = &'a Example>) -> Vec<SignedRequest> {
        let sender = Sender::new(self.provider(), Secret::new(self.secret())).unwrap();
        let sign = |Example { event_type, body }: &Example| {
            let draft = match self {
                Self::Doquill => sender.request(body.clone()).header("webhook-id", &uuid()),
                Self::GitHub => (sender.request(body.clone()).id(&uuid()).event_type(event_type))
                    .header("x-github-hook-id", "292430182")
                    .header("x-github-hook-installation-target-id", "79929171")
                    .header("x-github-hook-installation-target-type", "repository")
                    .header("x-hub-signature", &format!("sha1={:040x}", fastrand::u128(..))),
                Self::Stripe => {
                    let id = format!("evt_{:024x}", fastrand::u128(..) >> 32);
                    (sender.request(str::from_utf8(body).unwrap().replacen(STRIPE_ID, &id, 1)))
                        .header("cache-control", "no-cache")
                }
            };
            let draft = draft.header("host", "localhost").header("user-agent", "bench");
            draft.header("accept", "*/*").header("content-length", &body.len().to_string()).sign()
        };
        examples.map(sign).collect()
    }
}

fn doquill_examples() -> Vec<Example> {
    [("render.succeeded", render_succeeded()), ("render.failed", render_failed())]
        .map(|(event_type, body)| Example { event_type: event_type.into(), body })
        .into()
}

/// The examples that `benches/run` fetches, compact and in their own key order, as GitHub sends them.
fn github_examples() -> Vec<Example> {
    #[derive(Deserialize)]
    struct EventType {
        name: String,
        examples: Vec<sonic_rs::Value>,
    }
    let path = env::var("GITHUB_EXAMPLES").expect("benches/run sets GITHUB_EXAMPLES");
    let types: Vec<EventType> = sonic_rs::from_slice(&fs::read(path).unwrap()).unwrap();
    let examples = types.iter().flat_map(|EventType { name, examples }| {
        let compact = examples.iter().map(|example| sonic_rs::to_vec(example).unwrap().into());
        compact.map(|body| Example { event_type: name.clone(), body })
    });
    examples.collect()
}

/// Objects with Stripe's field names and made-up values, in its envelope: indented, with `type` last.
fn stripe_examples() -> Vec<Example> {
    let file = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/stripe-objects.json")).unwrap();
    let objects: Vec<(String, sonic_rs::Value)> = sonic_rs::from_slice(&file).unwrap();
    let example = |(event_type, object): (String, _)| {
        let envelope = format!(
            r#"{{"id":"{STRIPE_ID}","object":"event","api_version":"2026-09-30","created":1791547203,
            "data":{{"object":{object}}},"livemode":true,"pending_webhooks":1,
            "request":{{"id":"req_Qm4Tz81LwXc0Ve","idempotency_key":"{}"}},"type":"{event_type}"}}"#,
            uuid()
        );
        let envelope: sonic_rs::Value = sonic_rs::from_str(&envelope).unwrap();
        Example { event_type, body: sonic_rs::to_vec_pretty(&envelope).unwrap().into() }
    };
    objects.into_iter().map(example).collect()
}
