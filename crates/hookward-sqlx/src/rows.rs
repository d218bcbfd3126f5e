//! Converts the rows that both databases return to the inbox's types. The conversions clamp bad
//! values instead of failing, so a row that was edited by hand cannot fail the rest of its batch.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hookward::inbox::{
    Entry, ErrorGroup, FailedAttempt, PauseScope, Record, State,
    driver::{ClaimedDelivery, Progress},
};

/// Capped so that adding the current time cannot overflow.
pub(crate) fn millis(time: Duration) -> i64 {
    i64::try_from(time.as_millis()).unwrap_or(i64::MAX).min(i64::MAX / 2)
}

pub(crate) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

pub(crate) fn count(stored: i64) -> u32 {
    stored.max(0).try_into().unwrap_or(u32::MAX)
}

/// The stored states `ready` and `blocked` both map to `Pending`.
pub(crate) fn state(stored: &str) -> State {
    stored.parse().unwrap_or(State::Pending)
}

pub(crate) fn time(millis: i64) -> SystemTime {
    UNIX_EPOCH + duration(millis)
}

type Text = Option<String>;

/// `provider, tenant, id, event_type, secret_name, data_path, headers, body`
pub(crate) type RecordRow = (String, Text, Text, Text, String, String, String, Vec<u8>);

pub(crate) fn record(row: RecordRow) -> Record {
    let (provider, tenant, id, event_type, secret_name, data_path, headers, body) = row;
    Record { provider, tenant, id, event_type, secret_name, data_path, headers, body: body.into() }
}

/// A [`RecordRow`], then `number, received_at, attempts, lost_leases, postponed, handled`, and
/// whether it is superseded.
pub(crate) type ClaimedRow = (
    String,
    Text,
    Text,
    Text,
    String,
    String,
    String,
    Vec<u8>,
    i64,
    i64,
    i64,
    i64,
    i64,
    bool,
    bool,
);

pub(crate) fn claimed(row: ClaimedRow) -> ClaimedDelivery {
    let (.., number, received_at, attempts, lost_leases, postponed, is_handled, is_superseded) =
        row;
    ClaimedDelivery {
        number,
        record: record((row.0, row.1, row.2, row.3, row.4, row.5, row.6, row.7)),
        received_at: time(received_at),
        progress: Progress {
            attempts: count(attempts),
            lost_leases: count(lost_leases),
            postponed: duration(postponed),
        },
        is_handled,
        is_superseded,
    }
}

/// The fields of an [`Entry`], in their order.
pub(crate) type EntryRow =
    (i64, String, String, Text, Text, Text, Text, String, bool, i64, i64, i64, Text);

pub(crate) fn entry(row: EntryRow) -> Entry {
    let (
        number,
        endpoint,
        provider,
        tenant,
        id,
        event_type,
        order_key,
        stored_state,
        is_erased,
        attempts,
        received_at,
        due_at,
        last_error,
    ) = row;
    let mut entry = Entry::new(number, endpoint, provider, time(received_at));
    entry.tenant = tenant;
    entry.id = id;
    entry.event_type = event_type;
    entry.order_key = order_key;
    entry.state = state(&stored_state);
    entry.is_erased = is_erased;
    entry.attempts = count(attempts);
    entry.due_at = time(due_at);
    entry.last_error = last_error;
    entry
}

pub(crate) fn found((number, stored_state): (i64, String)) -> (i64, State) {
    (number, state(&stored_state))
}

/// The fields of an [`ErrorGroup`], in their order.
pub(crate) type GroupRow = (String, String, i64, i64, i64);

pub(crate) fn group((endpoint, error, count, newest, died_at): GroupRow) -> ErrorGroup {
    let mut group = ErrorGroup::new(endpoint, error);
    group.count = count.unsigned_abs();
    group.newest = newest;
    group.last_died_at = time(died_at);
    group
}

pub(crate) fn failure((failed_at, error): (i64, String)) -> FailedAttempt {
    FailedAttempt::new(time(failed_at), error)
}

/// This cannot fail in practice: the table's `CHECK` forbids a row in which both names are empty.
pub(crate) fn pause((endpoint, tenant): (Text, Text)) -> Result<PauseScope, hookward::BoxError> {
    PauseScope::new(endpoint.as_deref(), tenant.as_deref())
}
