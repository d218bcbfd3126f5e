//! The claim, as `ClaimParams` describes it. `INDEXED BY` makes each query plan independent of
//! statistics.

use hookward::inbox::driver::{Candidate, ClaimParams, Claimed, StoreError};
use sqlx::{SqliteConnection, query, query_as};

use super::{SqliteStore, json_list, now, rejected, unavailable};
use crate::rows::{self, millis};

const MAX_PROMOTED: u32 = 256;

/// Moves retries that have fallen due from `pending` to `ready`, where a claim can find them.
const PROMOTE: &str = "
    UPDATE hookward_inbox AS delivery SET state = 'ready', (lane, size) = (
        SELECT substr(coalesce(max(tenant), ''), 1, 200), coalesce(max(length(body)), 0)
        FROM hookward_records WHERE number = delivery.number)
    WHERE number IN (
        SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_pending
        WHERE state = 'pending' AND token IS NULL AND endpoint = $1 AND due_at <= $2
        ORDER BY due_at LIMIT $3)";

/// Lists the lanes to visit, each with its count of running deliveries. The recursion is a skip
/// scan, with one index lookup for each tenant.
const LANES: &str = "
    WITH RECURSIVE walk (lane) AS (
        SELECT (
            SELECT lane FROM hookward_inbox INDEXED BY hookward_inbox_ready
            WHERE state = 'ready' AND endpoint = $1 AND lane >= $2 ORDER BY lane LIMIT 1)
        WHERE NOT EXISTS (SELECT 1 FROM hookward_pauses WHERE endpoint = $1 AND tenant = '')
        UNION ALL
        SELECT (
            SELECT lane FROM hookward_inbox INDEXED BY hookward_inbox_ready
            WHERE state = 'ready' AND endpoint = $1 AND lane > walk.lane ORDER BY lane LIMIT 1)
        FROM walk WHERE lane IS NOT NULL
    )
    SELECT lane, CASE WHEN $3 IS NULL THEN 0 ELSE (
        SELECT count(*) FROM hookward_inbox INDEXED BY hookward_inbox_running
        WHERE token IS NOT NULL AND endpoint = $1 AND lane = walk.lane) END AS running
    FROM walk WHERE lane IS NOT NULL AND ($3 IS NULL OR running < $3)
        AND lane NOT IN (SELECT substr(tenant, 1, 200) FROM hookward_pauses WHERE endpoint IN ($1, ''))
    LIMIT $4";

const CANDIDATES: &str = "
    SELECT number, lanes.key, started, size, order_key IS NOT NULL AND number <> (
        SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_key
        WHERE endpoint = $1 AND lane = delivery.lane AND order_key = delivery.order_key
            AND state NOT IN ('done', 'dead')
        ORDER BY started DESC, order_at, number LIMIT 1)
    FROM json_each($2) AS lanes
    CROSS JOIN (SELECT FALSE AS is_retry UNION ALL SELECT TRUE)
    CROSS JOIN hookward_inbox AS delivery
    WHERE number IN (
        SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_ready
        WHERE state = 'ready' AND endpoint = $1 AND lane = lanes.value AND started = is_retry
        ORDER BY due_at, number LIMIT $3)
    ORDER BY due_at, number";

const TAKE: &str = "
    UPDATE hookward_inbox SET state = 'blocked' WHERE number IN (SELECT value FROM json_each($1));
    UPDATE hookward_inbox SET state = 'running', token = $3, lease_end = $4, started = TRUE
    WHERE number IN (SELECT value FROM json_each($2))";

const LOAD: &str = "
    SELECT provider, tenant, record.id, event_type, secret_name, data_path, headers, body,
        delivery.number, received_at, attempts, lost_leases, postponed, handled,
        delivery.order_key IS NOT NULL AND EXISTS (
            SELECT 1 FROM hookward_inbox INDEXED BY hookward_inbox_key_done
            WHERE endpoint = delivery.endpoint AND lane = delivery.lane AND order_key = delivery.order_key
                AND state = 'done' AND (order_at, number) > (delivery.order_at, delivery.number))
    FROM json_each($1) AS taken
    CROSS JOIN hookward_inbox AS delivery ON delivery.number = taken.value
    CROSS JOIN hookward_records AS record ON record.number = taken.value";

pub(super) async fn claim(
    store: &SqliteStore,
    params: ClaimParams<'_>,
) -> Result<Claimed, StoreError> {
    let mut guard = store.writer.begin_after_handlers().await?;
    let (taken, mut claimed) = take(&mut guard, params).await.map_err(rejected)?;
    guard.commit().await?;
    if !taken.is_empty() {
        // Bodies are read on another connection, so that the writer is free meanwhile.
        let loaded = query_as(LOAD).bind(json_list(taken)).fetch_all(&store.readers).await;
        claimed.deliveries.extend(loaded.map_err(unavailable)?.into_iter().map(rows::claimed));
    }
    Ok(claimed)
}

/// Returns the claimed numbers, and the reply without its deliveries.
async fn take(
    connection: &mut SqliteConnection,
    params: ClaimParams<'_>,
) -> Result<(Vec<i64>, Claimed), sqlx::Error> {
    let (endpoint, now) = (params.endpoint, now());
    let promote = query(PROMOTE).bind(endpoint).bind(now).bind(MAX_PROMOTED);
    let promoted = promote.execute(&mut *connection).await?.rows_affected();
    let mut claimed = Claimed::default();
    claimed.has_more = promoted == u64::from(MAX_PROMOTED);

    let walk = query_as(LANES).bind(endpoint).bind(params.from_lane.unwrap_or_default());
    let walk = walk.bind(params.tenant_limit).bind(params.limit + 1);
    let mut walked: Vec<(String, u32)> = walk.fetch_all(&mut *connection).await?;
    let beyond = (walked.len() > params.limit as usize).then(|| walked.pop()).flatten();
    let (lanes, running): (Vec<_>, Vec<_>) = walked.into_iter().unzip();
    if lanes.is_empty() {
        return Ok((Vec::new(), claimed));
    }

    let draw = query_as(CANDIDATES)
        .bind(endpoint)
        .bind(json_list(lanes.clone()))
        .bind(params.candidates_per_lane(lanes.len()));
    let candidate = |(number, lane, is_retry, size, is_blocked): (i64, u32, bool, i64, bool)| {
        Candidate { number, lane: lane as usize, is_retry, is_blocked, size: size.unsigned_abs() }
    };
    let candidates = draw.fetch_all(&mut *connection).await?.into_iter().map(candidate).collect();
    let selection = params.select(candidates, &running);

    claimed.blocked = selection.block.len() as u32;
    let take = query(TAKE)
        .bind(json_list(selection.block))
        .bind(json_list(selection.take.iter().copied()));
    take.bind(params.token.0).bind(now + millis(params.lease)).execute(connection).await?;
    let unserved = selection.unserved_lane.and_then(|position| lanes.get(position).cloned());
    claimed.next_lane = unserved.or(beyond.map(|(lane, _)| lane));
    Ok((selection.take, claimed))
}
