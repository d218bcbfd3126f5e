//! What the test suites share: a client, throwaway servers, and captured logs.

pub mod client;
pub mod logs;
pub mod programs;
pub mod servers;

use hookward::{Provider, Receiver, ReceiverBuilder, testing::Sender};
pub use servers::{eventually, free_address};

pub const TWILIO_URL: &str = "https://hooks.example.com/hook";

/// Every built-in provider, with Twilio calling `twilio_url`.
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

/// A sender, and a receiver's builder that has its secret.
pub fn pair(provider: Provider) -> (Sender, ReceiverBuilder) {
    let sender = Sender::random(provider.clone());
    let builder = Receiver::builder(provider).secret(sender.secret());
    (sender, builder)
}
