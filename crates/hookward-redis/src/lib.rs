//! A dedupe store on Redis, so that a repeat is handled once across all replicas.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! use std::time::Duration;
//! use hookward::dedupe::{Claim, DedupeStore, Key, Token};
//! use hookward::{Provider, Receiver};
//!
//! let store = hookward_redis::RedisStore::connect("redis://127.0.0.1").await?;
//! let receiver = Receiver::builder(Provider::doquill())
//!     .secret_from_env("DOQUILL_WEBHOOK_SECRET")
//!     .dedupe(store.clone(), "renders")
//!     .build()?;
//!
//! // The receiver claims each id before it calls the handler. Only one replica wins.
//! let (key, lease) = (Key::new("renders", None, "msg_1"), Duration::from_secs(30));
//! assert_eq!(store.claim(key, Token(1), lease).await?, Claim::Won);
//! assert_eq!(store.claim(key, Token(2), lease).await?, Claim::InFlight);
//! # Ok(()) }
//! ```
//!
//! Each id is stored under the key `hookward:` followed by 32 hex digits, with an expiry. The value
//! is the claim's token, or `done`. For `rediss://`, turn on one of the `redis` crate's TLS
//! features, as the `redis-replicas` template does.

mod connection;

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

use connection::Reconnecting;

/// The timeout for connecting, and for each reply.
const TIMEOUT: Duration = Duration::from_secs(3);

// Each script touches one key, so it works on Redis Cluster. Each is idempotent, so it can be
// retried.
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

/// A dedupe store on any async Redis connection. Clones share the connection. See [the crate's
/// example](crate).
#[derive(Clone)]
pub struct RedisStore<C = ConnectionManager>(Arc<Reconnecting<C>>);

impl RedisStore {
    /// Connects to one server. It reconnects after any failed call, and so follows a failover.
    pub async fn connect(url: impl IntoConnectionInfo) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        // Each delivery triggers a new connection attempt, so a backoff would only delay recovery.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let first = ConnectionManager::new_with_config(client.clone(), config.clone()).await?;
        // `ConnectionManager` does not reconnect when the server stops answering, turns read-only
        // or rejects AUTH, so the whole manager is replaced.
        let reconnect =
            move || ConnectionManager::new_lazy_with_config(client.clone(), config.clone());
        Ok(Self(Arc::new(Reconnecting::new(first, Some(Box::new(reconnect))))))
    }
}

impl<C: ConnectionLike + Clone> RedisStore<C> {
    /// Uses a connection of your own, such as a cluster connection. It must reconnect by itself.
    pub fn new(connection: C) -> Self {
        Self(Arc::new(Reconnecting::new(connection, None)))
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

/// Uses `EVAL`, which sends a few more bytes than `EVALSHA` but never needs a second round trip to
/// load the script.
fn eval(script: &str, key: Key, value: impl fmt::Display, expiry: Duration) -> Cmd {
    let millis = u64::try_from(expiry.as_millis()).unwrap_or(u64::MAX).clamp(1, 1 << 52);
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(1).arg(format!("hookward:{key}")).arg(value.to_string()).arg(millis);
    command
}
