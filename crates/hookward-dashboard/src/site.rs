//! Routing and access control, independent of the web framework.

use std::sync::Arc;

use hookward::inbox::{Action, BulkAction, InboxAdmin, State};
use http::StatusCode;

use crate::{
    Access,
    jobs::Jobs,
    pages::{self, Context, Plan},
    query::{Query, entry},
    reply::{Problem, Reply, redirect, reply},
    words,
};

pub(crate) struct Site {
    admin: Arc<dyn InboxAdmin>,
    jobs: Jobs,
}

/// The parts of a request that the dashboard uses. It never reads a request's body.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) method: &'a str,
    pub(crate) query: &'a str,
    pub(crate) host: Option<&'a str>,
    pub(crate) origin: Option<&'a str>,
    pub(crate) fetch_site: Option<&'a str>,
}

impl Request<'_> {
    /// The CSRF check. Browsers send `Sec-Fetch-Site` only to HTTPS and loopback hosts, so it falls
    /// back to `Origin`, which they send with every POST.
    fn is_same_origin(&self) -> bool {
        match (self.fetch_site, self.origin.and_then(|origin| origin.split_once("://"))) {
            (Some(site), _) => site == "same-origin",
            (None, Some((_, origin))) => {
                self.host.is_some_and(|host| host.eq_ignore_ascii_case(origin))
            }
            (None, None) => false,
        }
    }
}

impl Site {
    pub(crate) fn new(store: impl InboxAdmin + 'static) -> Self {
        Self { admin: Arc::new(store), jobs: Jobs::default() }
    }

    pub(crate) async fn respond(&self, request: Request<'_>, access: Access) -> Reply {
        let query = Query::parse(request.query);
        let job = query.get("job").and_then(|id| self.jobs.get(id));
        let can_write = access == Access::ReadWrite;
        let context = Context { admin: &*self.admin, query, can_write, job };
        let result = match request.method {
            "GET" | "HEAD" => self.show(&context).await,
            "POST" if !request.is_same_origin() => {
                Err(Problem::forbidden("The request did not come from the dashboard's own pages."))
            }
            "POST" => self.change(&context).await,
            _ => Err(Problem {
                status: StatusCode::METHOD_NOT_ALLOWED,
                ..Problem::bad_request("The dashboard takes only GET and POST.")
            }),
        };
        result.unwrap_or_else(|problem| pages::problem(&context, &problem))
    }

    async fn show(&self, context: &Context<'_>) -> Result<Reply, Problem> {
        match context.query.text("view") {
            // A submitted form has `typed` set, and is redirected to its trimmed query.
            _ if context.query.get("typed").is_some() => {
                redirect(&context.query.with("typed", "").trimmed().to_string())
            }
            "" | "overview" => pages::overview(context).await,
            "list" => pages::list(context).await,
            "dead" => pages::dead(context).await,
            "delivery" => pages::delivery(context).await,
            "body" => pages::body(context).await,
            "confirm" => pages::confirm(context, &plan(context).await?),
            "style" => Ok(reply("text/css; charset=utf-8", include_str!("../assets/style.css"))),
            "icon" => Ok(reply("image/svg+xml", include_str!("../assets/icon.svg"))),
            _ => Err(Problem::not_found("The dashboard has no such page.")),
        }
    }

    async fn change(&self, context: &Context<'_>) -> Result<Reply, Problem> {
        context.require_write()?;
        let query = &context.query;
        if let verb @ ("pause" | "resume") = query.text("do") {
            let pause = query.pause()?;
            if verb == "pause" {
                self.admin.pause(&pause).await?
            } else {
                self.admin.resume(&pause).await.map(drop)?
            }
            tracing::info!(
                action = verb,
                scope = pause.to_string(),
                "the dashboard changed the inbox"
            );
            return redirect("?view=overview");
        }
        let plan = plan(context).await?;
        if query.parsed("count")?.is_none_or(|confirmed: u64| plan.bulk.total() > confirmed) {
            // More deliveries match than the operator confirmed, so ask again.
            return redirect(&query.with("view", "confirm").to_string());
        }
        let next = match (plan.number, plan.action) {
            (Some(_), Action::Delete) => Query::view("list"),
            (Some(number), _) => Query::view("delivery").with("number", number),
            // `like` refers to a delivery's last error, which this action may change or remove.
            (None, _) if query.get("like").is_some() => Query::view("dead"),
            (None, _) => query.to("list"),
        };
        let job = self.jobs.start(self.admin.clone(), plan.action, plan.bulk).await;
        redirect(&next.with("job", job).to_string())
    }
}

async fn plan(context: &Context<'_>) -> Result<Plan, Problem> {
    context.require_write()?;
    let (admin, query) = (context.admin, &context.query);
    let actions = [Action::Retry, Action::Erase, Action::Delete];
    let action = actions
        .into_iter()
        .find(|action| words::verb(action).eq_ignore_ascii_case(query.text("do")));
    let action = action.ok_or_else(|| Problem::bad_request("The dashboard has no such action."))?;
    let number = query.parsed("number")?;
    let bulk = match number {
        Some(number) => {
            let entry = entry(admin, number).await?;
            if entry.state == State::Running {
                return Err(Problem::bad_request(
                    "The delivery is running. Try again when its attempt has ended.",
                ));
            }
            if query.parsed("state")?.is_some_and(|seen: State| seen != entry.state) {
                return Err(Problem::bad_request(format!(
                    "The delivery is {} now. Reload its page.",
                    entry.state
                )));
            }
            BulkAction::single(action, &entry)
        }
        None if query.filters().is_empty() => {
            return Err(Problem::bad_request("Choose a filter first."));
        }
        None => BulkAction::plan(admin, action, query.filter(admin).await?).await?,
    };
    Ok(Plan { action, number, bulk })
}
