//! `hookward recover`. It keeps no state: the provider's own log says what is still missing.

mod api;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use api::{Api, Attempt};
use clap::{Args, Subcommand};
use hookward::inbox::Filter;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{output, url};

#[derive(Subcommand)]
pub(crate) enum Recover {
    /// Redeliver the events that GitHub failed to deliver. Set GITHUB_TOKEN or GH_TOKEN
    Github(Github),
}

#[derive(Args)]
pub(crate) struct Github {
    #[command(flatten)]
    owner: Owner,
    /// The hook's id: the last part of its settings page's URL
    #[arg(long, value_name = "ID", required_unless_present = "app", conflicts_with = "app")]
    hook: Option<u64>,
    /// How far back to look, as 6h or a date. GitHub redelivers for 3 days
    #[arg(long, value_name = "TIME", default_value = "3d", value_parser = Filter::parse_time)]
    since: SystemTime,
    /// Only list the events, and request no redelivery
    #[arg(long)]
    dry_run: bool,
    /// Skip the backoff, and include events whose last redelivery failed recently
    #[arg(long)]
    now: bool,
    /// The most time to spend waiting for rate limits, in total
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    max_wait: u32,
    /// For GitHub Enterprise Server, https://HOST/api/v3
    #[arg(long, value_name = "URL", env = "GITHUB_API_URL", default_value = "https://api.github.com", value_parser = url::parse)]
    api_url: http::Uri,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Owner {
    /// A repository's hook
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// An organisation's hook
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// A GitHub App's hook. The token must be the app's JWT
    #[arg(long)]
    app: bool,
}

/// An event with no successful attempt.
struct Missing {
    latest: Attempt,
    first_at: Timestamp,
    attempts: u32,
}

impl Recover {
    /// Returns whether every request was accepted.
    pub(crate) fn run(self, json: bool) -> Result<bool> {
        let Self::Github(options) = self;
        let max_wait = Duration::from_secs(options.max_wait.into());
        let mut api = Api::new(&options.api_url, &options.hook_path()?, &token()?, max_wait)?;
        let missing = missing(api.attempts_since(options.since.try_into()?)?);
        if missing.is_empty() && !json {
            output::print("no event is missing")?;
        }
        let mut is_complete = true;
        for event in missing {
            let Attempt { id, guid, event: name, status, .. } = &event.latest;
            let mut error = None;
            let result = if options.dry_run {
                "missing"
            } else if !options.now && !event.is_due() {
                "waiting"
            } else {
                error = api.redeliver(*id)?.err();
                if error.is_some() { "refused" } else { "requested" }
            };
            is_complete &= error.is_none();
            let (first_at, attempts) = (format!("{:.0}", event.first_at), event.attempts);
            output::print(&if json {
                output::to_json(&json!({
                    "result": result, "guid": guid, "event": name, "first_attempt_at": first_at,
                    "attempts": attempts, "status": status, "error": error,
                }))
            } else {
                let detail = error.as_ref().unwrap_or(status);
                output::escape(&format!("{result:<9}  {guid}  {first_at}  {name}: {detail}"))
            })?;
        }
        Ok(is_complete)
    }
}

impl Github {
    fn hook_path(&self) -> Result<String> {
        let is_name = |name: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            name.chars().all(is_allowed) && !name.trim_matches('.').is_empty()
        };
        let hook = self.hook.unwrap_or_default();
        match (&self.owner.repo, &self.owner.org) {
            (Some(repo), _) => match repo.split_once('/') {
                Some((owner, name)) if is_name(owner) && is_name(name) => {
                    Ok(format!("repos/{repo}/hooks/{hook}"))
                }
                _ => bail!("write the repository as OWNER/NAME"),
            },
            (_, Some(org)) => {
                ensure!(is_name(org), "give the organisation's name alone");
                Ok(format!("orgs/{org}/hooks/{hook}"))
            }
            (None, None) => Ok("app/hook".to_owned()),
        }
    }
}

impl Missing {
    /// Exponential backoff: after each failed redelivery the wait doubles, from a minute up to an
    /// hour. Otherwise an event that the receiver always refuses would use up the rate limit on
    /// every run.
    fn is_due(&self) -> bool {
        let Some(doublings) = self.attempts.checked_sub(2) else { return true };
        let wait = SignedDuration::from_mins(2i64.saturating_pow(doublings).min(60));
        Timestamp::now().duration_since(self.latest.delivered_at) >= wait
    }
}

/// Takes the attempts newest first, and returns the events oldest first.
fn missing(attempts: Vec<Attempt>) -> Vec<Missing> {
    let (delivered, failed): (Vec<_>, Vec<_>) = attempts.into_iter().partition(Attempt::is_success);
    let delivered: HashSet<_> = delivered.into_iter().map(|attempt| attempt.guid).collect();
    let mut events = HashMap::new();
    for attempt in failed.into_iter().filter(|attempt| !delivered.contains(&attempt.guid)) {
        let first_at = attempt.delivered_at;
        let event = events.entry(attempt.guid.clone()).or_insert(Missing {
            latest: attempt,
            first_at,
            attempts: 0,
        });
        (event.first_at, event.attempts) = (first_at, event.attempts + 1);
    }
    let mut events = Vec::from_iter(events.into_values());
    events.sort_by_key(|event| (event.first_at, event.latest.id));
    events
}

fn token() -> Result<String> {
    let tokens =
        ["GITHUB_TOKEN", "GH_TOKEN"].into_iter().filter_map(|name| std::env::var(name).ok());
    let token = tokens.map(|token| token.trim().to_owned()).find(|token| !token.is_empty());
    let token = token.context("set GITHUB_TOKEN to a token that may manage the hook")?;
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token has a space or a character that no token has"
    );
    Ok(token)
}
