use std::{collections::BTreeMap, time::Duration};

use serde::de::IgnoredAny;

use super::hours;
use crate::{
    provider::{Field, Provider, secret_formats},
    scheme::Token,
};

/// Senders that sign nothing, and send the secret itself. Use them only over HTTPS.
impl Provider {
    /// GitLab, with a secret token. Prefer [`gitlab`](Self::gitlab) where the server can sign.
    pub fn gitlab_token() -> Self {
        Self::new("gitlab-token", "x-gitlab-token", Token::plain())
            .id(Field::header("idempotency-key"))
            .event_type(["object_kind", "event_name"].map(Field::body))
            .keep_headers(["x-gitlab-event", "x-gitlab-instance"])
            .body_limit(25 << 20)
            .retry_window(Duration::ZERO)
    }

    /// A Telegram bot, whose secret is the `secret_token` given to `setWebhook`. The type is the
    /// name of the update's content, such as `message`.
    pub fn telegram() -> Self {
        Self::new("telegram", "x-telegram-bot-api-secret-token", Token::plain())
            .secret_format(secret_formats::telegram())
            .id(Field::body("update_id"))
            .event_type_with(|delivery| {
                let update: BTreeMap<String, IgnoredAny> = delivery.parse().ok()?;
                update.into_keys().find(|name| name != "update_id")
            })
    }

    /// Postmark, whose secret is the `user:password` in the webhook's URL. It sends no id.
    pub fn postmark() -> Self {
        Self::new("postmark", "authorization", Token::basic())
            .event_type([Field::body("RecordType")])
            // An inbound message brings up to 35 MB of attachments, as base64.
            .body_limit(50 << 20)
            .needs_200()
            .gives_up_on([403])
            .retry_window(hours(11))
    }
}
