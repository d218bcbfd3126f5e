use std::time::Duration;

use async_trait::async_trait;
use hookward::{
    BoxError,
    inbox::{
        Action, EndpointOverview, Entry, ErrorGroup, FailedAttempt, Filter, InboxAdmin, PauseScope,
        Record, State,
        driver::{PruneParams, SettleParams, StoreError},
    },
};
use sqlx::{Postgres, query};

use super::PgStore;
use crate::{
    admin::{self, overview, search},
    rows,
};

/// In `RETRY`, `ERASE` and `DELETE`, `$1` holds the delivery numbers, and `$2` the state that they
/// must be in, or null. The sum of the first column is how many were changed.
const RETRY: &str = "
    WITH retried AS (
        UPDATE hookward_inbox
        SET state = CASE WHEN handled THEN 'ready' ELSE 'pending' END,
            attempts = 0, lost_leases = 0, postponed = 0, due_at = hookward_now()
        WHERE number = ANY ($1) AND token IS NULL AND NOT erased
            AND ($2 IS NULL OR $2 = CASE WHEN state IN ('done', 'dead') THEN state ELSE 'pending' END)
        RETURNING number
    )
    SELECT count(*) FROM retried";

/// A delivery that was never handled loses its order key, so that it does not supersede others.
const ERASE: &str = "
    WITH chosen AS (
        SELECT number, endpoint, lane, CASE WHEN state <> 'done' THEN order_key END AS freed_key
        FROM hookward_inbox
        WHERE number = ANY ($1) AND token IS NULL AND NOT erased
            AND ($2 IS NULL OR $2 = CASE WHEN state IN ('done', 'dead') THEN state ELSE 'pending' END)
        FOR UPDATE
    ), ended AS (
        UPDATE hookward_inbox
        SET erased = true, state = 'done', started = false, handled = false, last_error = NULL,
            due_at = CASE WHEN state = 'done' THEN due_at ELSE hookward_now() END,
            order_key = CASE WHEN state = 'done' THEN order_key END
        WHERE number = ANY (ARRAY(SELECT number FROM chosen)) RETURNING number
    ), emptied AS (
        UPDATE hookward_records SET body = '', headers = '{}', order_key = NULL
        WHERE number = ANY (ARRAY(SELECT number FROM chosen))
    ), forgotten AS (
        DELETE FROM hookward_failures WHERE number = ANY (ARRAY(SELECT number FROM chosen))
    )
    SELECT count(*), hookward_unblock(endpoint,
        array_agg(lane) FILTER (WHERE freed_key IS NOT NULL),
        array_agg(freed_key) FILTER (WHERE freed_key IS NOT NULL)) IS NULL
    FROM chosen WHERE number = ANY (ARRAY(SELECT number FROM ended)) GROUP BY endpoint";

const DELETE: &str = "
    WITH deleted AS (
        DELETE FROM hookward_inbox WHERE number = ANY ($1) AND token IS NULL
            AND ($2 IS NULL OR $2 = CASE WHEN state IN ('done', 'dead') THEN state ELSE 'pending' END)
        RETURNING endpoint, lane, order_key
    )
    SELECT count(*), hookward_unblock(endpoint,
        array_agg(lane) FILTER (WHERE order_key IS NOT NULL),
        array_agg(order_key) FILTER (WHERE order_key IS NOT NULL)) IS NULL
    FROM deleted GROUP BY endpoint";

const OLD_BODIES: &str = "
    SELECT number FROM hookward_inbox
    WHERE state = 'done' AND endpoint = $1 AND erased = false AND due_at <= hookward_now() - $2
    LIMIT $3 FOR UPDATE SKIP LOCKED";

/// Runs before `SETTLE`, which clears the tokens that this checks. It is idempotent. `$5` is how
/// many earlier failed attempts to keep.
const ADD_FAILURES: &str = "
    WITH added AS (
        INSERT INTO hookward_failures (number, token, endpoint, failed_at, error)
        SELECT number, token, $1, hookward_now(), error
        FROM unnest($2, $3, $4) AS change (number, token, error), LATERAL (
            SELECT FROM hookward_inbox WHERE number = change.number AND token IS NOT DISTINCT FROM change.token
            FOR UPDATE SKIP LOCKED) AS held
        WHERE NOT EXISTS (
            SELECT FROM hookward_failures WHERE number = change.number AND token = change.token OFFSET 0)
        RETURNING number
    )
    DELETE FROM hookward_failures WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM added, LATERAL (
            SELECT ctid FROM hookward_failures WHERE number = added.number ORDER BY serial DESC OFFSET $5) AS old))";

impl search::Dialect for Postgres {
    const POSITION: &str = "strpos";
    const ID_INDEX: Option<[&str; 2]> = Some(["hashtext(id) = hashtext(", ")"]);

    fn tables(_: &Filter) -> &'static str {
        "hookward_inbox AS delivery JOIN hookward_records AS record USING (number)"
    }
}

impl PgStore {
    /// The server's current time. All stored times use the server's clock.
    pub(super) async fn now(&self) -> Result<i64, StoreError> {
        let (now,) =
            self.0.admin.fetch(query("SELECT hookward_now()")).await?.pop().unwrap_or_default();
        Ok(now)
    }

    /// Records the failed attempts among the changes. If there are none, it makes no query.
    pub(super) async fn add_failures(&self, params: SettleParams<'_>) -> Result<(), StoreError> {
        let failed = params.changes.iter().filter_map(|change| {
            change.failure().map(|error| (change.number, change.token.0, error))
        });
        let (numbers, tokens, errors): (Vec<_>, Vec<_>, Vec<_>) = failed.collect();
        if !numbers.is_empty() {
            let add = query(ADD_FAILURES).bind(params.endpoint).bind(numbers).bind(tokens);
            self.0
                .work
                .fetch::<()>(add.bind(errors).bind(FailedAttempt::MAX_KEPT as i64 - 1))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn erase_old(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        let old = query(OLD_BODIES).bind(params.endpoint).bind(rows::millis(params.age));
        let old = self.0.work.fetch(old.bind(i64::from(params.limit))).await?;
        let numbers = Vec::from_iter(old.into_iter().map(|(number,): (i64,)| number));
        self.apply(Action::Erase, &numbers, Some(State::Done))
            .await
            .map_err(StoreError::Unavailable)
    }
}

#[async_trait]
impl InboxAdmin for PgStore {
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError> {
        let count = query(admin::count(state)).bind(endpoint);
        let (count,): (i64,) = self.0.admin.fetch(count).await?.pop().unwrap_or_default();
        Ok(count.try_into()?)
    }

    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError> {
        let oldest = query(admin::OLDEST_PENDING).bind(endpoint).bind(self.now().await?);
        let (age,): (Option<i64>,) = self.0.admin.fetch(oldest).await?.pop().unwrap_or_default();
        Ok(age.map(rows::duration))
    }

    async fn overview(&self) -> Result<Vec<EndpointOverview>, BoxError> {
        let now = self.now().await?;
        let counts = query(overview::STATEMENT).bind(overview::first_hour(now));
        Ok(overview::assemble(self.0.admin.fetch(counts).await?, now))
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
        let found = self.0.admin.fetch(search::list(filter).build()).await?;
        Ok(found.into_iter().map(rows::entry).collect())
    }

    async fn find(&self, filter: &Filter) -> Result<Vec<(i64, State)>, BoxError> {
        let found = self.0.admin.fetch(search::find(filter).build()).await?;
        Ok(found.into_iter().map(rows::found).collect())
    }

    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError> {
        let groups = self.0.admin.fetch(search::dead_by_error(filter).build()).await?;
        Ok(groups.into_iter().map(rows::group).collect())
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let entry = self.entry(number).await?;
        let record = self.0.admin.fetch(query(admin::RECORD).bind(number)).await?.pop();
        Ok(entry.zip(record.map(rows::record)))
    }

    async fn failures(&self, number: i64) -> Result<Vec<FailedAttempt>, BoxError> {
        let failures = self.0.admin.fetch(query(admin::FAILURES).bind(number)).await?;
        Ok(failures.into_iter().map(rows::failure).collect())
    }

    async fn apply(
        &self,
        action: Action,
        numbers: &[i64],
        state: Option<State>,
    ) -> Result<u64, BoxError> {
        let statement = match action {
            Action::Retry => RETRY,
            Action::Erase => ERASE,
            Action::Delete => DELETE,
        };
        let apply = query(statement).bind(numbers).bind(state.map(State::as_str));
        let counts: Vec<(i64,)> = self.0.admin.fetch(apply).await?;
        Ok(counts.iter().map(|(count,)| count.unsigned_abs()).sum())
    }

    async fn pause(&self, pause: &PauseScope) -> Result<(), BoxError> {
        let pause = query(admin::PAUSE).bind(pause.endpoint()).bind(pause.tenant());
        Ok(self.0.admin.fetch::<()>(pause).await.map(drop)?)
    }

    async fn resume(&self, pause: &PauseScope) -> Result<bool, BoxError> {
        let resume = query(admin::RESUME).bind(pause.endpoint()).bind(pause.tenant());
        Ok(!self.0.admin.fetch::<()>(resume).await?.is_empty())
    }

    async fn pauses(&self) -> Result<Vec<PauseScope>, BoxError> {
        self.0.admin.fetch(query(admin::PAUSES)).await?.into_iter().map(rows::pause).collect()
    }
}
