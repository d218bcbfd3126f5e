//! Validates a provider at start-up, and rejects settings that are inconsistent or unsafe.

use super::{Field, Provider, SecretFormat, TimeFormat};
use crate::{
    ConfigError,
    scheme::{Coverage, Protection, SignaturePlace},
};

/// serde_json parses nothing deeper.
const MAX_PATH_SEGMENTS: usize = 127;

const CREDENTIAL_HEADERS: [&str; 8] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "x-api-key",
    "x-auth-token",
    "x-gitlab-token",
    "x-telegram-bot-api-secret-token",
    "x-webhook-secret",
];

impl Provider {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let coverage = self.scheme.coverage();
        (self.argument_error.clone().map_or(Ok(()), Err))
            .and_then(|()| self.scheme.check())
            .and_then(|()| self.check_path_depth())
            .and_then(|()| self.check_values())
            .and_then(|()| self.check_coverage(&coverage).map_err(str::to_owned))
            .and_then(|()| self.check_batch(&coverage).map_err(str::to_owned))
            .and_then(|()| self.check_credentials())
            .map_err(|why| ConfigError::Setting(format!("provider {}: {why}", self.name)))
    }

    /// Signing builds JSON along these paths, and unbounded nesting would overflow the stack.
    fn check_path_depth(&self) -> Result<(), String> {
        let signed = self.signed_paths();
        let fields = self.id.iter().chain(&self.event_type).chain(&self.timestamp);
        let mut paths = (fields.filter_map(Field::body_path))
            .chain(signed.iter().chain(&self.batch).map(String::as_str));
        if paths.any(|path| path.split('.').count() > MAX_PATH_SEGMENTS) {
            return Err(format!("a body path can have at most {MAX_PATH_SEGMENTS} segments"));
        }
        Ok(())
    }

    fn check_values(&self) -> Result<(), String> {
        let signature = match &self.signature {
            SignaturePlace::Header(name) | SignaturePlace::Numbered(name) => Field::header(name),
            SignaturePlace::Body(path) => Field::body(path),
        };
        let mut fields = [&self.id, &self.id_scope, &self.event_type].into_iter().flatten();
        let times = self.timestamp.iter().chain(self.event_time.as_ref().map(|(field, _)| field));
        let is_malformed = |field: &&Field| !field.is_well_formed();
        if let Some(field) =
            fields.find(is_malformed).or(times.chain([&signature]).find(is_malformed))
        {
            Err(format!("{field} is not a valid name or path"))
        } else if self.name.trim().is_empty() || self.name.contains(char::is_control) {
            Err("it needs a name, on one line".into())
        } else if self.success_status.is_some_and(|status| !(200..300).contains(&status)) {
            Err("the success status must be from 200 to 299".into())
        } else if self.final_statuses.iter().any(|status| !(300..500).contains(status)) {
            Err("a status that the sender gives up on must be from 300 to 499".into())
        } else if self.secret_format.as_ref().is_some_and(SecretFormat::has_empty_length_range) {
            Err("the secret format's minimum length is above its maximum".into())
        } else if self.id.is_empty() && !self.id_scope.is_empty() {
            Err("the id has a scope, but there is no id".into())
        } else {
            Ok(())
        }
    }

    fn check_coverage(&self, coverage: &Coverage) -> Result<(), &'static str> {
        let time_in_header = self.timestamp.as_ref().and_then(Field::header_name).is_some();
        let time_is_signed =
            self.timestamp.as_ref().is_none_or(|field| self.signs(coverage, field));
        let checks_time = self.timestamp.is_some() && self.time_format != TimeFormat::Unchecked;
        if coverage.id_header && self.id.first().and_then(Field::header_name).is_none() {
            Err("{id} is signed, but the provider's id is not set to a header")
        } else if coverage.timestamp_header && !time_in_header {
            Err("{timestamp} is signed, but the provider's timestamp is not set to a header")
        } else if !time_is_signed {
            Err("the timestamp is not signed, so checking it would not prevent replays")
        } else if self.tolerance.is_some() && !checks_time {
            Err("a tolerance is set, but there is no timestamp to check it against")
        } else if self.signature.body_path().is_some()
            && !matches!(coverage.protects, Protection::Fields(_))
        {
            Err("a signature in the body can sign only {field:path} parts")
        } else {
            Ok(())
        }
    }

    fn check_batch(&self, coverage: &Coverage) -> Result<(), &'static str> {
        let Some(path) = &self.batch else { return Ok(()) };
        let signs_fields = matches!(coverage.protects, Protection::Fields(_));
        let time_in_body = self.timestamp.as_ref().and_then(Field::body_path).is_some();
        if path.matches('*').count() != 1 || !path.split('.').any(|step| step == "*") {
            Err("a batch's path needs one `*` for the array's items, as in `*` or `events.*`")
        } else if !self.id.is_empty() && self.id.iter().all(|field| field.body_path().is_none()) {
            Err("the events of a batch would share an id header, and all but one would be lost")
        } else if signs_fields && (self.signature.body_path().is_none() || time_in_body) {
            Err("a batch with signed fields needs a signature in each event, and no body timestamp")
        } else {
            Ok(())
        }
    }

    /// Headers that are read or kept end up in logs and the inbox, so none may hold a credential.
    fn check_credentials(&self) -> Result<(), String> {
        let families = self.header_families();
        let is_signature =
            |name: &str| families.iter().any(|names| names.signature.is_header(name));
        // Another entry of a signature header, such as Stripe's `t=`, is harmless. In a token
        // header, any part is part of the secret.
        let is_token = self.scheme.coverage().protects == Protection::SenderOnly;
        let found = families.iter().find_map(|names| {
            let fields = [&names.id, &names.id_scope, &names.event_type].into_iter().flatten();
            let read = (fields.chain(&names.timestamp))
                .filter_map(|field| Some((field.header_name()?, field.is_whole_header())));
            let kept = names.kept.iter().map(|(_, sent_as)| (&**sent_as, true));
            read.chain(kept).find(|&(name, is_whole)| {
                CREDENTIAL_HEADERS.contains(&name) || ((is_whole || is_token) && is_signature(name))
            })
        });
        match found {
            Some((name, _)) => Err(format!("{name} holds credentials, which are never kept")),
            None => Ok(()),
        }
    }

    /// Whether the signature covers `field`.
    pub(super) fn signs(&self, coverage: &Coverage, field: &Field) -> bool {
        match (field.body_path(), &coverage.protects) {
            (Some(_), Protection::Body) => true,
            (Some(path), Protection::Fields(paths)) => paths.iter().any(|signed| signed == path),
            (Some(_), _) => false,
            (None, _) => {
                (coverage.id_header && self.id.first() == Some(field))
                    || (coverage.timestamp_header && self.timestamp.as_ref() == Some(field))
                    || coverage.headers.iter().any(|name| field.header_name() == Some(name))
            }
        }
    }
}
