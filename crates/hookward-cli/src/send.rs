//! `hookward send`.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail};
use clap::Args;
use hookward::Provider;
use http::Uri;
use serde_json::json;

use crate::{
    client::Client,
    input,
    output::{self, BAD, GOOD},
    provider::{ProviderOption, SelectedProvider},
    sample::{self, DoquillSample},
    secret::SecretOption,
    sign::Details,
    url,
};

const SHOWN_REPLY_BYTES: usize = 4096;

/// The receiver to post to, and the provider and secret to sign with. `check` uses it too.
#[derive(Args)]
pub(crate) struct Target {
    /// Where to post, over HTTP or HTTPS
    #[arg(value_name = "URL", value_parser = url::parse)]
    pub(crate) address: Uri,
    #[command(flatten)]
    pub(crate) provider: ProviderOption,
    #[command(flatten)]
    pub(crate) secret: SecretOption,
    /// The public URL that the provider signs, if it is not the one posted to
    #[arg(long, value_parser = url::parse)]
    url: Option<Uri>,
}

impl Target {
    pub(crate) fn build_provider(&self, provider: &SelectedProvider) -> Result<Provider> {
        let public = self.url.as_ref().unwrap_or(&self.address);
        provider.build(Some(&url::as_signed(public, &self.address)))
    }
}

#[derive(Args)]
pub(crate) struct Send {
    #[command(flatten)]
    target: Target,
    /// The body, or - for standard input; at most 50 MiB [default: a sample of the provider's]
    file: Option<PathBuf>,
    /// Send this Doquill sample
    #[arg(long, value_name = "TYPE", conflicts_with = "file", ignore_case = true)]
    sample: Option<DoquillSample>,
    #[command(flatten)]
    details: Details,
    /// How long to wait for the answer
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = input::duration)]
    timeout: Duration,
}

impl Send {
    pub(crate) fn run(self, json: bool) -> Result<bool> {
        let provider = &self.target.provider.load()?;
        let sender = self.target.secret.load()?.sender(self.target.build_provider(provider)?)?;
        let draft = match (&self.file, self.sample) {
            (Some(file), _) => sender.request(input::body(file)?),
            (None, Some(sample)) => sender.request(sample.body()),
            (None, None) => sample::event(provider, &sender),
        };
        // Without `at`, a draft would keep the old timestamp in a saved body.
        let signed = self.details.sign(draft.at(SystemTime::now()))?;
        if provider.missing_time(&signed.body).is_some() {
            bail!("{provider}'s timestamp goes in the body, which must be a JSON object");
        }
        let answer = Client::new(&self.target.address, self.timeout).post(&signed)?;

        let (accepted, millis) = (answer.status.is_success(), output::millis(answer.time));
        if json {
            output::print(&output::to_json(&json!({
                "accepted": accepted,
                "status": answer.status.as_u16(),
                "milliseconds": millis,
                "body": String::from_utf8_lossy(&answer.body),
            })))?;
        } else {
            let status = output::paint(if accepted { GOOD } else { BAD }, answer.status);
            let what = if self.file.is_some() { "" } else { "a sample of " };
            let (size, reply) = (signed.body.len(), output::quote(&answer.body, SHOWN_REPLY_BYTES));
            let report = format!("{status} in {millis} ms (sent {what}{size} bytes)\n{reply}");
            output::print(report.trim_end())?;
        }
        Ok(accepted)
    }
}
