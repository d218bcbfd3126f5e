//! The providers by name, and what the commands must know of each beyond its [`Provider`].

use std::fmt;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use hookward::Provider;

#[derive(Args)]
pub(crate) struct ProviderOption {
    /// Whose rules to follow
    #[arg(
        short = 'p',
        long = "provider",
        value_name = "NAME",
        ignore_case = true,
        default_value = "doquill"
    )]
    pub(crate) name: Name,
}

#[derive(Args)]
pub(crate) struct List;

impl List {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        let names: Vec<_> = Name::value_variants().iter().map(Name::to_string).collect();
        crate::output::print(&if json { serde_json::to_string(&names)? } else { names.join("\n") })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Name {
    Doquill,
    Davi,
    Standard,
    Svix,
    Openai,
    Polar,
    Stripe,
    Github,
    Shopify,
    Slack,
    Paddle,
    Linear,
    Twilio,
    DiscordInteractions,
    DiscordEvents,
}

impl Name {
    pub(crate) fn rules(self, url: Option<&str>) -> Result<Provider> {
        Ok(match self {
            Self::Doquill => Provider::doquill(),
            Self::Davi => Provider::davi(),
            Self::Standard => Provider::standard(),
            Self::Svix => Provider::svix(),
            Self::Openai => Provider::openai(),
            Self::Polar => Provider::polar(),
            Self::Stripe => Provider::stripe(),
            Self::Github => Provider::github(),
            Self::Shopify => Provider::shopify(),
            Self::Slack => Provider::slack(),
            Self::Paddle => Provider::paddle(),
            Self::Linear => Provider::linear(),
            Self::Twilio => {
                Provider::twilio(url.context("twilio signs the URL that it calls; give --url")?)
            }
            Self::DiscordInteractions => Provider::discord_interactions(),
            Self::DiscordEvents => Provider::discord_events(),
        })
    }

    pub(crate) fn signature_header(self) -> &'static str {
        match self {
            Self::Doquill | Self::Standard | Self::Openai | Self::Polar => "webhook-signature",
            Self::Davi => "x-webhook-signature",
            Self::Svix => "svix-signature",
            Self::Stripe => "stripe-signature",
            Self::Github => "x-hub-signature-256",
            Self::Shopify => "x-shopify-hmac-sha256",
            Self::Slack => "x-slack-signature",
            Self::Paddle => "paddle-signature",
            Self::Linear => "linear-signature",
            Self::Twilio => "x-twilio-signature",
            Self::DiscordInteractions | Self::DiscordEvents => "x-signature-ed25519",
        }
    }

    /// What joins its signatures while a secret is rotated, if it ever sends several.
    pub(crate) fn list_separator(self) -> Option<char> {
        match self {
            Self::Doquill | Self::Standard | Self::Svix | Self::Openai | Self::Polar => Some(' '),
            Self::Stripe => Some(','),
            Self::Paddle => Some(';'),
            _ => None,
        }
    }

    /// Whether it signs a time that a receiver can compare with its clock.
    pub(crate) fn signs_time(self) -> bool {
        let has_none = matches!(self, Self::Davi | Self::Github | Self::Shopify | Self::Twilio);
        // Discord documents neither its timestamp's unit nor whether a retry gets a new one.
        !has_none && !matches!(self, Self::DiscordInteractions | Self::DiscordEvents)
    }

    /// Whether we know where it puts an event's type.
    pub(crate) fn has_types(self) -> bool {
        !matches!(self, Self::Davi | Self::Twilio)
    }

    /// Whether it counts any other 2xx as a failure.
    pub(crate) fn needs_200(self) -> bool {
        matches!(self, Self::Paddle | Self::Linear)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
