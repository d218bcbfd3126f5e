//! The two operations of GitHub's REST API that list a hook's deliveries and redeliver one.

use std::{
    collections::HashSet,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use http::{Method, Request, Response, StatusCode, Uri};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use ureq::Agent;

use crate::{Failed, client::agent_config, output, url};

/// The pause that GitHub asks for between mutating requests.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
/// The pause that GitHub asks for after a rate-limited response that gives no reset time.
const DEFAULT_WAIT: Duration = Duration::from_mins(1);

/// One attempt to deliver an event. All attempts for an event have its `guid`.
#[derive(Deserialize)]
pub(super) struct Attempt {
    pub(super) id: i64,
    pub(super) guid: String,
    pub(super) delivered_at: Timestamp,
    pub(super) event: String,
    pub(super) status: String,
    status_code: i64,
}

impl Attempt {
    /// A 3xx is a failure: GitHub does not follow redirects, so the receiver never saw the event.
    pub(super) fn is_success(&self) -> bool {
        (200..300).contains(&self.status_code)
    }
}

pub(super) struct Api {
    agent: Agent,
    deliveries_url: String,
    authorization: String,
    /// How much longer it may wait for rate limits.
    wait_budget: Duration,
    /// How long the last response told us to wait.
    limited_for: Option<Duration>,
    next_post: Instant,
}

impl Api {
    pub(super) fn new(
        base: &Uri,
        hook_path: &str,
        token: &str,
        wait_budget: Duration,
    ) -> Result<Self> {
        ensure!(
            base.scheme_str() == Some("https") || url::is_loopback(base),
            "the API's URL must be https, because it gets the token"
        );
        Ok(Self {
            agent: agent_config(base, Duration::from_secs(30)).build().new_agent(),
            deliveries_url: format!(
                "{}/{hook_path}/deliveries",
                base.to_string().trim_end_matches('/')
            ),
            authorization: format!("Bearer {token}"),
            wait_budget,
            limited_for: None,
            next_post: Instant::now(),
        })
    }

    /// Newest first. Successful attempts are included, because they show which failed events were
    /// delivered later.
    pub(super) fn attempts_since(&mut self, since: Timestamp) -> Result<Vec<Attempt>> {
        let (mut attempts, mut query, mut seen) =
            (Vec::new(), "?per_page=100".to_owned(), HashSet::new());
        loop {
            let reply = self.call(Method::GET, &query)?;
            ensure!(reply.status() == StatusCode::OK, Failed(error_message(&reply)));
            let page: Vec<Attempt> = serde_json::from_slice(reply.body()).map_err(|error| {
                Failed(format!("the reply is not a list of deliveries: {error}"))
            })?;
            let is_past = page.last().is_some_and(|oldest| oldest.delivered_at < since);
            attempts.extend(page.into_iter().filter(|attempt| attempt.delivered_at >= since));
            match next_query(&reply).filter(|_| !is_past) {
                None => return Ok(attempts),
                Some(next) if seen.insert(next.clone()) => query = next,
                Some(_) => bail!(Failed("GitHub's pagination links form a loop".to_owned())),
            }
        }
    }

    /// The inner error affects only this delivery. The outer one ends the run.
    pub(super) fn redeliver(&mut self, id: i64) -> Result<Result<(), String>> {
        sleep(self.next_post.saturating_duration_since(Instant::now()));
        let reply = self.call(Method::POST, &format!("/{id}/attempts"))?;
        self.next_post = Instant::now() + BETWEEN_POSTS;
        match reply.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!(Failed(error_message(&reply)))
            }
            status if status.is_success() => Ok(Ok(())),
            _ => Ok(Err(error_message(&reply))),
        }
    }

    fn call(&mut self, method: Method, suffix: &str) -> Result<Response<Vec<u8>>> {
        loop {
            self.wait_for_rate_limit()?;
            let request = Request::builder()
                .method(&method)
                .uri(format!("{}{suffix}", self.deliveries_url))
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28")
                .header("authorization", &self.authorization);
            let exchange = match method {
                Method::POST => self.agent.run(request.body("")?),
                _ => self.agent.run(request.body(())?),
            };
            let reply = exchange.and_then(|reply| {
                let (head, mut body) = reply.into_parts();
                Ok(Response::from_parts(head, body.read_to_vec()?))
            });
            let reply = reply.map_err(|error| Failed(format!("no answer from GitHub: {error}")))?;
            self.limited_for = rate_limit(&reply);
            if self.limited_for.is_none() || !matches!(reply.status().as_u16(), 403 | 429) {
                return Ok(reply);
            }
        }
    }

    fn wait_for_rate_limit(&mut self) -> Result<()> {
        let Some(wait) = self.limited_for.take() else { return Ok(()) };
        let limit = format!("GitHub's rate limit lasts another {} s", wait.as_secs());
        let left = self.wait_budget.checked_sub(wait);
        self.wait_budget = left
            .ok_or_else(|| Failed(format!("{limit}; run this again then, or raise --max-wait")))?;
        output::note(&format!("{limit}; waiting"));
        sleep(wait);
        Ok(())
    }
}

/// How long to wait before the next request, if this one was rate-limited or used up the quota.
fn rate_limit(reply: &Response<Vec<u8>>) -> Option<Duration> {
    let number = |name: &str| reply.headers().get(name)?.to_str().ok()?.parse::<i64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let seconds = number("retry-after")
        .or(reset.map(|reset| reset.saturating_sub(Timestamp::now().as_second())));
    let is_limited = reply.status() == StatusCode::TOO_MANY_REQUESTS
        || (reply.status() == StatusCode::FORBIDDEN && message(reply).contains("rate limit"));
    let wait = seconds.map(|seconds| Duration::from_secs(seconds.max(1).unsigned_abs()));
    wait.or(is_limited.then_some(DEFAULT_WAIT))
}

/// Only the query of the link is used, so that the token goes to no other address.
fn next_query(reply: &Response<Vec<u8>>) -> Option<String> {
    let links = reply.headers().get("link")?.to_str().ok()?;
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (next, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(format!("?{}", next.split_once('?')?.1))
}

fn message(reply: &Response<Vec<u8>>) -> String {
    let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    body["message"].as_str().unwrap_or("no reason given").chars().take(300).collect()
}

fn error_message(reply: &Response<Vec<u8>>) -> String {
    let advice = match reply.status().as_u16() {
        301 | 307 => "; if it was renamed, give the new name",
        401 => "; the token is wrong or has expired",
        403 | 404 => "; check the hook's id, and that the token may manage its webhooks",
        _ => "",
    };
    format!("GitHub answered {} ({}){advice}", reply.status(), message(reply))
}
