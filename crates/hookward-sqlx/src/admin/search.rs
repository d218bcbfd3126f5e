//! Builds the SQL for a [`Filter`]. A statement has only the conditions that are set, so that the
//! database can choose an index. Values are always bound, never interpolated.

use std::time::{SystemTime, UNIX_EPOCH};

use hookward::inbox::{Filter, State};
use sqlx::{Database, Encode, QueryBuilder, Type};

use crate::rows::millis;

/// The SQL that differs between the two databases.
pub(crate) trait Dialect: Database {
    /// The function that returns the position of a substring, or zero if it is absent.
    const POSITION: &str;
    /// An extra condition that lets a search by `record.id` use its index, as the SQL before and
    /// after the bound value.
    const ID_INDEX: Option<[&str; 2]>;

    /// The join of `hookward_inbox AS delivery` and `hookward_records AS record`.
    fn tables(filter: &Filter) -> &'static str;
}

/// Returns [`EntryRow`](crate::rows::EntryRow)s.
pub(crate) fn list<D: Bindable>(filter: &Filter) -> QueryBuilder<D> {
    let mut sql = QueryBuilder::new(
        "SELECT number, endpoint, provider, tenant, id, event_type, delivery.order_key,
            CASE WHEN delivery.token IS NULL THEN state ELSE 'running' END, erased,
            attempts, received_at, coalesce(renewal.lease_end, delivery.lease_end, due_at), last_error
        FROM (SELECT number",
    );
    matching(&mut sql, filter);
    sql.push(" ORDER BY number DESC LIMIT ");
    D::number(&mut sql, filter.limit.into());
    sql.push(
        ") AS page JOIN hookward_inbox AS delivery USING (number) JOIN hookward_records USING (number)
        LEFT JOIN hookward_leases AS renewal ON renewal.token = delivery.token
        ORDER BY number DESC",
    );
    sql
}

/// Returns each delivery's number and state.
pub(crate) fn find<D: Bindable>(filter: &Filter) -> QueryBuilder<D> {
    let mut sql =
        QueryBuilder::new("SELECT number, CASE WHEN token IS NULL THEN state ELSE 'running' END");
    matching(&mut sql, filter);
    sql.push(" ORDER BY coalesce(order_at, received_at * 1000), number");
    sql
}

/// Returns [`GroupRow`](crate::rows::GroupRow)s.
pub(crate) fn dead_by_error<D: Bindable>(filter: &Filter) -> QueryBuilder<D> {
    let mut sql = QueryBuilder::new(
        "SELECT endpoint, coalesce(last_error, ''), count(*), max(number), max(due_at)",
    );
    matching(&mut sql, &Filter { state: Some(State::Dead), ..filter.clone() });
    sql.push(" GROUP BY 1, 2 ORDER BY 3 DESC, 4 DESC LIMIT ");
    D::number(&mut sql, filter.limit.into());
    sql
}

/// Whether any condition is on `hookward_records`.
pub(crate) fn reads_records(Filter { provider, tenant, event_type, id, .. }: &Filter) -> bool {
    [provider, tenant, event_type, id].iter().any(|value| value.is_some())
}

fn matching<D: Bindable>(sql: &mut QueryBuilder<D>, filter: &Filter) {
    let tables =
        if reads_records(filter) { D::tables(filter) } else { "hookward_inbox AS delivery" };
    sql.push(" FROM ").push(tables).push(" WHERE ").push(match filter.state {
        None => "TRUE",
        Some(State::Pending) => {
            "(state = 'ready' OR state = 'blocked' OR (state = 'pending' AND token IS NULL))"
        }
        Some(State::Running) => "token IS NOT NULL",
        Some(State::Done) => "state = 'done'",
        Some(State::Dead) => "state = 'dead'",
    });
    if let Some(is_erased) = filter.is_erased {
        sql.push(if is_erased { " AND erased" } else { " AND NOT erased" });
    }
    let contains = format!("last_error IS NOT NULL AND {}(lower(last_error), lower(", D::POSITION);
    let texts = [
        (["endpoint = ", ""], &filter.endpoint),
        (["provider = ", ""], &filter.provider),
        (["tenant = ", ""], &filter.tenant),
        (["event_type = ", ""], &filter.event_type),
        (["id = ", ""], &filter.id),
        (["delivery.order_key = ", ""], &filter.order_key),
        ([&contains, ")) > 0"], &filter.error_contains),
        (["coalesce(last_error, '') = ", ""], &filter.exact_error),
    ];
    for ([start, end], text) in texts.into_iter().chain(D::ID_INDEX.map(|sql| (sql, &filter.id))) {
        if let Some(text) = text {
            // NUL was replaced in the same way when the text was stored.
            D::text(sql.push(" AND ").push(start), text.replace('\0', "\u{fffd}"));
            sql.push(end);
        }
    }
    let stored = |time: SystemTime| millis(time.duration_since(UNIX_EPOCH).unwrap_or_default());
    for (start, number) in [
        ("received_at >= ", filter.since.map(stored)),
        ("received_at < ", filter.until.map(stored)),
        ("number < ", filter.before),
    ] {
        if let Some(number) = number {
            D::number(sql.push(" AND ").push(start), number);
        }
    }
}

/// Wraps `push_bind`, so that the functions above need not repeat its trait bounds.
pub(crate) trait Bindable: Dialect {
    fn text(sql: &mut QueryBuilder<Self>, text: String);
    fn number(sql: &mut QueryBuilder<Self>, number: i64);
}

impl<D: Dialect> Bindable for D
where
    String: for<'q> Encode<'q, D> + Type<D>,
    i64: for<'q> Encode<'q, D> + Type<D>,
{
    fn text(sql: &mut QueryBuilder<D>, text: String) {
        sql.push_bind(text);
    }

    fn number(sql: &mut QueryBuilder<D>, number: i64) {
        sql.push_bind(number);
    }
}
