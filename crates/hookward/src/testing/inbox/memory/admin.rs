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
        Action, Entry, ErrorGroup, Failure, Filter, InboxAdmin, Overview, Pause, Record, State,
    },
};

impl MemoryInboxStore {
    /// Oldest first, and with no limit.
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

    async fn overview(&self) -> Result<Vec<Overview>, BoxError> {
        let hour =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600;
        let mut endpoints = BTreeMap::<String, Overview>::new();
        {
            let rows = self.rows();
            let place =
                |time| (hour(time) + 23).checked_sub(hour(rows.now())).map(|place| place as usize);
            for row in rows.by_number.values() {
                let overview = endpoints.entry(row.endpoint.clone()).or_default();
                overview.last_received_at = Some(row.received_at);
                if let Some(place) = place(row.received_at) {
                    overview.hours[place].arrivals += 1;
                }
                for place in row.failures.iter().filter_map(|failure| place(failure.failed_at)) {
                    overview.hours[place].failures += 1;
                }
            }
        }
        let mut overviews = Vec::new();
        for (endpoint, overview) in endpoints {
            overviews.push(Overview {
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
        entries.sort_by_key(|entry| rows.by_number.get(&entry.number).map(|row| row.place()));
        Ok(entries.iter().map(|entry| (entry.number, entry.state)).collect())
    }

    async fn dead_by_error(&self, filter: &Filter) -> Result<Vec<ErrorGroup>, BoxError> {
        let mut groups = BTreeMap::new();
        for entry in self.matching(&Filter { state: Some(State::Dead), ..filter.clone() }) {
            let key = (entry.endpoint, entry.last_error.unwrap_or_default());
            let (count, _, died_at) = groups.remove(&key).unwrap_or((0, 0, UNIX_EPOCH));
            groups.insert(key, (count + 1, entry.number, died_at.max(entry.due_at)));
        }
        let group = |((endpoint, error), (count, newest, last_died_at))| ErrorGroup {
            endpoint,
            error,
            count,
            newest,
            last_died_at,
        };
        let mut groups = Vec::from_iter(groups.into_iter().map(group));
        groups.sort_by_key(|group| Reverse((group.count, group.newest)));
        groups.truncate(filter.limit as usize);
        Ok(groups)
    }

    async fn show(&self, number: i64) -> Result<Option<(Entry, Record)>, BoxError> {
        let rows = self.rows();
        Ok(rows.by_number.get(&number).map(|row| (rows.entry(row), row.record.clone())))
    }

    async fn failures(&self, number: i64) -> Result<Vec<Failure>, BoxError> {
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

    async fn pause(&self, pause: &Pause) -> Result<(), BoxError> {
        self.rows().pauses.insert(pause.clone());
        Ok(())
    }

    async fn resume(&self, pause: &Pause) -> Result<bool, BoxError> {
        Ok(self.rows().pauses.remove(pause))
    }

    async fn pauses(&self) -> Result<Vec<Pause>, BoxError> {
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
        && filter.error.as_ref().is_none_or(contains)
        && filter.state.is_none_or(|state| entry.state == state)
        && filter.is_erased.is_none_or(|is_erased| entry.is_erased == is_erased)
        && filter.since.is_none_or(|since| entry.received_at >= since)
        && filter.until.is_none_or(|until| entry.received_at < until)
        && filter.before.is_none_or(|before| entry.number < before)
}
