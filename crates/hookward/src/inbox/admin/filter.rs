use std::time::SystemTime;

use jiff::{Span, Timestamp, civil::DateTime, tz::TimeZone};

use crate::{BoxError, inbox::State};

/// Selects the deliveries that meet every condition that is set. The default selects the newest
/// 100.
///
/// End a literal with `..Filter::default()`, because later releases may add conditions.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// for tenant in ["acme", "globex", "acme"] {
///     sender.request("{}").deliver(&inbox, Some(tenant)).await;
/// }
/// let filter = Filter { tenant: Some("acme".into()), limit: 1, ..Filter::default() };
/// let page = store.list(&filter).await?;
/// assert_eq!(page[0].number, 3);
///
/// let next_page = store.list(&Filter { before: Some(page[0].number), ..filter }).await?;
/// assert_eq!(next_page[0].number, 1);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Filter {
    /// Only this endpoint's.
    pub endpoint: Option<String>,
    /// Only this provider's.
    pub provider: Option<String>,
    /// Only this tenant's.
    pub tenant: Option<String>,
    /// Only those in this state.
    pub state: Option<State>,
    /// Only those of this type.
    pub event_type: Option<String>,
    /// Only those with this id.
    pub id: Option<String>,
    /// Only those with this order key.
    pub order_key: Option<String>,
    /// Only those whose last error contains this text, ignoring ASCII case.
    pub error_contains: Option<String>,
    /// Only those whose last error is exactly this text, such as an
    /// [`ErrorGroup`](super::ErrorGroup)'s.
    pub exact_error: Option<String>,
    /// Only those that arrived at or after this time.
    pub since: Option<SystemTime>,
    /// Only those that arrived before this time.
    pub until: Option<SystemTime>,
    /// Only those that are erased, or only those that are not.
    pub is_erased: Option<bool>,
    /// Only those with a lower number. To get the next page, give the last number of this one.
    pub before: Option<i64>,
    /// At most this many.
    pub limit: u32,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            endpoint: None,
            provider: None,
            tenant: None,
            state: None,
            event_type: None,
            id: None,
            order_key: None,
            error_contains: None,
            exact_error: None,
            since: None,
            until: None,
            is_erased: None,
            before: None,
            limit: 100,
        }
    }
}

impl Filter {
    /// Parses a time for `since` or `until`: either a duration, meaning that long ago, or a date
    /// with an optional time, which is in UTC unless it has an offset.
    ///
    /// ```
    /// # use hookward::inbox::Filter;
    /// assert!(Filter::parse_time("2d")? < Filter::parse_time("90 minutes ago")?);
    /// assert_eq!(Filter::parse_time("2026-03-01")?, Filter::parse_time("2026-03-01 01:00+01:00")?);
    /// # Ok::<(), hookward::BoxError>(())
    /// ```
    pub fn parse_time(text: &str) -> Result<SystemTime, BoxError> {
        let (text, now) = (text.trim(), Timestamp::now().to_zoned_datetime(TimeZone::UTC));
        let ago = |_| Ok(now.checked_sub(text.parse::<Span>()?.abs())?.timestamp());
        let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
        let time: Result<Timestamp, jiff::Error> = text.parse().or_else(in_utc).or_else(ago);
        time.and_then(SystemTime::try_from).map_err(|_| {
            "write a time as 30m, 1h or 2d for that long ago, or as 2026-03-01 or 2026-03-01T14:30 in UTC"
                .into()
        })
    }
}
