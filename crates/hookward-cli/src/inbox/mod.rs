//! `hookward inbox`.

mod connect;
mod view;

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use connect::Store;
use hookward::{
    BoxError,
    inbox::{Entry, Filter, InboxAdmin, Record, State},
};
use serde_json::json;
use view::View;

use crate::{Failed, output};

#[derive(Args)]
pub(crate) struct Inbox {
    /// A postgres:// URL, a sqlite: URL or the path of a SQLite file
    #[arg(
        long,
        global = true,
        value_name = "URL_OR_PATH",
        env = "DATABASE_URL",
        hide_env_values = true
    )]
    database: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Count the deliveries in each state
    Stats {
        /// Only this endpoint's
        #[arg(long)]
        endpoint: Option<String>,
    },
    /// List deliveries, newest first
    List {
        /// Only those that are pending, running, done or dead
        #[arg(long)]
        state: Option<State>,
        /// Only this endpoint's
        #[arg(long)]
        endpoint: Option<String>,
        /// Only those with this id from the provider
        #[arg(long)]
        id: Option<String>,
        /// At most this many, up to 10000
        #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=10_000))]
        limit: u32,
        /// Only those with a lower number, for the next page
        #[arg(long, value_name = "NUMBER")]
        before: Option<i64>,
    },
    /// Show one delivery, with its headers and body
    Show {
        /// The delivery's number, from `list`
        number: i64,
    },
    /// Make a delivery pending again, with no attempts. A done one is then handled again
    Retry {
        /// The delivery's number, from `list`
        #[arg(required_unless_present = "all_dead", conflicts_with_all = ["all_dead", "endpoint"])]
        number: Option<i64>,
        /// Retry every dead delivery
        #[arg(long)]
        all_dead: bool,
        /// With --all-dead, only this endpoint's
        #[arg(long)]
        endpoint: Option<String>,
    },
    /// Delete a delivery for good. A repeat of it then counts as new
    Delete {
        /// The delivery's number, from `list`
        number: i64,
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
    },
    /// Create the inbox, or bring its tables up to date
    Migrate,
}

impl Inbox {
    pub(crate) async fn run(self, json: bool) -> Result<()> {
        let address =
            self.database.context("no database was given; use --database or set DATABASE_URL")?;
        let migrate = matches!(self.action, Action::Migrate);
        let view = match connect::open(address.trim(), migrate).await? {
            Store::Sqlite(store) => (self.action.run(&store).await, store.close().await).0,
            Store::Postgres(store, pool) => (self.action.run(&store).await, pool.close().await).0,
        }?;
        output::print(&if json { output::to_json(&view.json) } else { view.text })
    }
}

impl Action {
    async fn run(self, store: &impl InboxAdmin) -> Result<View> {
        match self {
            Self::Stats { endpoint } => {
                view::stats(&store.stats(endpoint.as_deref()).await.map_err(failed)?)
            }
            Self::List { state, endpoint, id, limit, before } => {
                let filter = Filter { endpoint, state, id, before, limit };
                view::list(&store.list(&filter).await.map_err(failed)?, limit)
            }
            Self::Show { number } => {
                let (entry, record) = find(store, number).await?;
                view::delivery(&entry, &record)
            }
            Self::Retry { number: Some(number), .. } => {
                find(store, number).await?;
                ensure!(store.retry(number).await.map_err(failed)?, running(number));
                Ok(View {
                    text: format!("delivery {number} is pending"),
                    json: json!({ "retried": 1 }),
                })
            }
            Self::Retry { number: None, endpoint, .. } => {
                let count = retry_dead(store, endpoint).await.map_err(failed)?;
                Ok(View {
                    text: format!("dead deliveries retried: {count}"),
                    json: json!({ "retried": count }),
                })
            }
            Self::Delete { number, yes } => {
                let (entry, _) = find(store, number).await?;
                if !yes {
                    confirm_deletion(&entry)?;
                }
                ensure!(store.delete(number).await.map_err(failed)?, running(number));
                Ok(View {
                    text: format!("delivery {number} is deleted"),
                    json: json!({ "deleted": 1 }),
                })
            }
            Self::Migrate => Ok(View {
                text: "the inbox is up to date".to_owned(),
                json: json!({ "migrated": true }),
            }),
        }
    }
}

async fn find(store: &impl InboxAdmin, number: i64) -> Result<(Entry, Record), Failed> {
    let found = store.show(number).await.map_err(failed)?;
    found.ok_or_else(|| Failed(format!("there is no delivery {number}")))
}

/// Pages by number, so that a delivery which dies again meanwhile is not retried for ever.
async fn retry_dead(store: &impl InboxAdmin, endpoint: Option<String>) -> Result<u64, BoxError> {
    let mut filter = Filter { endpoint, state: Some(State::Dead), ..Filter::default() };
    let mut count = 0;
    loop {
        let page = store.list(&filter).await?;
        let Some(last) = page.last() else { return Ok(count) };
        filter.before = Some(last.number);
        for entry in page {
            count += u64::from(store.retry(entry.number).await?);
        }
    }
}

fn confirm_deletion(Entry { number, state, endpoint, .. }: &Entry) -> Result<()> {
    ensure!(io::stdin().is_terminal(), "there is no terminal to confirm on; give --yes to delete");
    output::note(&format!("Delete delivery {number} ({state}, at {endpoint}) for good? [y/N]"));
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    if !matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
        bail!(Failed("nothing was deleted".to_owned()));
    }
    Ok(())
}

fn running(number: i64) -> Failed {
    Failed(format!("delivery {number} is running; try again when its attempt has ended"))
}

fn failed(error: BoxError) -> Failed {
    Failed(error.to_string())
}
