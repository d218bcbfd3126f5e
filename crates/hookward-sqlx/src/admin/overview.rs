//! The summary of every endpoint. There may be millions of done rows, so those are read from their
//! index alone.

use std::collections::BTreeMap;

use hookward::inbox::{EndpointOverview, State};

use crate::rows::{duration, state, time};

const HOUR: i64 = 3_600_000;

/// Returns [`Row`]s. `$1` is the [`first_hour`].
pub(crate) const STATEMENT: &str = "
    WITH done AS MATERIALIZED (
        SELECT endpoint, count(*) AS total, max(received_at) AS newest FROM hookward_inbox
        WHERE state = 'done' GROUP BY endpoint
    )
    SELECT endpoint, 'done', -1, total, newest, newest FROM done
    UNION ALL
    SELECT endpoint, kind, CASE WHEN at < $1 THEN -1 ELSE (at - $1) / 3600000 END, count(*), min(at), max(at)
    FROM (
        SELECT endpoint, 'pending' AS kind, received_at AS at FROM hookward_inbox WHERE state = 'ready'
        UNION ALL SELECT endpoint, 'pending', received_at FROM hookward_inbox WHERE state = 'blocked'
        UNION ALL SELECT endpoint, 'pending', received_at FROM hookward_inbox WHERE state = 'pending' AND token IS NULL
        UNION ALL SELECT endpoint, 'running', received_at FROM hookward_inbox WHERE token IS NOT NULL
        UNION ALL SELECT endpoint, 'dead', received_at FROM hookward_inbox WHERE state = 'dead'
        UNION ALL SELECT endpoint, 'failure', failed_at FROM hookward_failures WHERE failed_at >= $1
        UNION ALL SELECT endpoint, 'arrival', received_at FROM hookward_inbox
        WHERE state = 'done' AND endpoint IN (SELECT endpoint FROM done) AND erased IN (FALSE, TRUE)
            AND due_at >= $1 AND received_at >= $1
    ) AS events GROUP BY 1, 2, 3";

/// The endpoint; the kind of row that was counted; the index of its hour, or -1 if it has none in
/// the last day; the count; and the earliest and latest time.
///
/// The kind is a state, `failure` or `arrival`. An `arrival` is a done delivery, counted a second
/// time to place it in its hour.
pub(crate) type Row = (String, String, i64, i64, i64, i64);

/// The start of the first of the 24 hours that an overview covers.
pub(crate) fn first_hour(now: i64) -> i64 {
    (now / HOUR - 23) * HOUR
}

pub(crate) fn assemble(rows: Vec<Row>, now: i64) -> Vec<EndpointOverview> {
    let mut endpoints = BTreeMap::<String, EndpointOverview>::new();
    for (endpoint, kind, hour, count, earliest, latest) in rows {
        let (overview, count) =
            (endpoints.entry(endpoint.clone()).or_default(), count.unsigned_abs());
        overview.endpoint = endpoint;
        if let Some(hour) = usize::try_from(hour.min(23)).ok().map(|hour| &mut overview.hours[hour])
        {
            *if kind == "failure" { &mut hour.failures } else { &mut hour.arrivals } += count;
        }
        if kind == "failure" || kind == "arrival" {
            continue;
        }
        overview.last_received_at = overview.last_received_at.max(Some(time(latest)));
        let stats = &mut overview.stats;
        match state(&kind) {
            State::Pending => {
                stats.pending += count;
                stats.oldest_pending =
                    stats.oldest_pending.max(Some(duration(now.saturating_sub(earliest))));
            }
            State::Running => stats.running += count,
            State::Done => stats.done += count,
            State::Dead => stats.dead += count,
        }
    }
    endpoints.into_values().collect()
}
