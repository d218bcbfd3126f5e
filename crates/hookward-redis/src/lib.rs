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
//! expires by itself. For `rediss://`, turn on one of the `redis` crate's TLS features.

use std::{fmt, time::Duration};

use hookward::{
    BoxError,
    dedupe::{Claim, DedupeStore, Key, Token},
};
use redis::{
    Client, IntoConnectionInfo, RedisResult,
    aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig},
    io::tcp::TcpSettings,
};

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
pub struct RedisStore<C = ConnectionManager>(C);

impl RedisStore {
    /// Connects to one server, and from then on reconnects by itself.
    pub async fn connect(url: impl IntoConnectionInfo) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        // Without this, a server that vanishes in silence is noticed only after a quarter of an hour.
        #[cfg(target_os = "linux")]
        let tcp = tcp.set_user_timeout(Duration::from_secs(5));
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        // Every delivery prompts a new try, so a long backoff would only delay recovery.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(1)
            .set_response_timeout(Some(Duration::from_secs(3)));
        Ok(Self(ConnectionManager::new_with_config(client, config).await?))
    }
}

impl<C: ConnectionLike + Clone> RedisStore<C> {
    /// Uses a connection of your own, such as a cluster connection. It must reconnect by itself.
    pub fn new(connection: C) -> Self {
        Self(connection)
    }

    /// `EVAL` costs a few more bytes than `EVALSHA`, and never a second round trip.
    async fn run(
        &self,
        script: &str,
        key: Key,
        value: impl fmt::Display,
        expiry: Duration,
    ) -> Result<u8, BoxError> {
        let millis = u64::try_from(expiry.as_millis()).unwrap_or(u64::MAX).clamp(1, 1 << 52);
        let mut command = redis::cmd("EVAL");
        command
            .arg(script)
            .arg(1)
            .arg(format!("hookward:{key}"))
            .arg(value.to_string())
            .arg(millis);
        let mut connection = self.0.clone();
        match command.query_async(&mut connection).await {
            // A lost connection shows only when it is used, and by then a new one is on its way.
            Err(error) if error.is_io_error() && !error.is_timeout() => {
                Ok(command.query_async(&mut connection).await?)
            }
            result => Ok(result?),
        }
    }
}

impl<C: ConnectionLike + Clone + Send + Sync + 'static> DedupeStore for RedisStore<C> {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        Ok(match self.run(CLAIM, key, token.0, lease).await? {
            0 => Claim::Won,
            2 => Claim::Done,
            _ => Claim::InFlight,
        })
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        self.run(COMPLETE, key, token.0, retention).await.map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        self.run(DELETE_IF, key, token.0, Duration::ZERO).await.map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        self.run(DELETE_IF, key, "done", Duration::ZERO).await.map(drop)
    }
}

impl<C> fmt::Debug for RedisStore<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}
