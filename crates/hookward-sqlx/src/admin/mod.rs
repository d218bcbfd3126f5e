//! The operator's SQL that is the same on both databases.

pub(crate) mod overview;
pub(crate) mod search;

use hookward::inbox::State;

/// `$1` is the endpoint, or null for all. Each `WHERE` matches the condition of one partial index.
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

/// `$1` is the endpoint, or null for all. `$2` is the current time.
pub(crate) const OLDEST_PENDING: &str = "
    SELECT $2 - min(received_at) FROM (
        SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'ready'
        UNION ALL SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'blocked'
        UNION ALL SELECT endpoint, received_at FROM hookward_inbox WHERE state = 'pending' AND token IS NULL
    ) AS pending WHERE $1 IS NULL OR endpoint = $1";

/// Returns the [`RecordRow`](crate::rows::RecordRow) of delivery `$1`.
pub(crate) const RECORD: &str = "
    SELECT provider, tenant, id, event_type, secret_name, data_path, headers, body
    FROM hookward_records WHERE number = $1";

pub(crate) const FAILURES: &str =
    "SELECT failed_at, error FROM hookward_failures WHERE number = $1 ORDER BY serial DESC";

/// In `PAUSE` and `RESUME`, `$1` is the endpoint and `$2` the tenant. Null means all, and is stored
/// as an empty string.
pub(crate) const PAUSE: &str = "INSERT INTO hookward_pauses VALUES (coalesce($1, ''), coalesce($2, '')) ON CONFLICT DO NOTHING";
pub(crate) const RESUME: &str = "DELETE FROM hookward_pauses WHERE endpoint = coalesce($1, '') AND tenant = coalesce($2, '') RETURNING 1";
pub(crate) const PAUSES: &str = "SELECT nullif(endpoint, ''), nullif(tenant, '') FROM hookward_pauses ORDER BY endpoint, tenant";

/// `$1` is the current time.
pub(crate) const UNATTENDED: &str = "
    SELECT endpoint FROM (
        SELECT endpoint FROM hookward_inbox WHERE state = 'ready' AND due_at <= $1 - 1000
        UNION SELECT endpoint FROM hookward_inbox WHERE state = 'pending' AND token IS NULL AND due_at <= $1 - 1000
    ) AS waiting
    WHERE NOT EXISTS (SELECT 1 FROM hookward_inbox WHERE token IS NOT NULL AND endpoint = waiting.endpoint)
        AND NOT EXISTS (
            SELECT 1 FROM hookward_inbox WHERE state = 'done' AND endpoint = waiting.endpoint
                AND erased = FALSE AND due_at > $1 - 60000)
        AND NOT EXISTS (SELECT 1 FROM hookward_pauses WHERE endpoint IN (waiting.endpoint, ''))";
