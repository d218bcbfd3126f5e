//! What the test suites share: a client, throwaway servers, and captured logs.

pub mod client;
pub mod logs;
pub mod pgbouncer;
pub mod programs;
pub mod relay;
pub mod servers;

use hookward::{Provider, Receiver, ReceiverBuilder, testing::Sender};
pub use servers::{eventually, free_address};

pub const TWILIO_URL: &str = "https://hooks.example.com/hook";

/// The providers of the first release, with Twilio calling `twilio_url`.
pub fn providers(twilio_url: &str) -> [Provider; 15] {
    [
        Provider::doquill(),
        Provider::davi(),
        Provider::standard(),
        Provider::svix(),
        Provider::openai(),
        Provider::polar(),
        Provider::stripe(),
        Provider::github(),
        Provider::shopify(),
        Provider::slack(),
        Provider::paddle(),
        Provider::linear(),
        Provider::twilio(twilio_url),
        Provider::discord_interactions(),
        Provider::discord_events(),
    ]
}

/// Every built-in provider, with example settings.
pub fn all_providers() -> impl Iterator<Item = Provider> {
    Provider::built_in_names().map(named)
}

/// A built-in provider, with example settings.
pub fn named(name: &str) -> Provider {
    Provider::from_name(name, &hookward::provider::Settings::example()).unwrap()
}

/// A sender, and a receiver's builder that has its secret.
pub fn pair(provider: Provider) -> (Sender, ReceiverBuilder) {
    let sender = Sender::random(provider.clone());
    let builder = Receiver::builder(provider).secret(sender.secret());
    (sender, builder)
}

/// Compiles the Rust blocks of the README and the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/going-live.md")]
    mod going_live {}
    #[doc = include_str!("../../docs/inbox.md")]
    mod inbox {}
    #[doc = include_str!("../../docs/inbox-admin.md")]
    mod inbox_admin {}
    #[doc = include_str!("../../docs/own-provider.md")]
    mod own_provider {}
    #[doc = include_str!("../../docs/providers.md")]
    mod providers {}
    #[doc = include_str!("../../docs/receiving.md")]
    mod receiving {}
    #[doc = include_str!("../../docs/secrets.md")]
    mod secrets {}
    #[doc = include_str!("../../docs/testing.md")]
    mod testing {}
}
