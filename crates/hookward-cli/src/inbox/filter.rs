//! The options that select deliveries.

use std::time::SystemTime;

use clap::{Args, builder::NonEmptyStringValueParser as Name};
use hookward::inbox::{Filter, State};

/// Empty values are rejected, because they usually come from an unset shell variable.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Filters")]
pub(super) struct Filters {
    /// Only this endpoint's
    #[arg(long, value_parser = Name::new())]
    endpoint: Option<String>,
    /// Only this provider's
    #[arg(long, value_parser = Name::new())]
    provider: Option<String>,
    /// Only this tenant's
    #[arg(long, value_parser = Name::new())]
    tenant: Option<String>,
    /// Only those that are pending, running, done or dead
    #[arg(long)]
    state: Option<State>,
    /// Only those of this event type
    #[arg(long = "type", value_name = "TYPE", value_parser = Name::new())]
    event_type: Option<String>,
    /// Only those with this id from the provider
    #[arg(long, value_parser = Name::new())]
    id: Option<String>,
    /// Only those with this order key
    #[arg(long, value_name = "KEY", value_parser = Name::new())]
    order_key: Option<String>,
    /// Only those whose last error contains this text
    #[arg(long, value_name = "TEXT", value_parser = Name::new())]
    error: Option<String>,
    /// Only those that arrived since then: 1h, 2d, 2026-03-01 or 2026-03-01T14:30, in UTC
    #[arg(long, value_name = "TIME", value_parser = Filter::parse_time)]
    since: Option<SystemTime>,
    /// Only those that arrived before then
    #[arg(long, value_name = "TIME", value_parser = Filter::parse_time)]
    until: Option<SystemTime>,
}

impl From<Filters> for Filter {
    fn from(filters: Filters) -> Self {
        Self {
            endpoint: filters.endpoint,
            provider: filters.provider,
            tenant: filters.tenant,
            state: filters.state,
            event_type: filters.event_type,
            id: filters.id,
            order_key: filters.order_key,
            error_contains: filters.error,
            since: filters.since,
            until: filters.until,
            ..Self::default()
        }
    }
}
