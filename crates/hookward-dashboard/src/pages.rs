//! Loads each page's data from the store. The templates are in `templates/`, and escape all text.

use std::collections::BTreeMap;

use askama::Template;
use hookward::inbox::{
    Action, BulkAction, EndpointOverview, Entry, ErrorGroup, FailedAttempt, Filter, InboxAdmin,
    PauseScope, Record, State,
};
use http::StatusCode;

use crate::{
    body::Body,
    chart::Chart,
    jobs::Job,
    query::{FILTERS, Query, no_such_delivery},
    reply::{Problem, Reply, download, reply},
    words,
};

const PAGE_SIZE: usize = 50;
const MAX_GROUPS: u32 = 100;

/// The data that every page has.
pub(crate) struct Context<'a> {
    pub(crate) admin: &'a dyn InboxAdmin,
    pub(crate) query: Query,
    pub(crate) can_write: bool,
    /// The bulk action that redirected to this page, whose progress is shown.
    pub(crate) job: Option<Job>,
}

/// An action that is waiting for confirmation.
pub(crate) struct Plan {
    pub(crate) action: Action,
    /// The delivery's number, if the action is on a single delivery.
    pub(crate) number: Option<i64>,
    pub(crate) bulk: BulkAction,
}

impl Plan {
    fn counts(&self) -> Vec<(State, u64)> {
        let states = [State::Pending, State::Running, State::Done, State::Dead];
        states
            .map(|state| (state, self.bulk.count(state)))
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .collect()
    }
}

impl Context<'_> {
    pub(crate) fn require_write(&self) -> Result<(), Problem> {
        self.can_write.then_some(()).ok_or_else(|| Problem::forbidden("Your access is read-only."))
    }

    async fn delivery(&self) -> Result<(Entry, Record), Problem> {
        let number = self
            .query
            .parsed("number")?
            .ok_or_else(|| Problem::not_found("No delivery was named."))?;
        self.admin.show(number).await?.ok_or_else(|| no_such_delivery(number))
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    context: &'a Context<'a>,
    endpoints: Vec<(EndpointOverview, Chart)>,
    pauses: Vec<PauseScope>,
}

impl OverviewPage<'_> {
    fn resume(pause: &PauseScope) -> Query {
        let query = Query::default()
            .with("do", "resume")
            .with("endpoint", pause.endpoint().unwrap_or_default());
        query.with("tenant", pause.tenant().unwrap_or_default())
    }

    fn counts(EndpointOverview { stats, .. }: &EndpointOverview) -> [(State, u64); 4] {
        [
            (State::Pending, stats.pending),
            (State::Running, stats.running),
            (State::Done, stats.done),
            (State::Dead, stats.dead),
        ]
    }

    fn is_paused(&self, endpoint: &str) -> bool {
        self.pauses.iter().any(|pause| (pause.endpoint(), pause.tenant()) == (Some(endpoint), None))
    }
}

pub(crate) async fn overview(context: &Context<'_>) -> Result<Reply, Problem> {
    let charted = |overview: EndpointOverview| {
        let chart = Chart::new(&overview.hours);
        (overview, chart)
    };
    let endpoints = context.admin.overview().await?.into_iter().map(charted).collect();
    Ok(html(&OverviewPage { context, endpoints, pauses: context.admin.pauses().await? }))
}

#[derive(Template)]
#[template(path = "list.html")]
struct ListPage<'a> {
    context: &'a Context<'a>,
    entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    older: Option<i64>,
    /// A validation error in the filters. It is shown beside the form, so that they can be
    /// corrected.
    mistake: Option<String>,
}

pub(crate) async fn list(context: &Context<'_>) -> Result<Reply, Problem> {
    let filter = match context.query.filter(context.admin).await {
        Err(Problem { status: status @ StatusCode::BAD_REQUEST, detail, .. }) => {
            let mut page = html(&ListPage {
                context,
                entries: Vec::new(),
                older: None,
                mistake: Some(detail),
            });
            *page.status_mut() = status;
            return Ok(page);
        }
        filter => Filter { limit: PAGE_SIZE as u32 + 1, ..filter? },
    };
    let mut entries = context.admin.list(&filter).await?;
    let older = entries.get(PAGE_SIZE).map(|next| next.number + 1);
    entries.truncate(PAGE_SIZE);
    Ok(html(&ListPage { context, entries, older, mistake: None }))
}

#[derive(Template)]
#[template(path = "dead.html")]
struct DeadPage<'a> {
    context: &'a Context<'a>,
    groups: Vec<ErrorGroup>,
}

pub(crate) async fn dead(context: &Context<'_>) -> Result<Reply, Problem> {
    let filter = Filter { limit: MAX_GROUPS, ..context.query.filter(context.admin).await? };
    Ok(html(&DeadPage { context, groups: context.admin.dead_by_error(&filter).await? }))
}

#[derive(Template)]
#[template(path = "delivery.html")]
struct DeliveryPage<'a> {
    context: &'a Context<'a>,
    entry: Entry,
    secret_name: String,
    headers: BTreeMap<String, String>,
    body: Body,
    failures: Vec<FailedAttempt>,
}

impl DeliveryPage<'_> {
    /// Each field's label, the name of its filter, and its value.
    fn facts(&self) -> Vec<(&str, &str, &str)> {
        let Entry { id, endpoint, provider, tenant, event_type, order_key, .. } = &self.entry;
        let facts = [
            ("Id", "id", id.as_ref()),
            ("Endpoint", "endpoint", Some(endpoint)),
            ("Provider", "provider", Some(provider)),
            ("Tenant", "tenant", tenant.as_ref()),
            ("Type", "type", event_type.as_ref()),
            ("Order key", "key", order_key.as_ref()),
        ];
        facts
            .into_iter()
            .filter_map(|(label, name, value)| Some((label, name, value?.as_str())))
            .collect()
    }

    /// The last error, if it is not among the failed attempts. An expired lease sets an error
    /// without adding one, and so did release 0.1.
    fn unlisted_error(&self) -> Option<&String> {
        self.entry
            .last_error
            .as_ref()
            .filter(|error| self.failures.first().is_none_or(|last| last.error != **error))
    }
}

pub(crate) async fn delivery(context: &Context<'_>) -> Result<Reply, Problem> {
    let (entry, Record { secret_name, headers, body, .. }) = context.delivery().await?;
    let failures = context.admin.failures(entry.number).await?;
    let (headers, body) = (serde_json::from_str(&headers).unwrap_or_default(), Body::new(&body));
    Ok(html(&DeliveryPage { context, entry, secret_name, headers, body, failures }))
}

pub(crate) async fn body(context: &Context<'_>) -> Result<Reply, Problem> {
    Ok(download(context.delivery().await?.1.body))
}

#[derive(Template)]
#[template(path = "confirm.html")]
struct ConfirmPage<'a> {
    context: &'a Context<'a>,
    plan: &'a Plan,
    /// The query that confirms the action. It carries the count that was shown, and excludes
    /// deliveries that arrive later.
    agreed: Query,
    back: Query,
}

pub(crate) fn confirm(context: &Context<'_>, plan: &Plan) -> Result<Reply, Problem> {
    let (query, newest) = (&context.query, plan.bulk.max_number().unwrap_or(0));
    let agreed = query.with("count", plan.bulk.total()).with("before", newest.saturating_add(1));
    let back = match plan.number {
        Some(number) => Query::view("delivery").with("number", number),
        None => query.to("list"),
    };
    Ok(html(&ConfirmPage { context, plan, agreed, back }))
}

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage<'a> {
    context: &'a Context<'a>,
    problem: &'a Problem,
}

pub(crate) fn problem(context: &Context<'_>, problem: &Problem) -> Reply {
    let mut page = html(&ProblemPage { context, problem });
    *page.status_mut() = problem.status;
    page
}

fn html(page: &(impl Template + ToString)) -> Reply {
    reply("text/html; charset=utf-8", page.to_string())
}
