//! Where the secret comes from, and `hookward secret`.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use hookward::{
    ConfigError, Provider, Secret, SecretError, Verifier,
    testing::{Sender, try_generate_secret},
};
use serde_json::json;

use crate::{input, output, provider::ProviderOption};

const VARIABLE: &str = "HOOKWARD_SECRET";

#[derive(Args)]
pub(crate) struct SecretOption {
    /// Read the secret from this file, not from HOOKWARD_SECRET. With a key pair, the private key
    /// signs and the public key verifies
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

/// Keeps the text, which [`Secret`] hides, so that other keys can be derived from it.
pub(crate) struct LoadedSecret {
    pub(crate) secret: Secret,
    pub(crate) text: String,
}

impl SecretOption {
    pub(crate) fn load(&self) -> Result<LoadedSecret> {
        let (name, text) = match &self.secret_file {
            // The path is not shown, in case the secret itself was given in its place.
            Some(path) => {
                ("the secret file", input::text(path).context("cannot read the secret file")?)
            }
            None => {
                let value = env::var_os(VARIABLE)
                    .context("there is no secret; set HOOKWARD_SECRET or give --secret-file")?;
                (VARIABLE, value.into_string().ok().context("HOOKWARD_SECRET is not UTF-8 text")?)
            }
        };
        Ok(LoadedSecret { secret: Secret::new(&text).named(name), text: text.trim().to_owned() })
    }
}

impl LoadedSecret {
    /// Builds a sender. A secret that a receiver would reject causes only a warning if it can still
    /// sign, because vendors' examples use placeholder secrets.
    pub(crate) fn sender(&self, rules: Provider) -> Result<Sender> {
        let rejection = rejection(&rules, &self.secret);
        match (Sender::new(rules, self.secret.clone()), rejection) {
            (Ok(sender), rejection) => {
                rejection.iter().for_each(warn);
                Ok(sender)
            }
            (Err(error), rejection) => Err(rejection.unwrap_or(error).into()),
        }
    }
}

/// Why a receiver would refuse the secret, if so.
pub(crate) fn rejection(rules: &Provider, secret: &Secret) -> Option<ConfigError> {
    match Verifier::new(rules.clone(), [secret.clone()]).err()? {
        // A receiver rejects a private key, but it is the right key to sign with.
        ConfigError::Secret { cause: SecretError::PrivateKey, .. } => None,
        error => Some(error),
    }
}

pub(crate) fn warn(rejection: &ConfigError) {
    output::note(&format!("warning: a receiver would not start, because {rejection}"));
}

#[derive(Args)]
pub(crate) struct Generate {
    #[command(flatten)]
    provider: ProviderOption,
}

impl Generate {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        let (private, public) = try_generate_secret(&self.provider.load()?.example)?;
        output::print(&match (private == public, json) {
            (true, false) => private,
            (true, true) => json!({ "secret": private }).to_string(),
            (false, false) => format!("private key: {private}\npublic key: {public}"),
            (false, true) => json!({ "private_key": private, "public_key": public }).to_string(),
        })
    }
}
