//! Hookward's dedupe store on Redis, so that replicas handle a repeat once between them.
//!
//! ```no_run
//! # async fn run() -> Result<(), hookward::BoxError> {
//! use hookward::{Provider, Receiver};
//!
//! let store = hookward_redis::RedisStore::connect("redis://127.0.0.1").await?;
//! let receiver = Receiver::builder(Provider::doquill())
//!     .secret_from_env("DOQUILL_WEBHOOK_SECRET")
//!     .dedupe(store, "renders")
//!     .build()?;
//! # Ok(()) }
//! ```
//!
//! An id is the key `hookward:` and 32 hex digits. It holds the claim's token or `done`, and
//! expires by itself. For `rediss://`, turn on one of the `redis` crate's TLS features, as the
//! `redis-replicas` template does.

mod link;

use std::{fmt, sync::Arc, time::Duration};

use hookward::{
    BoxError,
    dedupe::{Claim, DedupeStore, Key, Token},
};
use redis::{
    Client, Cmd, IntoConnectionInfo, RedisResult,
    aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig},
    io::tcp::TcpSettings,
};

use link::Link;

/// For connecting, and for each reply.
const TIMEOUT: Duration = Duration::from_secs(3);

// Each script touches one key, so it works on a cluster, and each is safe to run twice.
const CLAIM: &str = "
    local held = redis.call('GET', KEYS[1])
    if held == 'done' then return 2 end
    if held and held ~= ARGV[1] then return 1 end
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
    return 0";
const COMPLETE: &str = "
    local held = redis.call('GET', KEYS[1])
    if not held or held == ARGV[1] then redis.call('SET', KEYS[1], 'done', 'PX', ARGV[2]) end
    return 0";
const DELETE_IF: &str = "
    if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
    return 0";

/// A dedupe store on any async Redis connection. Clones share it.
#[derive(Clone)]
pub struct RedisStore<C = ConnectionManager>(Arc<Link<C>>);

impl RedisStore {
    /// Connects to one server. After any failed call it connects anew, and so follows a failover.
    pub async fn connect(url: impl IntoConnectionInfo) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        // Every delivery prompts a new try, so a backoff would only delay recovery.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let first = ConnectionManager::new_with_config(client.clone(), config.clone()).await?;
        // A manager by itself keeps a silent or read-only connection, and a refused AUTH, for ever.
        let reconnect =
            move || ConnectionManager::new_lazy_with_config(client.clone(), config.clone());
        Ok(Self(Arc::new(Link::new(first, Some(Box::new(reconnect))))))
    }
}

impl<C: ConnectionLike + Clone> RedisStore<C> {
    /// Uses a connection of your own, such as a cluster connection. It must reconnect by itself.
    pub fn new(connection: C) -> Self {
        Self(Arc::new(Link::new(connection, None)))
    }
}

impl<C: ConnectionLike + Clone + Send + Sync + 'static> DedupeStore for RedisStore<C> {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        let release = move || eval(DELETE_IF, key, token.0, Duration::ZERO);
        Ok(match self.0.run(&eval(CLAIM, key, token.0, lease), Some(&release)).await? {
            0 => Claim::Won,
            2 => Claim::Done,
            _ => Claim::InFlight,
        })
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        self.0.run(&eval(COMPLETE, key, token.0, retention), None).await.map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        self.0.run(&eval(DELETE_IF, key, token.0, Duration::ZERO), None).await.map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        self.0.run(&eval(DELETE_IF, key, "done", Duration::ZERO), None).await.map(drop)
    }
}

impl<C> fmt::Debug for RedisStore<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}

/// `EVAL` costs a few more bytes than `EVALSHA`, and never a second round trip.
fn eval(script: &str, key: Key, value: impl fmt::Display, expiry: Duration) -> Cmd {
    let millis = u64::try_from(expiry.as_millis()).unwrap_or(u64::MAX).clamp(1, 1 << 52);
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(1).arg(format!("hookward:{key}")).arg(value.to_string()).arg(millis);
    command
}
