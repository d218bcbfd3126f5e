//! The `hookward` command: develop, debug and operate webhook receivers.

mod check;
mod client;
mod dashboard;
mod inbox;
mod input;
mod listen;
mod output;
mod provider;
mod recover;
mod sample;
mod secret;
mod send;
mod sign;
mod url;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

const FAILED: u8 = 1;
const USAGE_ERROR: u8 = 2;

/// Develop, debug and operate webhook receivers.
#[derive(Parser)]
#[command(name = "hookward", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

const AFTER_HELP: &str = "\
The secret comes from HOOKWARD_SECRET or --secret-file, never from an argument.
Exit status: 0 for success, 1 for a failed check or request, 2 for a usage error.

Example:
  export HOOKWARD_SECRET=$(hookward secret)
  hookward listen &
  hookward send http://127.0.0.1:4000/";

#[derive(Subcommand)]
enum Command {
    /// Sign a body and post it
    Send(send::Send),
    /// Print the headers that sign a body
    Sign(sign::Sign),
    /// Make a new secret
    Secret(secret::Generate),
    /// Verify a captured request, and say why it fails
    Verify(verify::Verify),
    /// Listen on loopback, and print each request and whether it verifies
    Listen(listen::Listen),
    /// Send real test events to your receiver, and grade its answers
    Check(check::Check),
    /// List the built-in providers
    Providers(provider::List),
    /// Inspect and repair an inbox on SQLite or Postgres
    Inbox(inbox::Inbox),
    /// Serve an inbox's dashboard on loopback, and print its link
    Dashboard(dashboard::Dashboard),
    /// Ask a provider to redeliver events that never arrived
    #[command(subcommand)]
    Recover(recover::Recover),
    /// Print a shell's completion script
    Completions {
        /// The shell to generate the script for
        shell: clap_complete::Shell,
    },
}

/// The command was used correctly, but its check or request failed. Any other error is a usage
/// error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failed(String);

fn main() -> ExitCode {
    match parse().and_then(run) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => FAILED.into(),
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            if error.is::<Failed>() { FAILED } else { USAGE_ERROR }.into()
        }
    }
}

/// Returns whether the command's check or request succeeded.
fn run(Cli { command, json }: Cli) -> Result<bool> {
    match command {
        Command::Send(send) => return send.run(json),
        Command::Verify(verify) => return verify.run(json),
        Command::Check(check) => return check.run(json),
        Command::Recover(recover) => return recover.run(json),
        Command::Sign(sign) => sign.run(json)?,
        Command::Providers(list) => list.run(json)?,
        Command::Secret(generate) => generate.run(json)?,
        Command::Listen(listen) => runtime()?.block_on(listen.run(json))?,
        Command::Inbox(inbox) => runtime()?.block_on(inbox.run(json))?,
        Command::Dashboard(dashboard) => runtime()?.block_on(dashboard.run(json))?,
        Command::Completions { shell } => {
            // Given stdout itself, the generator would panic on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hookward", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end())?;
        }
    }
    Ok(true)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Parses the arguments. An error is reduced to one line, and any URL that may hold a password is
/// hidden.
fn parse() -> Result<Cli> {
    Cli::try_parse().map_err(|error| {
        let is_help = error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
        if is_help || !error.use_stderr() {
            error.exit();
        }
        let text = error.to_string();
        let words = text
            .trim_start_matches("error:")
            .lines()
            .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"))
            .flat_map(str::split_whitespace)
            .map(|word| if url::may_hold_password(word) { "(hidden)" } else { word });
        anyhow::Error::msg(words.collect::<Vec<_>>().join(" ").replace(" tip:", ";"))
    })
}
