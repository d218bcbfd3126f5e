//! The inbox's steps on Postgres. The `hookward_*` functions are defined in `migrations/postgres`.
//!
//! Rows to change are selected with `= ANY (ARRAY(..))`. With a plain `IN`, the planner may run a
//! locking subquery more than once, and so exceed its `LIMIT`.

use hookward::{
    dedupe::{Key, Token},
    inbox::{
        InboxAdmin, InboxStore, State,
        driver::{
            BeginParams, ClaimParams, Claimed, CommitOutcome, PruneParams, RenewParams,
            RescueParams, Revocation, SettleParams, StoreError, StoreParams,
        },
    },
};
use sqlx::query;

use super::{PgStore, PgTransaction, notify, transaction::terminate_under};
use crate::{
    admin::UNATTENDED,
    rows::{self, millis},
};

/// Inserts the deliveries. Only if some were duplicates does it look for dead deliveries to revive.
/// `|| ''` keeps the planner from scanning the index of all dead rows.
const STORE: &str = "
    WITH stored AS (
        INSERT INTO hookward_records
            (key, provider, tenant, id, event_type, secret_name, data_path, headers, order_key, event_at, body)
        SELECT * FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
        ON CONFLICT (key) DO NOTHING
        RETURNING number, tenant, order_key, event_at, octet_length(body) AS size
    ), queued AS (
        INSERT INTO hookward_inbox (number, endpoint, state, due_at, received_at, lane, size, order_key, order_at)
        SELECT number, $1, 'ready', now, now, left(coalesce(tenant, ''), 200), size, order_key,
            coalesce(event_at, now * 1000)
        FROM stored, hookward_now() AS now
    )
    UPDATE hookward_inbox
    SET state = 'pending', attempts = 0, lost_leases = 0, postponed = 0, due_at = hookward_now()
    WHERE (SELECT count(*) FROM stored) < cardinality($2) AND number = ANY (ARRAY(
        SELECT number FROM hookward_inbox
        WHERE number = ANY (ARRAY(SELECT number FROM hookward_records WHERE key = ANY ($2)))
            AND state || '' = 'dead'
        FOR UPDATE SKIP LOCKED))";

const CLAIM: &str = "
    SELECT taken, cardinality(blocked)::bigint, has_more, next_lane
    FROM hookward_claim($1, $2, $3, $4, $5, $6, $7, $8, $9)";

/// Reads the claimed deliveries. It is separate from the claim, so that no lock is held while
/// bodies are sent to a slow client. Each `LIMIT 1` forces the join order.
const LOAD: &str = "
    SELECT record.*, taken.number, received_at, attempts, lost_leases, postponed, handled,
        order_key IS NOT NULL AND coalesce((
            SELECT (order_at, number) > (delivery.order_at, taken.number) FROM hookward_inbox
            WHERE endpoint = $1 AND lane = delivery.lane AND order_key = delivery.order_key AND state = 'done'
            ORDER BY order_at DESC, number DESC LIMIT 1), false)
    FROM unnest($2) AS taken (number),
        LATERAL (SELECT * FROM hookward_inbox WHERE number = taken.number LIMIT 1) AS delivery,
        LATERAL (
            SELECT provider, tenant, id, event_type, secret_name, data_path, headers, body
            FROM hookward_records WHERE number = taken.number LIMIT 1) AS record";

const RENEW: &str = "
    WITH renewed AS (
        INSERT INTO hookward_leases SELECT unnest($2), hookward_now() + $3
        ON CONFLICT (token) DO UPDATE SET lease_end = excluded.lease_end
    )
    SELECT number FROM hookward_inbox WHERE token IS NOT NULL AND endpoint = $1 AND token = ANY ($2)";

/// The upsert always conflicts with the row that was just locked, so it acts as an update. A plain
/// `UPDATE .. FROM` would let the planner choose the join order from stale statistics.
const SETTLE: &str = "
    WITH settled AS (
        INSERT INTO hookward_inbox AS old
            (number, endpoint, received_at, state, due_at, last_error, attempts, lost_leases, postponed)
        SELECT number, $1, 0, CASE WHEN handled THEN 'done' ELSE state END,
            (SELECT hookward_now()) + CASE WHEN handled THEN 0 ELSE delay END,
            error, attempts, lost_leases, postponed
        FROM unnest($2, $3, $4, $5, $6, $7, $8, $9)
                AS change (number, token, state, delay, error, attempts, lost_leases, postponed),
            LATERAL (
                SELECT handled FROM hookward_inbox
                WHERE number = change.number AND token IS NOT DISTINCT FROM change.token
                FOR UPDATE SKIP LOCKED) AS held
        ON CONFLICT (number) DO UPDATE SET
            state = excluded.state, due_at = excluded.due_at, handled = false,
            token = CASE excluded.state WHEN 'running' THEN old.token END,
            lease_end = CASE excluded.state WHEN 'running' THEN old.lease_end END,
            started = excluded.state IN ('pending', 'running'),
            last_error = coalesce(excluded.last_error, old.last_error),
            attempts = excluded.attempts, lost_leases = excluded.lost_leases, postponed = excluded.postponed
        RETURNING number, state, lane, order_key
    )
    SELECT coalesce(array_agg(number), '{}'), coalesce(array_agg(state), '{}'), (
        SELECT hookward_unblock($1, array_agg(lane), array_agg(order_key)) IS NULL
        FROM settled WHERE order_key IS NOT NULL AND state IN ('done', 'dead'))
    FROM (
        SELECT number, state FROM settled
        UNION ALL
        SELECT number, CASE WHEN token IS NULL THEN state ELSE 'running' END FROM hookward_inbox
        WHERE (SELECT count(*) FROM settled) < cardinality($2)
            AND number = ANY ($2) AND number NOT IN (SELECT number FROM settled)
            AND coalesce(token = ANY ($3), true)
    ) AS states";

/// A delivery that is marked as handled goes straight to `ready`. In `pending`, a replica of
/// release 0.1, which ignores the mark, could handle it again.
const RESCUE: &str = "
    WITH expired AS (
        SELECT number, token FROM hookward_inbox AS delivery
        WHERE token IS NOT NULL AND endpoint = $1 AND token <> ALL ($2) AND (
            token = ANY ($3)
            OR greatest(lease_end, (SELECT lease_end FROM hookward_leases WHERE token = delivery.token))
                <= hookward_now())
        FOR UPDATE SKIP LOCKED
    ), rescued AS (
        UPDATE hookward_inbox
        SET state = CASE WHEN handled THEN 'ready' ELSE 'pending' END, token = NULL, lease_end = NULL,
            lost_leases = lost_leases + CASE WHEN token = ANY ($3) THEN 0 ELSE 1 END,
            last_error = CASE WHEN token = ANY ($3) THEN last_error ELSE $4 END
        WHERE number = ANY (ARRAY(SELECT number FROM expired))
    ), swept AS (
        DELETE FROM hookward_leases WHERE token = ANY (ARRAY(
            SELECT token FROM hookward_leases WHERE lease_end <= hookward_now() FOR UPDATE SKIP LOCKED))
    )
    SELECT token, count(*) FROM expired GROUP BY token";

/// Joins on both values of `erased`. With `erased IN (..)`, the planner would scan all of the
/// endpoint's index entries.
const PRUNE: &str = "
    WITH pruned AS (
        DELETE FROM hookward_inbox WHERE number = ANY (ARRAY(
            SELECT number FROM (VALUES (true), (false)) AS kind (is_erased), LATERAL (
                SELECT number FROM hookward_inbox
                WHERE state = 'done' AND endpoint = $1 AND erased = is_erased AND due_at <= hookward_now() - $2
                ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED) AS old
            LIMIT $3))
        RETURNING number
    )
    SELECT count(*) FROM pruned";

/// Unblocks order keys that were left blocked, because the previous head was deleted by hand or the
/// new head's row was locked at the time.
const UNBLOCK_STUCK_KEYS: &str = "
    SELECT hookward_unblock($1, array_agg(lane), array_agg(order_key)) FROM (
        SELECT DISTINCT lane, order_key FROM hookward_inbox WHERE state = 'blocked' AND endpoint = $1
    ) AS waiting
    WHERE (
        SELECT state FROM hookward_inbox
        WHERE endpoint = $1 AND lane = waiting.lane AND order_key = waiting.order_key
            AND state NOT IN ('done', 'dead')
        ORDER BY started DESC, order_at, number LIMIT 1) = 'blocked'";

impl InboxStore for PgStore {
    type Transaction = PgTransaction;

    async fn store(&self, params: StoreParams<'_>) -> Result<(), StoreError> {
        let new = params.deliveries;
        let store = query(STORE)
            .bind(params.endpoint)
            .bind(column(new, |new| new.key.as_ref().map(Key::as_bytes)))
            .bind(column(new, |new| &new.record.provider))
            .bind(column(new, |new| &new.record.tenant))
            .bind(column(new, |new| &new.record.id))
            .bind(column(new, |new| &new.record.event_type))
            .bind(column(new, |new| &new.record.secret_name))
            .bind(column(new, |new| &new.record.data_path))
            .bind(column(new, |new| &new.record.headers))
            .bind(column(new, |new| new.order.as_ref().map(|order| &order.key)))
            .bind(column(new, |new| new.order.as_ref().and_then(|order| order.event_micros)))
            .bind(column(new, |new| &new.record.body[..]));
        self.0.intake.fetch::<()>(store).await?;
        notify::notify_soon(self, params.endpoint);
        Ok(())
    }

    async fn claim(&self, params: ClaimParams<'_>) -> Result<Claimed, StoreError> {
        let claim = query(CLAIM)
            .bind(params.endpoint)
            .bind(params.token.0)
            .bind(millis(params.lease))
            .bind(i64::from(params.limit))
            .bind(i64::from(params.max_candidates))
            .bind(i64::try_from(params.max_bytes).unwrap_or(i64::MAX))
            .bind(params.tenant_limit.map(i64::from))
            .bind(params.from_lane)
            .bind(params.retries_first);
        let (taken, blocked, has_more, next_lane): (Vec<i64>, _, _, _) =
            self.0.work.fetch(claim).await?.pop().unwrap_or_default();
        let mut claimed = Claimed::default();
        claimed.blocked = rows::count(blocked);
        claimed.has_more = has_more;
        claimed.next_lane = next_lane;
        if !taken.is_empty() {
            let loaded = self.0.work.fetch(query(LOAD).bind(params.endpoint).bind(taken)).await;
            // The claim has taken effect, so this must not be reported as `Rejected` or `Locked`.
            let loaded = loaded.map_err(|error| StoreError::Unavailable(error.into()))?;
            claimed.deliveries.extend(loaded.into_iter().map(rows::claimed));
        }
        Ok(claimed)
    }

    async fn renew(&self, params: RenewParams<'_>) -> Result<Vec<i64>, StoreError> {
        let renew = query(RENEW)
            .bind(params.endpoint)
            .bind(numbers(params.tokens))
            .bind(millis(params.lease));
        Ok(self.0.leases.fetch(renew).await?.into_iter().map(|(number,)| number).collect())
    }

    async fn settle(&self, params: SettleParams<'_>) -> Result<Vec<(i64, State)>, StoreError> {
        self.add_failures(params).await?;
        let changes = params.changes;
        let settle = query(SETTLE)
            .bind(params.endpoint)
            .bind(column(changes, |change| change.number))
            .bind(column(changes, |change| change.token.0))
            .bind(column(changes, |change| change.state.as_str()))
            .bind(column(changes, |change| millis(change.delay)))
            .bind(column(changes, |change| change.error.as_deref()))
            .bind(column(changes, |change| i64::from(change.progress.attempts)))
            .bind(column(changes, |change| i64::from(change.progress.lost_leases)))
            .bind(column(changes, |change| millis(change.progress.postponed)));
        let (numbers, states): (Vec<i64>, Vec<String>) =
            self.0.work.fetch(settle).await?.pop().unwrap_or_default();
        Ok(numbers.into_iter().zip(states.iter().map(|state| rows::state(state))).collect())
    }

    async fn rescue(&self, params: RescueParams<'_>) -> Result<u64, StoreError> {
        let rescue = query(RESCUE)
            .bind(params.endpoint)
            .bind(numbers(params.held))
            .bind(numbers(params.abandoned));
        let by_token: Vec<(i64, i64)> = self.0.work.fetch(rescue.bind(params.error)).await?;
        if !by_token.is_empty() {
            terminate_under(self, by_token.iter().map(|(token, _)| *token)).await;
        }
        Ok(by_token.iter().map(|(_, count)| count.unsigned_abs()).sum())
    }

    async fn prune(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        if params.only_erase {
            return self.erase_old(params).await;
        }
        let limit = i64::from(params.limit);
        let prune = query(PRUNE).bind(params.endpoint).bind(millis(params.age)).bind(limit);
        let (count,): (i64,) = self.0.work.fetch(prune).await?.pop().unwrap_or_default();
        if count < limit {
            self.0.work.fetch::<()>(query(UNBLOCK_STUCK_KEYS).bind(params.endpoint)).await?;
        }
        Ok(count.unsigned_abs())
    }

    async fn begin(&self, params: &BeginParams) -> Result<PgTransaction, StoreError> {
        PgTransaction::begin(self, params).await
    }

    fn revoked(&self, transaction: &PgTransaction) -> Revocation {
        transaction.revoked()
    }

    async fn commit(&self, transaction: PgTransaction) -> Result<CommitOutcome, StoreError> {
        transaction.commit().await
    }

    async fn rollback(&self, transaction: PgTransaction) {
        transaction.rollback().await;
    }

    async fn watch(&self, endpoint: &str, wake: impl Fn() + Send + Sync) -> Result<(), StoreError> {
        notify::watch(self, endpoint, wake).await
    }

    async fn unattended_endpoints(&self) -> Result<Vec<String>, StoreError> {
        let endpoints = self.0.admin.fetch(query(UNATTENDED).bind(self.now().await?)).await?;
        Ok(endpoints.into_iter().map(|(endpoint,)| endpoint).collect())
    }

    fn admin(&self) -> &dyn InboxAdmin {
        self
    }
}

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

fn numbers(tokens: &[Token]) -> Vec<i64> {
    column(tokens, |token| token.0)
}
