use std::time::Duration;

use super::{hours, seconds};
use crate::{
    provider::{Field, Provider, TimeFormat, secret_formats},
    scheme::{KeyFormat, Standard},
};

/// Senders of Standard Webhooks.
impl Provider {
    /// [Doquill](crate::doquill): Standard Webhooks, under `webhook-*` names only.
    pub fn doquill() -> Self {
        standard("doquill", "webhook-", Standard::new(KeyFormat::Base64))
            .event_time(Field::body("created_at"), TimeFormat::Rfc3339)
    }

    /// Any Standard Webhooks sender, under `webhook-*` or `svix-*` header names.
    /// A `whpk_` public key checks `v1a` signatures, and needs the `ed25519` feature.
    pub fn standard() -> Self {
        standard("standard", "webhook-", Standard::new(KeyFormat::Base64))
            .header_alias("webhook-", "svix-")
            .event_time(Field::body("timestamp"), TimeFormat::Rfc3339)
            .retry_window(hours(76))
    }

    /// Svix, and services that send their webhooks through it.
    pub fn svix() -> Self {
        svix("svix")
    }

    /// Clerk.
    pub fn clerk() -> Self {
        svix("clerk").event_time(Field::body("timestamp"), TimeFormat::Milliseconds)
    }

    /// Resend.
    pub fn resend() -> Self {
        svix("resend").event_time(Field::body("created_at"), TimeFormat::Rfc3339).needs_200()
    }

    /// OpenAI.
    pub fn openai() -> Self {
        standard("openai", "webhook-", Standard::new(KeyFormat::Base64IfPrefixed))
            .secret_format(secret_formats::standard_or_text())
            .event_time(Field::body("created_at"), TimeFormat::Seconds)
            // OpenAI says only "a few seconds".
            .reply_deadline(seconds(5))
            .retry_window(hours(72))
    }

    /// Polar. Its secrets are used either base64-decoded or as text, so both keys are tried.
    pub fn polar() -> Self {
        standard("polar", "webhook-", Standard::new(KeyFormat::Base64OrText))
            .secret_format(secret_formats::standard_or_text())
            .event_time(Field::body("timestamp"), TimeFormat::Rfc3339)
            .reply_deadline(seconds(10))
            .retry_window(hours(4))
    }

    /// Supabase's Auth hooks. Supabase acts on the response body, so use an inline handler. Each
    /// attempt has a new id, so retries are not deduplicated.
    pub fn supabase() -> Self {
        standard("supabase", "webhook-", Standard::new(KeyFormat::Base64).separator(", "))
            .event_type([])
            .data_path("")
            .reply_deadline(seconds(5))
            .retry_window(seconds(5))
    }

    /// GitLab, with a signing token. For its older secret token, see
    /// [`gitlab_token`](Self::gitlab_token).
    pub fn gitlab() -> Self {
        standard("gitlab", "webhook-", Standard::new(KeyFormat::Base64))
            .event_type(["object_kind", "event_name"].map(Field::body))
            .keep_headers(["x-gitlab-event", "x-gitlab-instance"])
            .data_path("")
            .body_limit(25 << 20)
            .reply_deadline(seconds(10))
            .retry_window(Duration::ZERO)
    }
}

fn svix(name: &str) -> Provider {
    standard(name, "svix-", Standard::new(KeyFormat::Base64))
        .header_alias("svix-", "webhook-")
        .retry_window(hours(28))
}

fn standard(name: &str, prefix: &str, scheme: Standard) -> Provider {
    Provider::new(name, &format!("{prefix}signature"), scheme)
        .secret_format(secret_formats::standard())
        .timestamp(Field::header(&format!("{prefix}timestamp")), TimeFormat::Seconds)
        .id(Field::header(&format!("{prefix}id")))
        .event_type([Field::body("type")])
        .data_path("data")
        .reply_deadline(seconds(15))
}
