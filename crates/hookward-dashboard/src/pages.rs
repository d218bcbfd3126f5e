//! What each page reads from the store. Its template is in `templates/`, and escapes all text.

use std::collections::BTreeMap;

use askama::Template;
use hookward::inbox::{
    Action, Bulk, Entry, ErrorGroup, Failure, Filter, InboxAdmin, Overview, Pause, Record, State,
};
use http::StatusCode;

use crate::{
    body::Body,
    chart::Chart,
    jobs::Job,
    query::{FILTERS, Query, gone},
    reply::{Problem, Reply, download, reply},
    words,
};

const PAGE_SIZE: usize = 50;
const MAX_GROUPS: u32 = 100;

/// What every page has.
pub(crate) struct Context<'a> {
    pub(crate) admin: &'a dyn InboxAdmin,
    pub(crate) query: Query,
    pub(crate) can_write: bool,
    /// The change that led to this page.
    pub(crate) job: Option<Job>,
}

/// A change that is yet to be confirmed.
pub(crate) struct Plan {
    pub(crate) action: Action,
    /// The delivery, if it was chosen by itself.
    pub(crate) number: Option<i64>,
    pub(crate) bulk: Bulk,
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
        self.admin.show(number).await?.ok_or_else(|| gone(number))
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    context: &'a Context<'a>,
    endpoints: Vec<(Overview, Chart)>,
    pauses: Vec<Pause>,
}

impl OverviewPage<'_> {
    fn resume(pause: &Pause) -> Query {
        let query = Query::default()
            .with("do", "resume")
            .with("endpoint", pause.endpoint().unwrap_or_default());
        query.with("tenant", pause.tenant().unwrap_or_default())
    }

    fn counts(Overview { stats, .. }: &Overview) -> [(State, u64); 4] {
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
    let charted = |overview: Overview| {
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
    /// What is wrong with the filters. It is shown beside them, so that they can be corrected.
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
    failures: Vec<Failure>,
}

impl DeliveryPage<'_> {
    /// Each with its label, and the name of the filter that finds others like it.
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

    /// A lost lease leaves an error and no failure, and so did releases that kept no failures.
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
    /// Holds the count, and leaves out whatever arrives after it.
    agreed: Query,
    back: Query,
}

pub(crate) fn confirm(context: &Context<'_>, plan: &Plan) -> Result<Reply, Problem> {
    let (query, newest) = (&context.query, plan.bulk.newest().unwrap_or(0));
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
