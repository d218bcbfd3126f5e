/// Implements `InboxAdmin`.
macro_rules! impl_inbox_admin {
    ($store:ty, $db:ty) => {
        const _: () = {
            use std::time::{Duration, UNIX_EPOCH};

            use hookward::{
                BoxError,
                inbox::{Entry, Filter, InboxAdmin, Record, State},
            };
            use sqlx::{QueryBuilder, Row};

            const ENTRY: &str = "number, endpoint, attempts, received_at, last_error,
                CASE WHEN token IS NULL THEN state ELSE 'running' END AS state,
                coalesce(lease_end, due_at) AS due_at";

            /// Leaves out the conditions that are not set, so that the index can serve the rest.
            fn narrow(
                select: &'static str,
                endpoint: Option<&str>,
                state: Option<State>,
            ) -> QueryBuilder<$db> {
                let mut query = QueryBuilder::new(select);
                query.push(" WHERE ").push(match state {
                    None => "TRUE",
                    Some(State::Pending) => PENDING,
                    Some(State::Running) => RUNNING,
                    Some(State::Done) => "state = 'done'",
                    Some(State::Dead) => "state = 'dead'",
                });
                if let Some(endpoint) = endpoint {
                    query.push(" AND endpoint = ").push_bind(endpoint);
                }
                query
            }

            fn read_entry(row: &<$db as sqlx::Database>::Row) -> Result<Entry, BoxError> {
                let time = |column: &str| {
                    Ok::<_, BoxError>(
                        UNIX_EPOCH
                            + Duration::from_millis(row.try_get::<i64, _>(column)?.try_into()?),
                    )
                };
                Ok(Entry {
                    number: row.try_get("number")?,
                    endpoint: row.try_get("endpoint")?,
                    tenant: row.try_get("tenant")?,
                    id: row.try_get("id")?,
                    event_type: row.try_get("event_type")?,
                    state: row.try_get::<&str, _>("state")?.parse()?,
                    attempts: row.try_get::<i64, _>("attempts")?.try_into()?,
                    received_at: time("received_at")?,
                    due_at: time("due_at")?,
                    last_error: row.try_get("last_error")?,
                })
            }

            impl InboxAdmin for $store {
                async fn count(
                    &self,
                    endpoint: Option<&str>,
                    state: State,
                ) -> Result<u64, BoxError> {
                    let count: i64 =
                        narrow("SELECT count(*) FROM hookward_inbox", endpoint, Some(state))
                            .build_query_scalar()
                            .fetch_one(&self.pool)
                            .await?;
                    Ok(count.try_into()?)
                }

                async fn oldest_pending(
                    &self,
                    endpoint: Option<&str>,
                ) -> Result<Option<Duration>, BoxError> {
                    let mut query = narrow(
                        formatcp!("SELECT {NOW} - min(received_at) FROM hookward_inbox"),
                        endpoint,
                        Some(State::Pending),
                    );
                    let age: Option<i64> = query.build_query_scalar().fetch_one(&self.pool).await?;
                    Ok(age.map(|age| Duration::from_millis(age.try_into().unwrap_or(0))))
                }

                async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
                    let mut query = narrow(
                        formatcp!("SELECT {ENTRY}, tenant, id, event_type FROM {DELIVERIES}"),
                        filter.endpoint.as_deref(),
                        filter.state,
                    );
                    if let Some(id) = &filter.id {
                        query.push(" AND id = ").push_bind(id);
                    }
                    if let Some(number) = filter.before {
                        query.push(" AND number < ").push_bind(number);
                    }
                    query.push(" ORDER BY number DESC LIMIT ").push_bind(i64::from(filter.limit));
                    query.build().fetch_all(&self.pool).await?.iter().map(read_entry).collect()
                }

                async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
                    let show =
                        formatcp!("SELECT {RECORD}, {ENTRY} FROM {DELIVERIES} WHERE number = $1");
                    let row = sqlx::query(show).bind(number).fetch_optional(&self.pool).await?;
                    row.map(|row| Ok((read_entry(&row)?, read_record!(row)))).transpose()
                }

                async fn retry(&self, number: i64) -> Result<bool, BoxError> {
                    let retry = formatcp!(
                        "UPDATE hookward_inbox {RESTART} WHERE number = $1 AND token IS NULL"
                    );
                    Ok(self.writer.execute(sqlx::query(retry).bind(number)).await? == 1)
                }

                async fn delete(&self, number: i64) -> Result<bool, BoxError> {
                    let delete = sqlx::query(
                        "DELETE FROM hookward_inbox WHERE number = $1 AND token IS NULL",
                    );
                    Ok(self.writer.execute(delete.bind(number)).await? == 1)
                }
            }
        };
    };
}
