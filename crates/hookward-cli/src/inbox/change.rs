//! `retry`, `erase` and `delete`, for one delivery or for all that match a filter.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use hookward::inbox::{Action, BulkAction, BulkProgress, Filter, InboxAdmin, State};
use serde_json::json;

use super::{failed, filter::Filters, find, view::View};
use crate::{Failed, output};

#[derive(Args)]
pub(super) struct Change {
    /// One delivery's number, from `list`
    #[arg(conflicts_with = "Filters")]
    number: Option<i64>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Change {
    pub(super) async fn run(self, action: Action, admin: &dyn InboxAdmin) -> Result<View> {
        let (verb, _) = words(action);
        ensure!(
            self.number.is_some() || self.filters != Filters::default(),
            "say what to {verb}: a delivery's number, or a filter such as --state dead"
        );
        match self.number {
            Some(number) => change_one(admin, action, number, self.yes).await,
            None => change_all(admin, action, self.filters.into(), self.yes).await,
        }
    }

    pub(super) async fn retry_all_dead(self, admin: &dyn InboxAdmin) -> Result<View> {
        change_all(admin, Action::Retry, self.filters.into(), true).await
    }
}

async fn change_one(
    admin: &dyn InboxAdmin,
    action: Action,
    number: i64,
    yes: bool,
) -> Result<View> {
    let ((entry, _), (verb, past)) = (find(admin, number).await?, words(action));
    if entry.is_erased && action == Action::Retry {
        bail!(Failed(format!("delivery {number} was erased, so it cannot be retried")));
    }
    if !yes && action != Action::Retry {
        let effect = effect(action, u64::from(entry.state != State::Done));
        confirm(&format!(
            "{verb} delivery {number} ({}, at {}){effect}",
            entry.state, entry.endpoint
        ))?;
    }
    let count = admin.apply(action, &[number], None).await.map_err(failed)?;
    ensure!(
        count == 1 || entry.is_erased,
        Failed(format!("delivery {number} is running; try again when its attempt has ended"))
    );
    let now = if action == Action::Retry { "pending" } else { past };
    Ok(View { text: format!("delivery {number} is {now}"), json: json!({ past: count }) })
}

async fn change_all(
    admin: &dyn InboxAdmin,
    action: Action,
    filter: Filter,
    yes: bool,
) -> Result<View> {
    let bulk = BulkAction::plan(admin, action, filter).await.map_err(failed)?;
    let (total, (verb, past)) = (bulk.total(), words(action));
    if !yes && total > 0 {
        let states = [State::Pending, State::Running, State::Done, State::Dead];
        let counts = states.into_iter().filter(|state| bulk.count(*state) > 0);
        let counts = Vec::from_iter(counts.map(|state| format!("{} {state}", bulk.count(state))));
        let effect = effect(action, bulk.count(State::Pending) + bulk.count(State::Dead));
        let noun = if total == 1 { "delivery" } else { "deliveries" };
        confirm(&format!("{verb} {total} {noun} ({}){effect}", counts.join(", ")))?;
    }
    let (mut so_far, mut reported_at) = (0, Instant::now());
    let result = bulk.run(admin, |progress| {
        so_far = progress.changed;
        if reported_at.elapsed() >= Duration::from_secs(1) {
            output::note(&format!("{past} {so_far} of {total}"));
            reported_at = Instant::now();
        }
    });
    let result = result.await;
    let BulkProgress { changed, skipped, .. } =
        result.map_err(|error| Failed(format!("{past} {so_far} of {total}, then: {error}")))?;
    let mut view =
        View { text: format!("{past} {changed} of {total}"), json: json!({ past: changed }) };
    if skipped > 0 {
        view.text += &format!("; {skipped} were running or had changed");
        view.json["skipped"] = skipped.into();
        // After an erase or delete, skipped deliveries still hold data, so the command must fail.
        ensure!(action == Action::Retry, Failed(format!("{}, so run it again", view.text)));
    }
    Ok(view)
}

fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Retry => ("retry", "retried"),
        Action::Erase => ("erase", "erased"),
        Action::Delete => ("delete", "deleted"),
    }
}

fn effect(action: Action, unhandled: u64) -> String {
    match (action, unhandled) {
        (Action::Retry, _) => String::new(),
        (_, 0) => " permanently".to_owned(),
        _ => format!(" permanently, and {unhandled} will never be handled"),
    }
}

fn confirm(plan: &str) -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "this would {plan}; there is no terminal to confirm on, so give --yes"
    );
    output::note(&format!("This will {plan}. Continue? [y/N]"));
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(
        matches!(&*answer.trim().to_lowercase(), "y" | "yes"),
        Failed("nothing was changed".to_owned())
    );
    Ok(())
}
