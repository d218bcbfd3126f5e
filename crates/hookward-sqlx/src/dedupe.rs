/// Implements `DedupeStore`. A row with a token is in flight, one without is done, and one that
/// has expired counts as absent.
macro_rules! impl_dedupe_store {
    ($store:ty) => {
        const _: () = {
            use std::time::Duration;

            use hookward::{
                BoxError,
                dedupe::{Claim, DedupeStore, Key, Token},
            };

            const CLAIM: &str = formatcp!(
                "INSERT INTO hookward_dedupe AS old (key, token, expires_at)
                VALUES ($1, $2, {NOW} + $3)
                ON CONFLICT (key) DO UPDATE
                SET token = excluded.token, expires_at = excluded.expires_at
                WHERE old.expires_at <= {NOW}"
            );
            const IS_DONE: &str = "SELECT 1 FROM hookward_dedupe WHERE key = $1 AND token IS NULL";
            const COMPLETE: &str = formatcp!(
                "INSERT INTO hookward_dedupe AS old (key, expires_at) VALUES ($1, {NOW} + $3)
                ON CONFLICT (key) DO UPDATE SET token = NULL, expires_at = excluded.expires_at
                WHERE old.token = $2 OR old.expires_at <= {NOW}"
            );
            const SWEEP: &str = formatcp!(
                "DELETE FROM hookward_dedupe WHERE key {IN}(
                    SELECT key FROM hookward_dedupe WHERE expires_at <= {NOW}
                    ORDER BY expires_at LIMIT 1024 {SKIP_LOCKED}){END_IN}"
            );
            const RELEASE: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token = $2";
            const FORGET: &str = "DELETE FROM hookward_dedupe WHERE key = $1 AND token IS NULL";

            impl DedupeStore for $store {
                async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, BoxError> {
                    let claim = sqlx::query(CLAIM).bind(key.as_bytes()).bind(token.0).bind(millis(lease));
                    if self.writer.execute(claim).await? == 1 {
                        return Ok(Claim::Won);
                    }
                    let done = sqlx::query(IS_DONE).bind(key.as_bytes()).fetch_optional(&self.pool).await?;
                    Ok(if done.is_some() { Claim::Done } else { Claim::InFlight })
                }

                async fn complete(&self, key: Key, token: Token, retention: Duration) -> Result<(), BoxError> {
                    let complete = sqlx::query(COMPLETE).bind(key.as_bytes()).bind(token.0);
                    self.writer.execute(complete.bind(millis(retention))).await?;
                    // Tokens are random, so this sweeps four times as fast as rows are added.
                    if token.0 % 256 == 0 {
                        let writer = self.writer.clone();
                        tokio::spawn(async move { writer.execute(sqlx::query(SWEEP)).await });
                    }
                    Ok(())
                }

                async fn release(&self, key: Key, token: Token) -> Result<(), BoxError> {
                    self.writer.execute(sqlx::query(RELEASE).bind(key.as_bytes()).bind(token.0)).await?;
                    Ok(())
                }

                async fn forget(&self, key: Key) -> Result<(), BoxError> {
                    self.writer.execute(sqlx::query(FORGET).bind(key.as_bytes())).await?;
                    Ok(())
                }
            }
        };
    };
}
