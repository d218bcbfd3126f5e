//! `hookward verify`, and the verdicts that `listen` prints too.

mod body;
mod diagnose;
mod escapes;
mod layout;

use std::{path::PathBuf, time::SystemTime};

use anyhow::Result;
use clap::Args;
pub(crate) use diagnose::Capture;
use hookward::Delivery;
use http::Uri;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    input,
    output::{self, BAD, GOOD, escape},
    provider::ProviderOption,
    secret::{SecretOption, rejection, warn},
    url,
};

#[derive(Args)]
pub(crate) struct Verify {
    /// The raw body, or - for standard input; at most 50 MiB
    file: PathBuf,
    #[command(flatten)]
    provider: ProviderOption,
    #[command(flatten)]
    secret: SecretOption,
    /// One of the request's headers, as 'name: value', or a file of them, as @FILE
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// When the request arrived [default: now]
    #[arg(long, value_name = "UNIX_SECONDS", value_parser = input::unix_seconds)]
    at: Option<SystemTime>,
    /// The URL that the provider called, with its query, for providers that sign it
    #[arg(long, value_parser = url::parse)]
    url: Option<Uri>,
}

impl Verify {
    pub(crate) fn run(self, json: bool) -> Result<bool> {
        let (secret, headers) = (self.secret.load()?, input::headers(&self.headers)?);
        let capture = Capture {
            provider: self.provider.load()?,
            secret: secret.secret,
            url: self.url.map(|url| url.to_string()),
            headers: &headers,
            body: input::body(&self.file)?,
            now: self.at.unwrap_or_else(SystemTime::now),
        };
        let verdict = capture.diagnose(&secret.text)?;
        let rules = capture.provider.build(capture.url.as_deref())?;
        rejection(&rules, &capture.secret).iter().for_each(warn);
        let is_valid = matches!(verdict, Verdict::Valid(_));
        output::print(&match (json, is_valid) {
            (true, _) => output::to_json(&verdict.to_json()),
            (false, true) => format!("{}: {}", output::paint(GOOD, "valid"), verdict.to_text()),
            (false, false) => format!("{}: {}", output::paint(BAD, "invalid"), verdict.to_text()),
        })?;
        Ok(is_valid)
    }
}

pub(crate) enum Verdict {
    Valid(Delivery),
    Invalid { error: String, causes: Vec<Cause>, hint: Option<String> },
}

/// A confirmed cause: either the signature matches once it is undone, or the secret is invalid for
/// the provider.
#[derive(Clone, Serialize)]
pub(crate) struct Cause {
    code: &'static str,
    message: String,
}

impl Cause {
    fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl Verdict {
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Valid(delivery) => {
                json!({ "valid": true, "id": delivery.id(), "type": delivery.event_type() })
            }
            Self::Invalid { error, causes, hint } => {
                json!({ "valid": false, "error": error, "causes": causes, "hint": hint })
            }
        }
    }

    pub(crate) fn to_text(&self) -> String {
        match self {
            Self::Valid(delivery) => escape(&format!(
                "type {}, id {}",
                delivery.event_type().unwrap_or("-"),
                delivery.id().unwrap_or("-")
            )),
            Self::Invalid { error, causes, hint } => {
                let causes = causes.iter().map(|cause| format!("  cause: {}", cause.message));
                let hint = hint.iter().map(|hint| format!("  hint: {hint}"));
                let lines = [error.clone()].into_iter().chain(causes).chain(hint);
                lines.map(|line| escape(&line)).collect::<Vec<_>>().join("\n")
            }
        }
    }
}
