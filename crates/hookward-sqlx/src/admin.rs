//! The operator's statements that read the same on both databases. `$1` is the endpoint, or null
//! for all.

use hookward::inbox::{Filter, State};

/// Each part is the condition of one index.
pub(crate) fn count(state: State) -> &'static str {
    match state {
        State::Pending => {
            "SELECT (SELECT count(*) FROM hookward_inbox WHERE state = 'ready' AND ($1 IS NULL OR endpoint = $1))
                + (SELECT count(*) FROM hookward_inbox WHERE state = 'blocked' AND ($1 IS NULL OR endpoint = $1))
                + (SELECT count(*) FROM hookward_inbox
                   WHERE state = 'pending' AND token IS NULL AND ($1 IS NULL OR endpoint = $1))"
        }
        State::Running => "SELECT count(*) FROM hookward_inbox WHERE token IS NOT NULL AND ($1 IS NULL OR endpoint = $1)",
        State::Done => "SELECT count(*) FROM hookward_inbox WHERE state = 'done' AND ($1 IS NULL OR endpoint = $1)",
        State::Dead => "SELECT count(*) FROM hookward_inbox WHERE state = 'dead' AND ($1 IS NULL OR endpoint = $1)",
    }
}

/// `$2` is the time now.
pub(crate) const OLDEST_PENDING: &str = "
    SELECT $2 - min(received_at) FROM (
        SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'ready'
        UNION ALL SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'blocked'
        UNION ALL SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'pending' AND token IS NULL
    ) AS pending WHERE $1 IS NULL OR endpoint = $1";

/// Gives [`EntryRow`](crate::rows::EntryRow)s. After the endpoint come the state, the id, the
/// highest number and the limit.
pub(crate) const LIST: &str = "
    SELECT delivery.number, endpoint, tenant, id, event_type, delivery.order_key,
        CASE WHEN delivery.token IS NULL THEN state ELSE 'running' END,
        attempts, received_at, coalesce(renewal.lease_end, delivery.lease_end, due_at), last_error
    FROM hookward_inbox AS delivery
    CROSS JOIN hookward_records AS record
    LEFT JOIN hookward_leases AS renewal ON renewal.token = delivery.token
    WHERE record.number = delivery.number AND delivery.number <= $4
        AND ($1 IS NULL OR endpoint = $1) AND ($3 IS NULL OR id = $3)
        AND ($2 IS NULL
            OR ($2 = 'running' AND delivery.token IS NOT NULL)
            OR ($2 = 'pending' AND delivery.token IS NULL AND state IN ('pending', 'ready', 'blocked'))
            OR ($2 IN ('done', 'dead') AND state = $2))
    ORDER BY delivery.number DESC LIMIT $5";

pub(crate) fn highest_number(filter: &Filter) -> i64 {
    filter.before.map_or(i64::MAX, |before| before.saturating_sub(1))
}

/// Lists `number` if it exists, or else another.
pub(crate) fn up_to(number: i64) -> Filter {
    Filter { before: Some(number.saturating_add(1)), limit: 1, ..Filter::default() }
}

/// Gives a [`RecordRow`](crate::rows::RecordRow). Here and below, `$1` is the number.
pub(crate) const RECORD: &str = "
    SELECT provider, tenant, id, event_type, secret_name, data_path, headers, body
    FROM hookward_records WHERE number = $1";

/// `$2` is the time now.
pub(crate) const RETRY: &str = "
    UPDATE hookward_inbox
    SET state = CASE WHEN handled THEN 'ready' ELSE 'pending' END,
        attempts = 0, lost_leases = 0, postponed = 0, due_at = $2
    WHERE number = $1 AND token IS NULL RETURNING number";

/// `$1` is the time now.
pub(crate) const UNATTENDED: &str = "
    SELECT endpoint FROM (
        SELECT endpoint FROM hookward_inbox WHERE state = 'ready' AND due_at <= $1 - 1000
        UNION SELECT endpoint FROM hookward_inbox WHERE state = 'pending' AND token IS NULL AND due_at <= $1 - 1000
    ) AS waiting
    WHERE NOT EXISTS (SELECT 1 FROM hookward_inbox WHERE token IS NOT NULL AND endpoint = waiting.endpoint)
        AND NOT EXISTS (
            SELECT 1 FROM hookward_inbox WHERE state = 'done' AND endpoint = waiting.endpoint AND due_at > $1 - 60000)";
