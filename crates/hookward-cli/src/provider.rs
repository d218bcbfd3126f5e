//! Choosing a provider, by name or from a file, and `hookward providers`.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, builder::PossibleValuesParser};
use hookward::{
    ConfigError, Provider, Secret,
    provider::{Description, Settings},
};

use crate::{input, output};

const VERIFY_TOKEN: &str = "HOOKWARD_VERIFY_TOKEN";

#[derive(Args)]
pub(crate) struct ProviderOption {
    /// The provider; `hookward providers` lists them
    #[arg(
        short = 'p',
        long = "provider",
        value_name = "NAME",
        value_parser = PossibleValuesParser::new(Provider::built_in_names()),
        hide_possible_values = true,
        ignore_case = true,
        default_value = "doquill"
    )]
    name: String,
    /// Use the provider that this TOML file describes instead
    #[arg(long, value_name = "FILE", conflicts_with = "name")]
    provider_file: Option<PathBuf>,
    /// For paypal: your webhook's id
    #[arg(long, value_name = "ID", hide_short_help = true)]
    webhook_id: Option<String>,
    /// For sns: your topic
    #[arg(long, value_name = "ARN", hide_short_help = true)]
    topic_arn: Option<String>,
    /// For google-pubsub: your subscription's audience
    #[arg(long, hide_short_help = true)]
    audience: Option<String>,
    /// For google-pubsub: your subscription's service account
    #[arg(long, value_name = "EMAIL", hide_short_help = true)]
    service_account: Option<String>,
}

impl ProviderOption {
    pub(crate) fn load(&self) -> Result<SelectedProvider> {
        let Some(path) = &self.provider_file else {
            let mut settings = Settings::default();
            settings.webhook_id.clone_from(&self.webhook_id);
            settings.topic_arn.clone_from(&self.topic_arn);
            settings.audience.clone_from(&self.audience);
            settings.service_account.clone_from(&self.service_account);
            settings.verify_token =
                env::var_os(VERIFY_TOKEN).map(|_| Secret::from_env(VERIFY_TOKEN));
            return SelectedProvider::built_in(&self.name, settings);
        };
        let example = from_file(path)?;
        Ok(SelectedProvider { description: example.describe(), example, settings: None })
    }
}

fn from_file(path: &Path) -> Result<Provider> {
    let provider = input::text(path).and_then(|text| from_toml(&text));
    provider.with_context(|| format!("cannot use {}", path.display()))
}

fn from_toml(text: &str) -> Result<Provider> {
    toml::from_str(text).map_err(|error| match error.span().filter(|span| *span != (0..0)) {
        Some(span) => {
            let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
            anyhow!("line {line}: {}", error.message())
        }
        None => anyhow!("{}", error.message()),
    })
}

/// The provider that the user selected. It is not built yet, because its public URL may not be
/// known.
#[derive(Clone)]
pub(crate) struct SelectedProvider {
    pub(crate) description: Description,
    /// The provider built with placeholder settings, which is enough to generate a secret.
    pub(crate) example: Provider,
    /// `None` for a provider from a file, which holds its own settings.
    settings: Option<Settings>,
}

impl SelectedProvider {
    fn built_in(name: &str, settings: Settings) -> Result<Self> {
        let example = Provider::from_name(name, &Settings::example())?;
        Ok(Self { description: example.describe(), example, settings: Some(settings) })
    }

    /// Every built-in provider, with the settings that were given for this one.
    pub(crate) fn alternatives(&self) -> impl Iterator<Item = Self> {
        let settings = self.settings.clone().unwrap_or_default();
        Provider::built_in_names()
            .filter_map(move |name| Self::built_in(name, settings.clone()).ok())
    }

    /// Its name, if it is built in.
    pub(crate) fn built_in_name(&self) -> Option<&str> {
        self.settings.as_ref().map(|_| &*self.description.name)
    }

    /// Builds the provider, with `url` as its public URL.
    pub(crate) fn build(&self, url: Option<&str>) -> Result<Provider> {
        let Some(mut settings) = self.settings.clone() else { return Ok(self.example.clone()) };
        settings.public_url = url.map(str::to_owned);
        Provider::from_name(&self.description.name, &settings).map_err(|error| match error {
            ConfigError::MissingSetting { setting: "public_url", .. } => {
                anyhow!("{self} signs the URL that it calls; give --url")
            }
            ConfigError::MissingSetting { setting, .. } => {
                anyhow!("{self} needs --{}", setting.replace('_', "-"))
            }
            error => error.into(),
        })
    }

    /// The path of the timestamp, if the provider puts it in the body and `body` lacks it.
    pub(crate) fn missing_time(&self, body: &[u8]) -> Option<&str> {
        let path = self.description.timestamp.as_ref()?.body_path()?;
        let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        json.pointer(&pointer(path)).is_none_or(|time| time.is_null()).then_some(path)
    }
}

impl fmt::Display for SelectedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description.name)
    }
}

/// A dotted path as a JSON pointer.
pub(crate) fn pointer(path: &str) -> String {
    format!("/{}", path.replace('~', "~0").replace('/', "~1").replace('.', "/"))
}

#[derive(Args)]
pub(crate) struct List {
    /// Check and show only the provider in this TOML file
    #[arg(long, value_name = "FILE")]
    provider_file: Option<PathBuf>,
}

impl List {
    pub(crate) fn run(self, json: bool) -> Result<()> {
        let providers = match &self.provider_file {
            Some(path) => vec![from_file(path)?],
            None => Provider::built_in_names()
                .map(|name| Provider::from_name(name, &Settings::example()))
                .collect::<Result<_, _>>()?,
        };
        let all: Vec<_> = providers.iter().map(Provider::describe).collect();
        if json {
            return output::print(&output::to_json(&serde_json::to_value(all)?));
        }
        let heading =
            ["NAME", "PROTECTS", "ID", "BATCH", "DEADLINE", "SIGNATURE"].map(str::to_owned);
        output::print(&output::table([heading].into_iter().chain(all.iter().map(row)))?)
    }
}

fn row(description: &Description) -> [String; 6] {
    let id = match (description.id.is_empty(), description.signs_id) {
        (true, _) => "none",
        (false, true) => "signed",
        (false, false) => "unsigned",
    };
    [
        description.name.clone(),
        description.coverage.protects.to_string(),
        id.to_owned(),
        if description.batch.is_some() { "yes" } else { "-" }.to_owned(),
        format!("{} s", description.deadline_secs),
        description.signature.clone().into(),
    ]
}
