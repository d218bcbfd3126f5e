use std::time::Duration;

use async_trait::async_trait;
use hookward::{
    BoxError,
    inbox::{Entry, Filter, InboxAdmin, Record, State},
};
use sqlx::{query, query_as, query_scalar};

use super::{SqliteStore, inbox::unblock, now};
use crate::{admin, rows};

const GIVE_UP: &str =
    "UPDATE hookward_inbox SET state = 'dead' WHERE number = $1 AND token IS NULL";
const DELETE: &str = "DELETE FROM hookward_inbox WHERE number = $1 AND token IS NULL";

#[async_trait]
impl InboxAdmin for SqliteStore {
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError> {
        Ok(query_scalar(admin::count(state)).bind(endpoint).fetch_one(&self.readers).await?)
    }

    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError> {
        let oldest = query_scalar(admin::OLDEST_PENDING).bind(endpoint).bind(now());
        let age: Option<i64> = oldest.fetch_one(&self.readers).await?;
        Ok(age.map(rows::duration))
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
        let list = query_as(admin::LIST)
            .bind(&filter.endpoint)
            .bind(filter.state.map(State::as_str))
            .bind(&filter.id);
        let list = list.bind(admin::highest_number(filter)).bind(filter.limit);
        Ok(list.fetch_all(&self.readers).await?.into_iter().map(rows::entry).collect())
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let entry =
            self.list(&admin::up_to(number)).await?.pop().filter(|entry| entry.number == number);
        let record = query_as(admin::RECORD).bind(number).fetch_optional(&self.readers).await?;
        Ok(entry.zip(record.map(rows::record)))
    }

    async fn retry(&self, number: i64) -> Result<bool, BoxError> {
        let mut turn = self.writer.begin().await?;
        let retried = query(admin::RETRY).bind(number).bind(now()).fetch_all(&mut *turn).await?;
        turn.commit().await?;
        Ok(!retried.is_empty())
    }

    async fn delete(&self, number: i64) -> Result<bool, BoxError> {
        let mut turn = self.writer.begin().await?;
        // It passes its order key on while its row can still say what that is.
        query(GIVE_UP).bind(number).execute(&mut *turn).await?;
        unblock(&mut turn, vec![number]).await?;
        let deleted = query(DELETE).bind(number).execute(&mut *turn).await?.rows_affected();
        turn.commit().await?;
        Ok(deleted == 1)
    }
}
