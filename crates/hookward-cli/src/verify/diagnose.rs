//! Diagnoses a failed verification, by undoing common mistakes one at a time until the request
//! verifies.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::body::Bytes;
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use hookward::{ConfigError, Delivery, Head, Provider, Secret, SecretError, Verifier, VerifyError};
use sha2::{Digest, Sha256};

use super::{Cause, Verdict, body};
use crate::{input::Header, provider::SelectedProvider, secret};

/// A captured request, and the settings to verify it with.
#[derive(Clone)]
pub(crate) struct Capture<'a> {
    pub(crate) provider: SelectedProvider,
    pub(crate) secret: Secret,
    pub(crate) url: Option<String>,
    pub(crate) headers: &'a [Header],
    pub(crate) body: Bytes,
    pub(crate) now: SystemTime,
}

/// A hypothesis: some mistakes, and the capture with them undone.
type Guess<'a> = (Vec<Cause>, Capture<'a>);

/// The outer error is an invalid setting. The inner one is a failed verification.
type Attempt = Result<Result<Delivery, VerifyError>>;

impl<'a> Capture<'a> {
    pub(crate) fn diagnose(&self, secret_text: &str) -> Result<Verdict> {
        // A missing URL is a usage error. An unusable secret is not reported yet, because it may
        // suit another provider.
        let rules = self.provider.build(self.url.as_deref())?;
        let rejection = secret::rejection(&rules, &self.secret);
        let refusal = match self.verify_with(rules) {
            Ok(Ok(delivery)) => return Ok(Verdict::Valid(delivery)),
            Ok(Err(refusal)) => Ok(refusal),
            Err(error) => Err(error),
        };
        let mut guesses = [(Vec::new(), self.clone())]
            .into_iter()
            .chain(
                body::originals(&self.body)
                    .map(|(causes, body)| (causes, Self { body, ..self.clone() })),
            )
            .chain(self.with_other_keys(secret_text))
            .chain(self.with_other_urls());
        let found = guesses.find(|(_, guess)| guess.signature_matches());
        let found = found.or_else(|| self.with_other_provider());

        // A stale request is refused before its signature is read, and that would hide a mismatch.
        let refusal = match self.verify_at_any_time() {
            Ok(Err(mismatch)) => Ok(mismatch),
            _ => refusal,
        };
        match (found, refusal, rejection) {
            (Some((mut causes, guess)), refusal, _) => {
                causes.extend(guess.clock_mistake());
                let error =
                    refusal.map_or_else(|error| error.to_string(), |error| error.to_string());
                Ok(explained(&error, causes))
            }
            (None, Ok(refusal @ VerifyError::Mismatch), Some(rejection))
                if !is_sample(&rejection) =>
            {
                let cause = Cause::new("wrong-secret", rejection.to_string());
                Ok(explained(&refusal.to_string(), vec![cause]))
            }
            (None, Ok(refusal), _) => {
                let hint = self.hint(&refusal);
                Ok(Verdict::Invalid { error: refusal.to_string(), causes: Vec::new(), hint })
            }
            (None, Err(error), rejection) => Err(rejection.map_or(error, Into::into)),
        }
    }

    fn verify_with(&self, rules: Provider) -> Attempt {
        let (now, secret) = (self.now, self.secret.clone().danger_allow_any_text());
        let verifier = Verifier::new(rules, [secret])?.clock(move || now);
        // A batch is shown by its first event, and an empty one as a whole.
        let events = verifier.verify_events(&Head::new("", None, self.headers), self.body.clone());
        Ok(events.and_then(|events| match events.into_iter().next() {
            Some(first) => Ok(first),
            None => verifier.verify(self.headers, self.body.clone()),
        }))
    }

    fn verify_at_any_time(&self) -> Attempt {
        let rules = self.provider.build(self.url.as_deref())?;
        match self.verify_with(rules.clone())? {
            Err(VerifyError::Stale(_) | VerifyError::Early(_) | VerifyError::Milliseconds) => {
                self.verify_with(rules.tolerance(Duration::MAX))
            }
            verdict => Ok(verdict),
        }
    }

    fn signature_matches(&self) -> bool {
        matches!(self.verify_at_any_time(), Ok(Ok(_)))
    }

    /// What is wrong with the time of a request whose signature matches.
    fn clock_mistake(&self) -> Option<Cause> {
        let rules = self.provider.build(self.url.as_deref()).ok()?;
        let (skew, direction, advice) = match self.verify_with(rules).ok()?.err()? {
            VerifyError::Stale(skew) => {
                (skew, "behind", "a clock is wrong, or the request is old (see verify --at)")
            }
            VerifyError::Early(skew) => (skew, "ahead of", "one of the two clocks is wrong"),
            VerifyError::Milliseconds => {
                let message =
                    "the sender signed a timestamp in milliseconds, and must give seconds";
                return Some(Cause::new("milliseconds", message));
            }
            _ => return None,
        };
        let seconds = skew.as_secs();
        let message =
            format!("clock skew: the signed time is {seconds} s {direction} ours; {advice}");
        Some(Cause::new("clock-skew", message))
    }

    fn with_other_keys(&self, text: &str) -> impl Iterator<Item = Guess<'a>> {
        let (bare, hash) = (text.strip_prefix("whsec_").unwrap_or(text), Sha256::digest(text));
        let keys = [
            ("the secret's text as it is", Some(text.into())),
            ("the secret's text without whsec_", Some(bare.into())),
            ("the secret's text with whsec_ before it", Some(format!("whsec_{bare}").into())),
            ("the secret's text with a newline after it", Some(format!("{text}\n").into())),
            ("the secret decoded from base64", BASE64.decode(bare).ok()),
            ("the secret decoded from hex", const_hex::decode(bare).ok()),
            ("the hex of the secret's SHA-256", Some(const_hex::encode(hash).into())),
            ("the bytes of the secret's SHA-256", Some(hash.to_vec())),
        ];
        keys.into_iter().filter_map(|(how, key)| {
            let message = format!(
                "wrong key derivation: the sender's key is {how}, which is not what {} uses",
                self.provider
            );
            let guess = Self { secret: Secret::from_bytes(key?), ..self.clone() };
            Some((vec![Cause::new("key-derivation", message)], guess))
        })
    }

    /// Variants of the URL that undo what a proxy or a typo commonly changes.
    fn with_other_urls(&self) -> impl Iterator<Item = Guess<'a>> {
        let mut urls = Vec::new();
        if let (true, Some(url)) = (self.provider.description.coverage.url, &self.url)
            && let Some((_, rest)) = url.split_once("://")
            && let Some((host, target)) = rest.split_once('/')
        {
            let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
            let head = Head::new("", None, self.headers);
            let hosts = [Some(host), head.header("x-forwarded-host"), head.header("host")];
            let separator = if query.is_empty() { '?' } else { '&' };
            let hash = const_hex::encode(Sha256::digest(&self.body));
            for host in hosts.into_iter().flatten() {
                for path in
                    [path.trim_end_matches('/'), &format!("{}/", path.trim_end_matches('/'))]
                {
                    for query in [query, "", &format!("{query}{separator}bodySHA256={hash}")] {
                        urls.extend(
                            ["https", "http"]
                                .map(|scheme| format!("{scheme}://{host}/{path}{query}")),
                        );
                    }
                }
            }
        }
        urls.into_iter().map(|url| {
            let cause = Cause::new("url", format!("{} signed another URL: {url}", self.provider));
            (vec![cause], Self { url: Some(url), ..self.clone() })
        })
    }

    fn with_other_provider(&self) -> Option<Guess<'a>> {
        let as_provider = |provider| Self { provider, ..self.clone() };
        let fitting = self
            .provider
            .alternatives()
            .filter(|provider| as_provider(provider.clone()).signature_matches())
            .collect::<Vec<_>>();
        let message = format!(
            "another provider's headers: it verifies with --provider {}",
            join_with_or(&fitting)
        );
        Some((vec![Cause::new("other-provider", message)], as_provider(fitting.first()?.clone())))
    }

    /// A hint for when no guess verifies.
    fn hint(&self, refusal: &VerifyError) -> Option<String> {
        let head = Head::new("", None, self.headers);
        let has_header = |sender: &SelectedProvider| {
            let name = sender.description.signature.header_name();
            name.is_some_and(|name| name != "authorization" && head.header(name).is_some())
        };
        let senders: Vec<_> = self.provider.alternatives().filter(has_header).collect();
        let has_own =
            senders.iter().any(|sender| sender.description.name == self.provider.description.name);
        match refusal {
            VerifyError::Mismatch => Some(
                "no common mistake explains it, so the secret is wrong or the content was changed"
                    .into(),
            ),
            VerifyError::Missing(_) if !senders.is_empty() && !has_own => {
                Some(format!("it has the signature header of {}", join_with_or(&senders)))
            }
            _ => None,
        }
    }
}

/// Drops the generic advice after the `;` in `error`, because `causes` are more specific.
fn explained(error: &str, causes: Vec<Cause>) -> Verdict {
    let error = error.split(';').next().unwrap_or_default().to_owned();
    Verdict::Invalid { error, causes, hint: None }
}

/// Vendors' examples are signed with placeholder secrets, so a placeholder does not explain a
/// mismatch.
fn is_sample(rejection: &ConfigError) -> bool {
    matches!(rejection, ConfigError::Secret { cause: SecretError::Placeholder, .. })
}

fn join_with_or(providers: &[SelectedProvider]) -> String {
    providers.iter().map(SelectedProvider::to_string).collect::<Vec<_>>().join(" or ")
}
