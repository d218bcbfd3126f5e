//! The inbox's steps on SQLite. Each write holds the writer's lock for one transaction, so its
//! statements are atomic.

use std::time::Duration;

use hookward::{
    dedupe::Key,
    inbox::{
        InboxAdmin, InboxStore, Record, State,
        driver::{
            BeginParams, ClaimParams, Claimed, CommitOutcome, NewDelivery, PruneParams,
            RenewParams, RescueParams, Revocation, SettleParams, StoreError, StoreParams,
        },
    },
};
use serde_json::json;
use sqlx::{QueryBuilder, Sqlite, SqliteConnection, query, query_as, query_scalar};

use super::{
    SqliteStore, SqliteTransaction,
    claim::claim,
    json_list, now, rejected,
    settle::{add_failures, settle, unblock},
    unavailable,
};
use crate::{admin::UNATTENDED, rows::millis};

/// SQLite cannot notify a process of another's writes, so an idle worker polls at this interval.
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
const ROWS_PER_INSERT: usize = 64;

/// The SQL before and after the `VALUES` list.
const INSERT_RECORDS: [&str; 2] = [
    "INSERT INTO hookward_records
        (key, provider, tenant, id, event_type, secret_name, data_path, headers, order_key, event_at, body) ",
    " ON CONFLICT (id, key) DO NOTHING",
];

/// Queues the last `$3` records, which are those that this transaction inserted.
const QUEUE_NEW_RECORDS: &str = "
    INSERT INTO hookward_inbox (number, endpoint, state, due_at, received_at, lane, size, order_key, order_at)
    SELECT number, $1, 'ready', $2, $2, substr(coalesce(tenant, ''), 1, 200), length(body), order_key,
        coalesce(event_at, $2 * 1000)
    FROM hookward_records ORDER BY number DESC LIMIT $3";

/// Makes dead deliveries pending when the provider sends them again. `$1` holds pairs of an id and
/// a dedupe key. A unary `+` keeps SQLite from using an index for that term.
const REVIVE: &str = "
    UPDATE hookward_inbox SET state = 'pending', attempts = 0, lost_leases = 0, postponed = 0, due_at = $2
    WHERE +state = 'dead' AND number IN (
        SELECT number FROM json_each($1) AS repeat
        CROSS JOIN hookward_records AS record ON record.id = value ->> 0 AND record.key = unhex(value ->> 1))";

const RENEW: &str = "
    INSERT OR REPLACE INTO hookward_leases SELECT value, $3 FROM json_each($2);
    SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_running
    WHERE token IS NOT NULL AND endpoint = $1 AND token IN (SELECT value FROM json_each($2))";

const RESCUE: &str = "
    UPDATE hookward_inbox AS delivery INDEXED BY hookward_inbox_running
    SET state = 'pending', token = NULL, lease_end = NULL,
        lost_leases = lost_leases + (token NOT IN (SELECT value FROM json_each($3))),
        last_error = iif(token IN (SELECT value FROM json_each($3)), last_error, $4)
    WHERE token IS NOT NULL AND endpoint = $1 AND token NOT IN (SELECT value FROM json_each($2)) AND (
        token IN (SELECT value FROM json_each($3))
        OR coalesce((SELECT lease_end FROM hookward_leases WHERE token = delivery.token), lease_end) <= $5)";
const SWEEP_LEASES: &str = "DELETE FROM hookward_leases WHERE lease_end <= $1";

const PRUNE: &str = "
    DELETE FROM hookward_inbox WHERE number IN (
        SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_done
        WHERE state = 'done' AND endpoint = $1 AND erased IN (FALSE, TRUE) AND due_at <= $2 LIMIT $3)";

/// Finds heads of order keys that were left blocked, because the previous head was deleted by hand.
const STUCK_HEADS: &str = "
    SELECT head.number FROM (
        SELECT DISTINCT lane, order_key FROM hookward_inbox INDEXED BY hookward_inbox_blocked
        WHERE state = 'blocked' AND endpoint = $1
    ) AS waiting
    CROSS JOIN hookward_inbox AS head ON head.number = (
        SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_key
        WHERE endpoint = $1 AND lane = waiting.lane AND order_key = waiting.order_key
            AND state NOT IN ('done', 'dead')
        ORDER BY started DESC, order_at, number LIMIT 1)
    WHERE +head.state = 'blocked'";

/// Returns the newest delivery's number, and whether a retry has fallen due.
const POLL: &str = "
    SELECT (SELECT max(number) FROM hookward_inbox), EXISTS (
        SELECT 1 FROM hookward_inbox INDEXED BY hookward_inbox_pending
        WHERE state = 'pending' AND token IS NULL AND endpoint = $1 AND due_at <= $2)";

impl InboxStore for SqliteStore {
    type Transaction = SqliteTransaction;

    async fn store(&self, params: StoreParams<'_>) -> Result<(), StoreError> {
        let mut guard = self.writer.begin().await?;
        store(&mut guard, params).await.map_err(rejected)?;
        guard.commit().await
    }

    async fn claim(&self, params: ClaimParams<'_>) -> Result<Claimed, StoreError> {
        claim(self, params).await
    }

    async fn renew(&self, params: RenewParams<'_>) -> Result<Vec<i64>, StoreError> {
        let mut guard = self.writer.begin().await?;
        let renew = query_scalar(RENEW)
            .bind(params.endpoint)
            .bind(json_list(params.tokens.iter().map(|token| token.0)));
        let running = renew
            .bind(now() + millis(params.lease))
            .fetch_all(&mut *guard)
            .await
            .map_err(rejected)?;
        guard.commit().await.map(|()| running)
    }

    async fn settle(&self, params: SettleParams<'_>) -> Result<Vec<(i64, State)>, StoreError> {
        let mut guard = self.writer.begin_after_handlers().await?;
        add_failures(&mut guard, params).await.map_err(rejected)?;
        let states = settle(&mut guard, params.changes).await.map_err(rejected)?;
        guard.commit().await.map(|()| states)
    }

    async fn rescue(&self, params: RescueParams<'_>) -> Result<u64, StoreError> {
        let [held, abandoned] = [params.held, params.abandoned]
            .map(|tokens| json_list(tokens.iter().map(|token| token.0)));
        let (mut guard, now) = (self.writer.begin().await?, now());
        let rescue = query(RESCUE)
            .bind(params.endpoint)
            .bind(held)
            .bind(abandoned)
            .bind(params.error)
            .bind(now);
        let count = rescue.execute(&mut *guard).await.map_err(rejected)?.rows_affected();
        query(SWEEP_LEASES).bind(now).execute(&mut *guard).await.map_err(rejected)?;
        guard.commit().await.map(|()| count)
    }

    async fn prune(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        if params.only_erase {
            return self.erase_old(params).await;
        }
        let mut guard = self.writer.begin().await?;
        let prune =
            query(PRUNE).bind(params.endpoint).bind(now() - millis(params.age)).bind(params.limit);
        let count = prune.execute(&mut *guard).await.map_err(rejected)?.rows_affected();
        guard.commit().await?;
        if count < params.limit.into() {
            let stuck_heads = query_scalar(STUCK_HEADS)
                .bind(params.endpoint)
                .fetch_all(&self.readers)
                .await
                .map_err(unavailable)?;
            let mut guard = self.writer.begin().await?;
            unblock(&mut guard, stuck_heads).await.map_err(rejected)?;
            guard.commit().await?;
        }
        Ok(count)
    }

    async fn begin(&self, params: &BeginParams) -> Result<SqliteTransaction, StoreError> {
        SqliteTransaction::begin(&self.writer, params).await
    }

    fn revoked(&self, transaction: &SqliteTransaction) -> Revocation {
        transaction.revoked()
    }

    async fn commit(&self, transaction: SqliteTransaction) -> Result<CommitOutcome, StoreError> {
        transaction.commit().await
    }

    async fn rollback(&self, transaction: SqliteTransaction) {
        transaction.rollback().await;
    }

    async fn watch(&self, endpoint: &str, wake: impl Fn() + Send + Sync) -> Result<(), StoreError> {
        let mut seen: Option<i64> = None;
        loop {
            let poll = query_as(POLL).bind(endpoint).bind(now()).fetch_one(&self.readers);
            let (newest, is_due): (_, bool) = poll.await.map_err(unavailable)?;
            if std::mem::replace(&mut seen, newest) != newest || is_due {
                wake();
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    async fn unattended_endpoints(&self) -> Result<Vec<String>, StoreError> {
        query_scalar(UNATTENDED).bind(now()).fetch_all(&self.readers).await.map_err(unavailable)
    }

    fn admin(&self) -> &dyn InboxAdmin {
        self
    }
}

async fn store(
    connection: &mut SqliteConnection,
    params: StoreParams<'_>,
) -> Result<(), sqlx::Error> {
    let (mut added, now) = (0, now());
    for deliveries in params.deliveries.chunks(ROWS_PER_INSERT) {
        added += insert_records(deliveries).build().execute(&mut *connection).await?.rows_affected()
            as i64;
    }
    query(QUEUE_NEW_RECORDS)
        .bind(params.endpoint)
        .bind(now)
        .bind(added)
        .execute(&mut *connection)
        .await?;
    if added < params.deliveries.len() as i64 {
        let keys = params
            .deliveries
            .iter()
            .filter_map(|new| Some(json!([new.record.id, new.key?.to_string()])));
        query(REVIVE).bind(json_list(keys)).bind(now).execute(connection).await?;
    }
    Ok(())
}

fn insert_records(deliveries: &[NewDelivery]) -> QueryBuilder<Sqlite> {
    let mut insert = QueryBuilder::new(INSERT_RECORDS[0]);
    insert.push_values(deliveries, |mut values, NewDelivery { key, record, order, .. }| {
        let Record { provider, tenant, id, event_type, secret_name, data_path, headers, body } =
            record;
        values
            .push_bind(key.as_ref().map(Key::as_bytes))
            .push_bind(provider)
            .push_bind(tenant)
            .push_bind(id);
        values.push_bind(event_type).push_bind(secret_name).push_bind(data_path).push_bind(headers);
        values.push_bind(order.as_ref().map(|order| &order.key));
        values.push_bind(order.as_ref().and_then(|order| order.event_micros)).push_bind(&body[..]);
    });
    insert.push(INSERT_RECORDS[1]);
    insert
}
