use std::time::Duration;

use super::{hex_of_body, hours, seconds};
use crate::{
    provider::{Field, Provider},
    scheme::Gitea,
};

/// Code hosts that send an HMAC of the body.
impl Provider {
    /// GitHub. It never retries by itself, so prefer the inbox.
    ///
    /// GitHub gives an event the same GUID at every hook that receives it, so the id is `GUID:hook
    /// id`.
    pub fn github() -> Self {
        Self::new("github", "x-hub-signature-256", hex_of_body().prefix("sha256="))
            .id(Field::header("x-github-delivery"))
            .id_scope([Field::header("x-github-hook-id")])
            .event_type([Field::header("x-github-event")])
            .keep_headers(["x-github-hook-id"])
            .body_limit(25 << 20)
            .retry_window(Duration::ZERO)
    }

    /// Bitbucket Cloud.
    pub fn bitbucket() -> Self {
        Self::new("bitbucket", "x-hub-signature", hex_of_body().prefix("sha256="))
            .id(Field::header("x-request-uuid"))
            .event_type([Field::header("x-event-key")])
            .keep_headers(["x-hook-uuid", "x-attempt-number"])
            .retry_window(hours(1))
    }

    /// Gitea and Forgejo, by `POST`, as JSON or as a form. They never retry.
    pub fn gitea() -> Self {
        Self::new("gitea", "x-gitea-signature", Gitea::new())
            .id(Field::header("x-gitea-delivery"))
            .event_type([Field::header("x-gitea-event")])
            .keep_headers(["x-gitea-event-type"])
            .body_limit(25 << 20)
            .reply_deadline(seconds(5))
            .retry_window(Duration::ZERO)
    }
}
