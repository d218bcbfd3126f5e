//! The dedupe store. A row with a token is in flight, a row without one is done, and an expired row
//! counts as absent.

use std::time::Duration;

use hookward::{
    BoxError,
    dedupe::{Claim, DedupeStore, Key, Token},
};
use sqlx::query;

use super::PgStore;
use crate::rows::millis;

const CLAIM: &str = "
    INSERT INTO hookward_dedupe AS old (key, token, expires_at) VALUES ($1, $2, hookward_now() + $3)
    ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE old.expires_at <= hookward_now()
    RETURNING 1";
const IS_DONE: &str = "SELECT 1 FROM hookward_dedupe WHERE key = $1 AND token IS NULL";
const COMPLETE: &str = "
    INSERT INTO hookward_dedupe AS old (key, expires_at) VALUES ($1, hookward_now() + $3)
    ON CONFLICT (key) DO UPDATE SET token = NULL, expires_at = excluded.expires_at
    WHERE old.token = $2 OR old.expires_at <= hookward_now()";
const SWEEP: &str = "
    DELETE FROM hookward_dedupe WHERE key = ANY (ARRAY(
        SELECT key FROM hookward_dedupe WHERE expires_at <= hookward_now()
        ORDER BY expires_at LIMIT 1024 FOR UPDATE SKIP LOCKED))";
const RELEASE: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token = $2";
const FORGET: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token IS NULL";

impl DedupeStore for PgStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
        let claim = query(CLAIM).bind(key.as_bytes()).bind(token.0).bind(millis(lease));
        if !self.0.intake.fetch::<()>(claim).await?.is_empty() {
            return Ok(Claim::Won);
        }
        let done = self.0.intake.fetch::<()>(query(IS_DONE).bind(key.as_bytes())).await?;
        Ok(if done.is_empty() { Claim::InFlight } else { Claim::Done })
    }

    async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
        let complete = query(COMPLETE).bind(key.as_bytes()).bind(token.0).bind(millis(retention));
        self.0.intake.fetch::<()>(complete).await?;
        // Tokens are random, so one completion in 256 sweeps up to 1,024 expired rows: four times
        // the rate at which rows are added.
        if token.0 % 256 == 0 {
            let store = self.clone();
            tokio::spawn(async move { store.0.work.fetch::<()>(query(SWEEP)).await });
        }
        Ok(())
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
        self.0.intake.fetch::<()>(query(RELEASE).bind(key.as_bytes()).bind(token.0)).await?;
        Ok(())
    }

    async fn forget(&self, key: Key) -> Result<(), BoxError> {
        self.0.intake.fetch::<()>(query(FORGET).bind(key.as_bytes())).await?;
        Ok(())
    }
}
