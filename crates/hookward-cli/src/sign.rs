//! `hookward sign`, and the options that it shares with `send`.

use std::{path::PathBuf, time::SystemTime};

use anyhow::{Result, bail, ensure};
use clap::Args;
use hookward::testing::{Draft, SignedRequest};
use http::Uri;
use serde_json::{Value, json};

use crate::{input, output, provider::ProviderOption, secret::SecretOption, url};

#[derive(Args)]
pub(crate) struct Sign {
    /// The body, or - for standard input; at most 50 MiB. It is signed byte for byte
    file: PathBuf,
    #[command(flatten)]
    provider: ProviderOption,
    #[command(flatten)]
    secret: SecretOption,
    /// The URL that the provider calls, for providers that sign it
    #[arg(long, value_parser = url::parse)]
    url: Option<Uri>,
    #[command(flatten)]
    details: Details,
}

#[derive(Args)]
pub(crate) struct Details {
    /// The delivery's id [default: the body's, or a new one]
    #[arg(long)]
    id: Option<String>,
    /// The event type, which GitHub and Shopify put in a header
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// The time of sending [default: now]
    #[arg(long, value_name = "UNIX_SECONDS", value_parser = input::unix_seconds)]
    at: Option<SystemTime>,
    /// Add a header, as 'name: value', or a file of them, as @FILE
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
}

impl Details {
    pub(crate) fn sign(&self, mut draft: Draft<'_>) -> Result<SignedRequest> {
        for (name, value) in input::headers(&self.headers)? {
            draft = draft.header(&name, &value);
        }
        draft = self.id.iter().fold(draft, |draft, id| draft.id(id));
        draft = self.event_type.iter().fold(draft, |draft, name| draft.event_type(name));
        let signed = self.at.into_iter().fold(draft, Draft::at).try_sign()?;
        signed.headers.iter().try_for_each(input::check_header)?;
        Ok(signed)
    }
}

impl Sign {
    pub(crate) fn run(mut self, json: bool) -> Result<()> {
        let (provider, url) = (self.provider.load()?, self.url.map(|url| url.to_string()));
        let sender = self.secret.load()?.sender(provider.build(url.as_deref())?)?;
        let body = input::body(&self.file)?;
        if let Some(path) = provider.description.signature.body_path() {
            bail!(
                "{provider} puts its signature in the body, at {path}, and sign never changes a body; use send"
            );
        }
        if let Some(path) = provider.missing_time(&body) {
            bail!(
                "{provider} needs {path} in a JSON body, which sign never changes; add it, or use send"
            );
        }
        let mut draft = sender.request(body.clone());
        // `Draft::id` would also rewrite the copy of the id in a Doquill body, so set only the
        // header.
        if let Some(id) = self.details.id.take_if(|_| provider.built_in_name() == Some("doquill")) {
            draft = draft.header("webhook-id", &id);
        }
        let signed = self.details.sign(draft)?;
        ensure!(
            signed.body == body,
            "for {provider}, --id, --type or --at would go in the body, which sign never \
             changes; put the value in the body and drop the option"
        );

        let signed_url = url.as_ref().map(|url| signed.target(url));
        if json {
            let headers: Value = signed.headers.into_iter().collect();
            return output::print(&output::to_json(
                &json!({ "headers": headers, "url": signed_url }),
            ));
        }
        if let Some(signed_url) = signed_url.filter(|signed_url| Some(signed_url) != url.as_ref()) {
            output::note(&format!("the signature is for {signed_url}"));
        }
        let mut lines = signed.headers.iter().map(|(name, value)| format!("{name}: {value}"));
        lines.try_for_each(|line| output::print(&output::escape(&line)))
    }
}
