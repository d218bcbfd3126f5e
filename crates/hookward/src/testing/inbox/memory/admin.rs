use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;

use super::MemoryInboxStore;
use crate::{
    BoxError,
    inbox::{
        Action, EndpointOverview, Entry, ErrorGroup, FailedAttempt, Filter, InboxAdmin, PauseScope,
        Record, State,
    },
};

impl MemoryInboxStore {
    /// Every matching entry, oldest first. The filter's limit is ignored.
    fn matching(&self, filter: &Filter) -> Vec<Entry> {
        let rows = self.rows();
        let entries = rows.by_number.values().map(|row| rows.entry(row));
        entries.filter(|entry| matches(filter, entry)).collect()
    }
}

#[async_trait]
impl InboxAdmin for MemoryInboxStore {
    async fn count(&self, endpoint: Option<&str>, state: State) -> Result<u64, BoxError> {
        Ok(self.matching(&in_state(endpoint, state)).len() as u64)
    }

    async fn oldest_pending(&self, endpoint: Option<&str>) -> Result<Option<Duration>, BoxError> {
        let (pending, now) =
            (self.matching(&in_state(endpoint, State::Pending)), self.rows().now());
        Ok(pending.first().map(|entry| now.duration_since(entry.received_at).unwrap_or_default()))
    }

    async fn overview(&self) -> Result<Vec<EndpointOverview>, BoxError> {
        let hour =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600;
        let mut endpoints = BTreeMap::<String, EndpointOverview>::new();
        {
            let rows = self.rows();
            let index_of =
                |time| (hour(time) + 23).checked_sub(hour(rows.now())).map(|index| index as usize);
            for row in rows.by_number.values() {
                let overview = endpoints.entry(row.endpoint.clone()).or_default();
                overview.last_received_at = Some(row.received_at);
                if let Some(index) = index_of(row.received_at) {
                    overview.hours[index].arrivals += 1;
                }
                for index in row.failures.iter().filter_map(|failure| index_of(failure.failed_at)) {
                    overview.hours[index].failures += 1;
                }
            }
        }
        let mut overviews = Vec::new();
        for (endpoint, overview) in endpoints {
            overviews.push(EndpointOverview {
                stats: self.stats(Some(&endpoint)).await?,
                endpoint,
                ..overview
            });
        }
        Ok(overviews)
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<Entry>, BoxError> {
        Ok(self.matching(filter).into_iter().rev().take(filter.limit as usize).collect())
    }

    async fn find(&self, filter: &Filter) -> Result<Vec<(i64, State)>, BoxError> {
        let (mut entries, rows) = (self.matching(filter), self.rows());
        entries.sort_by_key(|entry| rows.by_number.get(&entry.number).map(|row| row.position()));
        Ok(entries.iter().map(|entry| (entry.number, entry.state)).collect())
    }

    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError> {
        let mut groups = BTreeMap::new();
        for entry in self.matching(&Filter { state: Some(State::Dead), ..filter.clone() }) {
            let error = entry.last_error.unwrap_or_default();
            let key = (entry.endpoint.clone(), error.clone());
            let group = groups.entry(key).or_insert_with(|| ErrorGroup::new(entry.endpoint, error));
            group.count += 1;
            group.newest = entry.number;
            group.last_died_at = group.last_died_at.max(entry.due_at);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| Reverse((group.count, group.newest)));
        groups.truncate(filter.limit as usize);
        Ok(groups)
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let rows = self.rows();
        Ok(rows.by_number.get(&number).map(|row| (rows.entry(row), row.record.clone())))
    }

    async fn failures(&self, number: i64) -> Result<Vec<FailedAttempt>, BoxError> {
        Ok(self.rows().by_number.get(&number).map(|row| row.failures.clone()).unwrap_or_default())
    }

    async fn apply(
        &self,
        action: Action,
        numbers: &[i64],
        state: Option<State>,
    ) -> Result<u64, BoxError> {
        Ok(self.rows().apply(action, numbers, state))
    }

    async fn pause(&self, pause: &PauseScope) -> Result<(), BoxError> {
        self.rows().pauses.insert(pause.clone());
        Ok(())
    }

    async fn resume(&self, pause: &PauseScope) -> Result<bool, BoxError> {
        Ok(self.rows().pauses.remove(pause))
    }

    async fn pauses(&self) -> Result<Vec<PauseScope>, BoxError> {
        Ok(self.rows().pauses.iter().cloned().collect())
    }
}

fn in_state(endpoint: Option<&str>, state: State) -> Filter {
    Filter { endpoint: endpoint.map(str::to_owned), state: Some(state), ..Filter::default() }
}

fn matches(filter: &Filter, entry: &Entry) -> bool {
    let error = entry.last_error.as_deref();
    let texts = [
        (&filter.endpoint, Some(&*entry.endpoint)),
        (&filter.provider, Some(&*entry.provider)),
        (&filter.tenant, entry.tenant.as_deref()),
        (&filter.event_type, entry.event_type.as_deref()),
        (&filter.id, entry.id.as_deref()),
        (&filter.order_key, entry.order_key.as_deref()),
        (&filter.exact_error, error.or(Some(""))),
    ];
    let contains = |part: &String| {
        error.is_some_and(|error| error.to_ascii_lowercase().contains(&part.to_ascii_lowercase()))
    };
    texts.iter().all(|(wanted, found)| wanted.is_none() || wanted.as_deref() == *found)
        && filter.error_contains.as_ref().is_none_or(contains)
        && filter.state.is_none_or(|state| entry.state == state)
        && filter.is_erased.is_none_or(|is_erased| entry.is_erased == is_erased)
        && filter.since.is_none_or(|since| entry.received_at >= since)
        && filter.until.is_none_or(|until| entry.received_at < until)
        && filter.before.is_none_or(|before| entry.number < before)
}
