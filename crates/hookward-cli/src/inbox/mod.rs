//! `hookward inbox`.

mod change;
pub(crate) mod connect;
mod filter;
mod view;

use anyhow::{Result, anyhow, ensure};
use change::Change;
use clap::{Args, Subcommand};
use connect::Database;
use filter::Filters;
use hookward::{
    BoxError,
    inbox::{Action, Entry, Filter, InboxAdmin, PauseScope, Record},
};
use serde_json::json;
use view::View;

use crate::{Failed, output};

#[derive(Args)]
pub(crate) struct Inbox {
    #[command(flatten)]
    database: Database,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count the deliveries in each state, and say what is paused
    Stats {
        /// Only this endpoint's
        #[arg(long)]
        endpoint: Option<String>,
    },
    /// List deliveries, newest first
    List {
        /// At most this many, up to 10000
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        limit: u32,
        /// Only those with a lower number, for the next page
        #[arg(long, value_name = "NUMBER")]
        before: Option<i64>,
        #[command(flatten)]
        filters: Filters,
    },
    /// Count the dead deliveries by their last error, for the 100 most common errors
    #[command(mut_arg("state", |state| state.hide(true)))]
    Errors(Filters),
    /// Show one delivery, with its failed attempts, headers and body
    Show {
        /// The delivery's number, from `list`
        number: i64,
    },
    /// Make deliveries pending again, and reset their attempts. A filter selects only dead ones,
    /// unless --state is given
    Retry {
        /// Retry every dead delivery that matches, without asking
        #[arg(long, conflicts_with_all = ["number", "state"])]
        all_dead: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Permanently remove bodies, headers and errors. Ids are kept, so repeats are still dropped
    Erase(Change),
    /// Permanently delete deliveries. A repeat of one then counts as new
    Delete(Change),
    /// Stop all workers from claiming an endpoint's or a tenant's deliveries. New ones are still
    /// stored
    Pause(Scope),
    /// Lift a pause
    Resume(Scope),
    /// Create the inbox, or bring its tables up to date
    Migrate,
}

#[derive(Args)]
#[group(required = true)]
struct Scope {
    /// This endpoint
    #[arg(long)]
    endpoint: Option<String>,
    /// This tenant, at every endpoint unless one is given
    #[arg(long)]
    tenant: Option<String>,
}

impl Inbox {
    pub(crate) async fn run(self, json: bool) -> Result<()> {
        let store = self.database.open(matches!(self.command, Command::Migrate)).await?;
        let view = self.command.run(&*store.admin()).await;
        store.close().await;
        let view = view?;
        output::print(&if json { output::to_json(&view.json) } else { view.text })
    }
}

impl Command {
    async fn run(self, admin: &dyn InboxAdmin) -> Result<View> {
        match self {
            Self::Stats { endpoint } => {
                let endpoint = endpoint.as_deref();
                let mut pauses = admin.pauses().await.map_err(failed)?;
                pauses.retain(|pause| {
                    endpoint.zip(pause.endpoint()).is_none_or(|(ours, its)| ours == its)
                });
                view::stats(&admin.stats(endpoint).await.map_err(failed)?, &pauses)
            }
            Self::List { filters, limit, before } => {
                let filter = Filter { before, limit, ..filters.into() };
                view::list(&admin.list(&filter).await.map_err(failed)?, limit)
            }
            Self::Errors(filters) => {
                view::errors(&admin.dead_by_error(&filters.into()).await.map_err(failed)?)
            }
            Self::Show { number } => {
                let (entry, record) = find(admin, number).await?;
                view::delivery(&entry, &record, &admin.failures(number).await.map_err(failed)?)
            }
            Self::Retry { all_dead: true, change } => change.retry_all_dead(admin).await,
            Self::Retry { all_dead: false, change } => change.run(Action::Retry, admin).await,
            Self::Erase(change) => change.run(Action::Erase, admin).await,
            Self::Delete(change) => change.run(Action::Delete, admin).await,
            Self::Pause(scope) => {
                let pause = scope.pause()?;
                admin.pause(&pause).await.map_err(failed)?;
                let Scope { endpoint, tenant } = scope;
                let newest = Filter { endpoint, tenant, limit: 1, ..Filter::default() };
                if admin.list(&newest).await.map_err(failed)?.is_empty() {
                    output::note(&format!("warning: {pause} has no deliveries; check the name"));
                }
                Ok(View {
                    text: output::escape(&format!("{pause} is paused")),
                    json: json!({ "paused": true }),
                })
            }
            Self::Resume(scope) => {
                let pause = scope.pause()?;
                ensure!(
                    admin.resume(&pause).await.map_err(failed)?,
                    Failed(format!("there is no pause of {pause}; `inbox stats` lists the pauses"))
                );
                Ok(View {
                    text: output::escape(&format!("{pause} is resumed")),
                    json: json!({ "paused": false }),
                })
            }
            Self::Migrate => Ok(View {
                text: "the inbox is up to date".to_owned(),
                json: json!({ "migrated": true }),
            }),
        }
    }
}

impl Scope {
    fn pause(&self) -> Result<PauseScope> {
        PauseScope::new(self.endpoint.as_deref(), self.tenant.as_deref())
            .map_err(|error| anyhow!(error))
    }
}

async fn find(admin: &dyn InboxAdmin, number: i64) -> Result<(Entry, Record), Failed> {
    let found = admin.show(number).await.map_err(failed)?;
    found.ok_or_else(|| Failed(format!("there is no delivery {number}")))
}

fn failed(error: BoxError) -> Failed {
    Failed(error.to_string())
}
