//! The query string, which holds all of a page's state: its view and its filters.

use std::{collections::BTreeMap, fmt, str::FromStr};

use hookward::inbox::{Entry, Filter, InboxAdmin, PauseScope};

use crate::reply::Problem;

/// The name and label of each filter. `like` is a delivery's number, and selects those with the
/// same last error.
pub(crate) const FILTERS: [(&str, &str); 11] = [
    ("id", "Id"),
    ("endpoint", "Endpoint"),
    ("tenant", "Tenant"),
    ("type", "Type"),
    ("error", "Error contains"),
    ("provider", "Provider"),
    ("key", "Order key"),
    ("since", "Since"),
    ("until", "Until"),
    ("state", "State"),
    ("like", "Same error as"),
];

/// `Display` writes it as a relative link.
#[derive(Clone, Default)]
pub(crate) struct Query(BTreeMap<String, String>);

impl Query {
    /// Drops empty values, which a form sends for fields that were left blank.
    pub(crate) fn parse(query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    /// Trims the whitespace that comes with pasted text. It is applied only to form input, because
    /// the values in our own links must match exactly.
    pub(crate) fn trimmed(&self) -> Self {
        self.0.iter().fold(Self::default(), |query, (name, value)| query.with(name, value.trim()))
    }

    pub(crate) fn view(view: &str) -> Self {
        Self::default().with("view", view)
    }

    /// The same filters, in another view.
    pub(crate) fn to(&self, view: &str) -> Self {
        FILTERS.iter().fold(Self::view(view), |query, (name, _)| query.with(name, self.text(name)))
    }

    /// Sets a parameter, or removes it if the value is empty.
    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut query = self.clone();
        query.0.insert(name.to_owned(), value.to_string());
        query.0.retain(|_, value| !value.is_empty());
        query
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn parsed<T: FromStr<Err: fmt::Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Problem> {
        let value = self.get(name).map(str::parse).transpose();
        value.map_err(|error| Problem::bad_request(format!("The {name} is not valid: {error}.")))
    }

    /// The label and value of each filter that is set.
    pub(crate) fn filters(&self) -> Vec<(&'static str, &str)> {
        FILTERS.iter().filter_map(|(name, label)| Some((*label, self.get(name)?))).collect()
    }

    pub(crate) fn pause(&self) -> Result<PauseScope, Problem> {
        PauseScope::new(self.get("endpoint"), self.get("tenant")).map_err(Problem::bad_request)
    }

    pub(crate) async fn filter(&self, admin: &dyn InboxAdmin) -> Result<Filter, Problem> {
        let text = |name| self.get(name).map(str::to_owned);
        let time = |name| {
            let time = self.get(name).map(Filter::parse_time).transpose();
            time.map_err(|error| Problem::bad_request(format!("For “{name}”, {error}.")))
        };
        let exact_error = match self.parsed("like")? {
            Some(number) => Some(entry(admin, number).await?.last_error.unwrap_or_default()),
            None => None,
        };
        Ok(Filter {
            endpoint: text("endpoint"),
            provider: text("provider"),
            tenant: text("tenant"),
            state: self.parsed("state")?,
            event_type: text("type"),
            id: text("id"),
            order_key: text("key"),
            error_contains: text("error"),
            exact_error,
            since: time("since")?,
            until: time("until")?,
            before: self.parsed("before")?,
            ..Filter::default()
        })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        write!(f, "?{query}")
    }
}

/// One delivery, without reading its body.
pub(crate) async fn entry(admin: &dyn InboxAdmin, number: i64) -> Result<Entry, Problem> {
    admin.entry(number).await?.ok_or_else(|| no_such_delivery(number))
}

pub(crate) fn no_such_delivery(number: i64) -> Problem {
    Problem::not_found(format!(
        "There is no delivery {number}. It may have been deleted, or pruned after its retention period."
    ))
}
