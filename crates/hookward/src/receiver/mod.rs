mod batch;
mod body;
mod budget;
mod builder;
mod handle;
mod inline;
mod outcome;
mod reply;
mod report;
mod running;
mod tenant;
mod verify;
mod wanted;

use std::{fmt, sync::Arc, time::Duration};

pub use builder::ReceiverBuilder;
pub use handle::Verified;
pub use outcome::Outcome;
pub use reply::{Reply, Response};
pub use tenant::Tenant;

use crate::{
    BoxError, Provider,
    dedupe::{AnyStore, Key},
    guard::call_within,
    verifier::{Keys, Rules},
};

/// Guards one endpoint: it limits, verifies and deduplicates the requests that arrive there.
///
/// Pass it to an adapter, such as `hookward_axum::WebhookLayer`. Clones share their state, so
/// build it once, outside actix-web's app factory.
///
/// ```
/// use hookward::{Provider, Receiver};
///
/// let unset = Receiver::builder(Provider::doquill()).secret_from_env("NO_SUCH_SECRET").build();
/// assert_eq!(unset.unwrap_err().to_string(), "NO_SUCH_SECRET is not set");
/// ```
#[derive(Clone)]
pub struct Receiver(Arc<Shared>);

struct Shared {
    rules: Rules,
    secrets: Secrets,
    store: Box<dyn AnyStore>,
    endpoint: String,
    handler_timeout: Duration,
    store_timeout: Duration,
    rotating: bool,
    wanted: wanted::WantedTypes,
    bodies: body::Bodies,
    budget: budget::Budget,
    running: running::Running,
    resume_points: batch::ResumePoints,
    reporter: report::Reporter,
}

enum Secrets {
    Fixed(Keys),
    Lookup(tenant::Lookup),
    #[cfg(feature = "fetched-keys")]
    Fetched(crate::fetch::KeyCache),
}

impl Receiver {
    /// Starts building a receiver. It needs a secret or a secret lookup; all else has a default.
    pub fn builder(provider: Provider) -> ReceiverBuilder {
        ReceiverBuilder::new(provider)
    }

    /// Lets an id that an inline handler completed be handled again when it is redelivered.
    pub async fn forget(&self, id: &str) -> Result<(), BoxError> {
        self.forget_key(Key::new(&self.0.endpoint, None, id)).await
    }

    /// Like [`forget`](Self::forget), for a tenant's id.
    pub async fn forget_for_tenant(&self, tenant: &str, id: &str) -> Result<(), BoxError> {
        self.forget_key(Key::new(&self.0.endpoint, Some(tenant), id)).await
    }

    /// Answers 503 from now on, and waits until every running handler has its outcome recorded.
    ///
    /// Await it in the future that tells your server to stop. The server itself does not wait
    /// for a handler whose sender has disconnected.
    pub async fn shutdown(&self) {
        self.0.running.close().await;
    }

    /// The provider that it was built for.
    pub fn provider(&self) -> &Provider {
        &self.0.rules.provider
    }

    async fn forget_key(&self, key: Key) -> Result<(), BoxError> {
        call_within(self.0.store_timeout, self.0.store.forget_key(key)).await
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("provider", &self.0.rules.provider).finish_non_exhaustive()
    }
}
