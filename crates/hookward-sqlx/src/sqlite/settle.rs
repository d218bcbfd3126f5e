//! Records outcomes, and unblocks the order keys that they free.

use hookward::inbox::{
    FailedAttempt, State,
    driver::{Change, SettleParams},
};
use serde_json::json;
use sqlx::{SqliteConnection, query, query_as};

use super::{json_list, now};
use crate::rows::{self, millis};

/// Runs before `SETTLE`, which clears the token that this checks. `$5` is how many to keep.
const ADD_FAILURE: &str = "
    INSERT INTO hookward_failures (number, endpoint, failed_at, error)
    SELECT number, endpoint, $3, $4 FROM hookward_inbox WHERE number = $1 AND +token = $2;
    DELETE FROM hookward_failures WHERE serial IN (
        SELECT serial FROM hookward_failures WHERE number = $1 ORDER BY serial DESC LIMIT -1 OFFSET $5)";

/// Applies one change to the deliveries listed in `$1`.
const SETTLE: &str = "
    UPDATE hookward_inbox SET
        state = iif(handled, 'done', $3), due_at = $4 + iif(handled, 0, $5), handled = FALSE,
        token = iif($3 = 'running' AND NOT handled, token, NULL),
        lease_end = iif($3 = 'running' AND NOT handled, lease_end, NULL),
        started = $3 IN ('pending', 'running') AND NOT handled,
        last_error = coalesce($6, last_error), attempts = $7, lost_leases = $8, postponed = $9
    WHERE number IN (SELECT value FROM json_each($1)) AND +token = $2";

/// For each listed delivery, makes the head of its order key ready, if a claim had blocked it.
const UNBLOCK: &str = "
    UPDATE hookward_inbox SET state = 'ready' WHERE +state = 'blocked' AND number IN (
        SELECT (
            SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_key
            WHERE endpoint = listed.endpoint AND lane = listed.lane AND order_key = listed.order_key
                AND state NOT IN ('done', 'dead')
            ORDER BY started DESC, order_at, number LIMIT 1)
        FROM hookward_inbox AS listed
        WHERE number IN (SELECT value FROM json_each($1)) AND +order_key IS NOT NULL)";

/// `$1` holds pairs of a number and a token.
const STATES: &str = "
    SELECT number, iif(token IS NULL, state, 'running')
    FROM json_each($1) CROSS JOIN hookward_inbox ON number = value ->> 0
    WHERE token IS NULL OR token = value ->> 1";

/// Records the failed attempts among the changes. If there are none, it makes no query.
pub(super) async fn add_failures(
    connection: &mut SqliteConnection,
    params: SettleParams<'_>,
) -> Result<(), sqlx::Error> {
    for change in params.changes.iter().filter(|change| change.failure().is_some()) {
        let add = query(ADD_FAILURE).bind(change.number).bind(change.token.0).bind(now());
        add.bind(&change.error)
            .bind(FailedAttempt::MAX_KEPT as i64)
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

pub(super) async fn settle(
    connection: &mut SqliteConnection,
    changes: &[Change],
) -> Result<Vec<(i64, State)>, sqlx::Error> {
    let numbers = |changes: &[Change]| Vec::from_iter(changes.iter().map(|change| change.number));
    // Successes under one lease differ only in their number, so most changes share a statement.
    let mut alike = changes.to_vec();
    alike.sort_by_key(|change| change.token.0);
    for group in Vec::from_iter(alike.chunk_by(is_alike)) {
        let [Change { token, state, delay, error, progress, .. }, ..] = group else { continue };
        let settle =
            query(SETTLE).bind(json_list(numbers(group))).bind(token.0).bind(state.as_str());
        let settle = settle.bind(now()).bind(millis(*delay)).bind(error).bind(progress.attempts);
        settle
            .bind(progress.lost_leases)
            .bind(millis(progress.postponed))
            .execute(&mut *connection)
            .await?;
    }
    unblock(connection, numbers(changes)).await?;
    let pairs = json_list(changes.iter().map(|change| json!([change.number, change.token.0])));
    let states: Vec<(i64, String)> = query_as(STATES).bind(pairs).fetch_all(connection).await?;
    Ok(states.into_iter().map(|(number, state)| (number, rows::state(&state))).collect())
}

fn is_alike(left: &Change, right: &Change) -> bool {
    (left.token, left.state, left.delay, &left.error, left.progress)
        == (right.token, right.state, right.delay, &right.error, right.progress)
}

pub(super) async fn unblock(
    connection: &mut SqliteConnection,
    numbers: Vec<i64>,
) -> Result<(), sqlx::Error> {
    query(UNBLOCK).bind(json_list(numbers)).execute(connection).await.map(drop)
}
