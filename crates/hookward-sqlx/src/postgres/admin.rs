use std::time::Duration;

use async_trait::async_trait;
use hookward::{
    BoxError,
    inbox::{Entry, Filter, InboxAdmin, Record, State, driver::StoreError},
};
use sqlx::query;

use super::PgStore;
use crate::{admin, rows};

const DELETE: &str = "
    WITH deleted AS (
        DELETE FROM hookward_inbox WHERE number = $1 AND token IS NULL RETURNING endpoint, lane, order_key
    )
    SELECT CASE WHEN order_key IS NOT NULL THEN hookward_unblock(endpoint, ARRAY[lane], ARRAY[order_key]) IS NULL END
    FROM deleted";

impl PgStore {
    /// The server's clock, which all stored times follow.
    pub(super) async fn now(&self) -> Result<i64, StoreError> {
        let (now,) =
            self.0.admin.fetch(query("SELECT hookward_now()")).await?.pop().unwrap_or_default();
        Ok(now)
    }
}

#[async_trait]
impl InboxAdmin for PgStore {
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError> {
        let (count,): (i64,) = self
            .0
            .admin
            .fetch(query(admin::count(state)).bind(endpoint))
            .await?
            .pop()
            .unwrap_or_default();
        Ok(count.try_into()?)
    }

    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError> {
        let oldest = query(admin::OLDEST_PENDING).bind(endpoint).bind(self.now().await?);
        let (age,): (Option<i64>,) = self.0.admin.fetch(oldest).await?.pop().unwrap_or_default();
        Ok(age.map(rows::duration))
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
        let list = query(admin::LIST)
            .bind(&filter.endpoint)
            .bind(filter.state.map(State::as_str))
            .bind(&filter.id);
        let list = list.bind(admin::highest_number(filter)).bind(i64::from(filter.limit));
        Ok(self.0.admin.fetch(list).await?.into_iter().map(rows::entry).collect())
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let entry =
            self.list(&admin::up_to(number)).await?.pop().filter(|entry| entry.number == number);
        let record = self.0.admin.fetch(query(admin::RECORD).bind(number)).await?.pop();
        Ok(entry.zip(record.map(rows::record)))
    }

    async fn retry(&self, number: i64) -> Result<bool, BoxError> {
        let retry = query(admin::RETRY).bind(number).bind(self.now().await?);
        Ok(!self.0.admin.fetch::<()>(retry).await?.is_empty())
    }

    async fn delete(&self, number: i64) -> Result<bool, BoxError> {
        Ok(!self.0.admin.fetch::<()>(query(DELETE).bind(number)).await?.is_empty())
    }
}
