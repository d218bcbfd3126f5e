//! The built-in providers by name.

use super::Provider;
use crate::{ConfigError, Secret};

/// Arguments for [`Provider::from_name`]. Each provider reads only those that its constructor
/// takes.
///
/// ```
/// use hookward::provider::{Provider, Settings};
///
/// let mut settings = Settings::default();
/// assert!(Provider::from_name("square", &settings).is_err());
///
/// settings.public_url = Some("https://example.com/square".into());
/// assert!(Provider::from_name("square", &settings)?.describe().coverage.url);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The URL that Twilio, Square or HubSpot calls.
    pub public_url: Option<String>,
    /// Meta's verify token. Without it, Meta's handshake is refused.
    pub verify_token: Option<Secret>,
    /// The id of your webhook at PayPal.
    pub webhook_id: Option<String>,
    /// The ARN of your SNS topic.
    pub topic_arn: Option<String>,
    /// The audience of your Pub/Sub subscription.
    pub audience: Option<String>,
    /// The address of that subscription's service account.
    pub service_account: Option<String>,
}

impl Settings {
    /// Placeholder values with which every built-in provider can be built, for listings and tests.
    pub fn example() -> Self {
        Self {
            public_url: Some("https://example.com/hook".into()),
            verify_token: None,
            webhook_id: Some("0EXAMPLE000000000".into()),
            topic_arn: Some("arn:aws:sns:us-east-1:000000000000:example".into()),
            audience: Some("https://example.com/hook".into()),
            service_account: Some("push@example.com".into()),
        }
    }
}

/// The error is the name of a setting that is missing.
type Constructor = fn(&Settings) -> Result<Provider, &'static str>;

fn need<'a>(value: &'a Option<String>, name: &'static str) -> Result<&'a str, &'static str> {
    value.as_deref().ok_or(name)
}

const BUILT_IN: &[(&str, Constructor)] = &[
    ("adyen", |_| Ok(Provider::adyen())),
    ("bitbucket", |_| Ok(Provider::bitbucket())),
    ("clerk", |_| Ok(Provider::clerk())),
    ("davi", |_| Ok(Provider::davi())),
    #[cfg(feature = "ed25519")]
    ("discord-events", |_| Ok(Provider::discord_events())),
    #[cfg(feature = "ed25519")]
    ("discord-interactions", |_| Ok(Provider::discord_interactions())),
    ("docusign", |_| Ok(Provider::docusign())),
    ("doquill", |_| Ok(Provider::doquill())),
    ("dropbox", |_| Ok(Provider::dropbox())),
    ("gitea", |_| Ok(Provider::gitea())),
    ("github", |_| Ok(Provider::github())),
    ("gitlab", |_| Ok(Provider::gitlab())),
    ("gitlab-token", |_| Ok(Provider::gitlab_token())),
    #[cfg(feature = "fetched-keys")]
    ("google-pubsub", |given| {
        Ok(Provider::google_pubsub(
            need(&given.audience, "audience")?,
            need(&given.service_account, "service_account")?,
        ))
    }),
    ("hubspot", |given| Ok(Provider::hubspot(need(&given.public_url, "public_url")?))),
    #[cfg(feature = "sha1")]
    ("intercom", |_| Ok(Provider::intercom())),
    ("lemon-squeezy", |_| Ok(Provider::lemon_squeezy())),
    ("linear", |_| Ok(Provider::linear())),
    ("mailgun", |_| Ok(Provider::mailgun())),
    ("meta", |given| {
        Ok(given.verify_token.clone().map_or_else(Provider::meta_without_token, Provider::meta))
    }),
    ("notion", |_| Ok(Provider::notion())),
    ("openai", |_| Ok(Provider::openai())),
    ("paddle", |_| Ok(Provider::paddle())),
    ("pagerduty", |_| Ok(Provider::pagerduty())),
    #[cfg(feature = "fetched-keys")]
    ("paypal", |given| Ok(Provider::paypal(need(&given.webhook_id, "webhook_id")?))),
    ("polar", |_| Ok(Provider::polar())),
    ("postmark", |_| Ok(Provider::postmark())),
    ("quickbooks", |_| Ok(Provider::quickbooks())),
    ("razorpay", |_| Ok(Provider::razorpay())),
    ("resend", |_| Ok(Provider::resend())),
    #[cfg(feature = "ecdsa")]
    ("sendgrid", |_| Ok(Provider::sendgrid())),
    ("sentry", |_| Ok(Provider::sentry())),
    ("shopify", |_| Ok(Provider::shopify())),
    ("slack", |_| Ok(Provider::slack())),
    #[cfg(feature = "fetched-keys")]
    ("sns", |given| Ok(Provider::sns(need(&given.topic_arn, "topic_arn")?))),
    ("square", |given| Ok(Provider::square(need(&given.public_url, "public_url")?))),
    ("standard", |_| Ok(Provider::standard())),
    ("stripe", |_| Ok(Provider::stripe())),
    ("supabase", |_| Ok(Provider::supabase())),
    ("svix", |_| Ok(Provider::svix())),
    ("telegram", |_| Ok(Provider::telegram())),
    #[cfg(feature = "sha1")]
    ("twilio", |given| Ok(Provider::twilio(need(&given.public_url, "public_url")?))),
    ("twitch", |_| Ok(Provider::twitch())),
    #[cfg(feature = "sha1")]
    ("vercel", |_| Ok(Provider::vercel())),
    ("woocommerce", |_| Ok(Provider::woocommerce())),
    ("workos", |_| Ok(Provider::workos())),
    ("zendesk", |_| Ok(Provider::zendesk())),
    ("zoom", |_| Ok(Provider::zoom())),
];

impl Provider {
    /// The names of the built-in providers that are compiled in with the enabled features.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// Looks up a built-in provider by name. Letter case is ignored, and `_` is read as `-`.
    ///
    /// ```
    /// use hookward::provider::{Provider, Settings};
    ///
    /// assert_eq!(Provider::from_name("lemon-squeezy", &Settings::default())?.name(), "lemon-squeezy");
    /// let error = Provider::from_name("square", &Settings::default()).unwrap_err();
    /// assert_eq!(error.to_string(), "provider square needs public_url");
    /// # Ok::<(), hookward::ConfigError>(())
    /// ```
    pub fn from_name(name: &str, settings: &Settings) -> Result<Self, ConfigError> {
        let wanted = name.trim().to_ascii_lowercase().replace('_', "-");
        let (name, construct) =
            BUILT_IN.iter().find(|(name, _)| *name == wanted).ok_or_else(|| {
                ConfigError::Setting(format!(
                    "no provider is named {name:?}, or its Cargo feature is off"
                ))
            })?;
        let provider = construct(settings)
            .map_err(|setting| ConfigError::MissingSetting { provider: name, setting })?;
        provider.check().map(|()| provider)
    }
}
