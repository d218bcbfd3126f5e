use std::time::Duration;

use async_trait::async_trait;
use hookward::{
    BoxError,
    inbox::{
        Action, EndpointOverview, Entry, ErrorGroup, FailedAttempt, Filter, InboxAdmin, PauseScope,
        Record, State,
        driver::{PruneParams, StoreError},
    },
};
use sqlx::{Sqlite, query, query_as, query_scalar};

use super::{SqliteStore, json_list, now, settle::unblock, unavailable};
use crate::{
    admin::{self, overview, search},
    rows,
};

/// Selects which of the numbers in `$1` may be changed. `$2` is the state that they must be in, or
/// null. `$3` says whether to include erased deliveries.
const CHOOSE: &str = "
    SELECT number FROM hookward_inbox
    WHERE number IN (SELECT value FROM json_each($1)) AND token IS NULL AND ($3 OR NOT erased)
        AND ($2 IS NULL OR $2 = iif(state IN ('done', 'dead'), state, 'pending'))";

/// In `RETRY`, `MAKE_DEAD`, `ERASE` and `DELETE`, `$1` holds the chosen numbers, and `$2` is the
/// current time.
const RETRY: &str = "
    UPDATE hookward_inbox
    SET state = iif(handled, 'ready', 'pending'), attempts = 0, lost_leases = 0, postponed = 0, due_at = $2
    WHERE number IN (SELECT value FROM json_each($1))";

const MAKE_DEAD: &str = "
    UPDATE hookward_inbox SET state = 'dead', due_at = $2
    WHERE number IN (SELECT value FROM json_each($1)) AND +state <> 'done'";

/// A delivery that was never handled loses its order key, so that it does not supersede others.
const ERASE: &str = "
    UPDATE hookward_inbox
    SET erased = TRUE, state = 'done', started = FALSE, handled = FALSE, last_error = NULL,
        order_key = iif(state = 'done', order_key, NULL)
    WHERE number IN (SELECT value FROM json_each($1));
    UPDATE hookward_records SET body = x'', headers = '{}', order_key = NULL
    WHERE number IN (SELECT value FROM json_each($1));
    DELETE FROM hookward_failures WHERE number IN (SELECT value FROM json_each($1))";

const DELETE: &str = "DELETE FROM hookward_inbox WHERE number IN (SELECT value FROM json_each($1))";

const OLD_BODIES: &str = "
    SELECT number FROM hookward_inbox INDEXED BY hookward_inbox_done
    WHERE state = 'done' AND endpoint = $1 AND erased = FALSE AND due_at <= $2 LIMIT $3";

impl search::Dialect for Sqlite {
    const POSITION: &str = "instr";
    const ID_INDEX: Option<[&str; 2]> = None;

    /// SQLite has no statistics here, so the join order is forced: the table with the more
    /// selective conditions goes first.
    fn tables(filter: &Filter) -> &'static str {
        let is_selective = filter.state.is_some_and(|state| state != State::Done)
            || filter.error_contains.is_some()
            || filter.order_key.is_some();
        if filter.id.is_some() {
            "hookward_records AS record INDEXED BY hookward_records_key
            CROSS JOIN hookward_inbox AS delivery USING (number)"
        } else if is_selective {
            "hookward_inbox AS delivery CROSS JOIN hookward_records AS record USING (number)"
        } else {
            "hookward_records AS record INDEXED BY hookward_records_search
            CROSS JOIN hookward_inbox AS delivery USING (number)"
        }
    }
}

impl SqliteStore {
    pub(super) async fn erase_old(&self, params: PruneParams<'_>) -> Result<u64, StoreError> {
        let old =
            query_scalar(OLD_BODIES).bind(params.endpoint).bind(now() - rows::millis(params.age));
        let old = old.bind(params.limit).fetch_all(&self.readers).await.map_err(unavailable)?;
        self.apply(Action::Erase, &old, Some(State::Done)).await.map_err(StoreError::Unavailable)
    }
}

#[async_trait]
impl InboxAdmin for SqliteStore {
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError> {
        Ok(query_scalar(admin::count(state)).bind(endpoint).fetch_one(&self.admin).await?)
    }

    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError> {
        let oldest = query_scalar(admin::OLDEST_PENDING).bind(endpoint).bind(now());
        let age: Option<i64> = oldest.fetch_one(&self.admin).await?;
        Ok(age.map(rows::duration))
    }

    async fn overview(&self) -> Result<Vec<EndpointOverview>, BoxError> {
        let now = now();
        let counts = query_as(overview::STATEMENT).bind(overview::first_hour(now));
        Ok(overview::assemble(counts.fetch_all(&self.admin).await?, now))
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
        let found = search::list::<Sqlite>(filter).build_query_as().fetch_all(&self.admin).await?;
        Ok(found.into_iter().map(rows::entry).collect())
    }

    async fn find(&self, filter: &Filter) -> Result<Vec<(i64, State)>, BoxError> {
        let found = search::find::<Sqlite>(filter).build_query_as().fetch_all(&self.admin).await?;
        Ok(found.into_iter().map(rows::found).collect())
    }

    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError> {
        let mut groups = search::dead_by_error::<Sqlite>(filter);
        let groups = groups.build_query_as().fetch_all(&self.admin).await?;
        Ok(groups.into_iter().map(rows::group).collect())
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let entry = self.entry(number).await?;
        let record = query_as(admin::RECORD).bind(number).fetch_optional(&self.admin).await?;
        Ok(entry.zip(record.map(rows::record)))
    }

    async fn failures(&self, number: i64) -> Result<Vec<FailedAttempt>, BoxError> {
        let failures = query_as(admin::FAILURES).bind(number).fetch_all(&self.admin).await?;
        Ok(failures.into_iter().map(rows::failure).collect())
    }

    async fn apply(
        &self,
        action: Action,
        numbers: &[i64],
        state: Option<State>,
    ) -> Result<u64, BoxError> {
        let mut guard = self.writer.begin().await?;
        let choose = query_scalar(CHOOSE).bind(json_list(numbers.iter().copied()));
        let choose = choose.bind(state.map(State::as_str)).bind(action == Action::Delete);
        let chosen: Vec<i64> = choose.fetch_all(&mut *guard).await?;
        let on_chosen = |sql| query(sql).bind(json_list(chosen.iter().copied())).bind(now());
        if action != Action::Retry {
            // The next delivery under each order key is unblocked first, while these rows still
            // have their keys.
            on_chosen(MAKE_DEAD).execute(&mut *guard).await?;
            unblock(&mut guard, chosen.clone()).await?;
        }
        let statement = match action {
            Action::Retry => RETRY,
            Action::Erase => ERASE,
            Action::Delete => DELETE,
        };
        on_chosen(statement).execute(&mut *guard).await?;
        guard.commit().await?;
        Ok(chosen.len() as u64)
    }

    async fn pause(&self, pause: &PauseScope) -> Result<(), BoxError> {
        let mut guard = self.writer.begin().await?;
        query(admin::PAUSE)
            .bind(pause.endpoint())
            .bind(pause.tenant())
            .execute(&mut *guard)
            .await?;
        Ok(guard.commit().await?)
    }

    async fn resume(&self, pause: &PauseScope) -> Result<bool, BoxError> {
        let mut guard = self.writer.begin().await?;
        let resume = query(admin::RESUME).bind(pause.endpoint()).bind(pause.tenant());
        let lifted = resume.fetch_all(&mut *guard).await?;
        guard.commit().await?;
        Ok(!lifted.is_empty())
    }

    async fn pauses(&self) -> Result<Vec<PauseScope>, BoxError> {
        query_as(admin::PAUSES).fetch_all(&self.admin).await?.into_iter().map(rows::pause).collect()
    }
}
