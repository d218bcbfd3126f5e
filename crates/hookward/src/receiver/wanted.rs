use crate::{Delivery, Provider};

/// The event types that a receiver takes. `None` is all of them.
#[derive(Default)]
pub(super) struct WantedTypes(Option<Vec<String>>);

impl WantedTypes {
    pub(super) fn add(&mut self, patterns: impl IntoIterator<Item = impl AsRef<str>>) {
        let patterns = patterns.into_iter().map(|pattern| pattern.as_ref().trim().to_owned());
        self.0.get_or_insert_default().extend(patterns);
    }

    /// Refuses patterns that can never match, which would silently discard the wanted events.
    pub(super) fn check(&self, provider: &Provider) -> Result<(), String> {
        let Some(patterns) = &self.0 else { return Ok(()) };
        let is_malformed = |pattern: &&String| {
            pattern.is_empty() || pattern.strip_suffix('*').unwrap_or(pattern).contains(['*', ','])
        };
        if provider.event_type.is_empty() && provider.type_rule.is_none() {
            Err(format!("`only` needs event types, and the provider {} has none", provider.name))
        } else if patterns.is_empty() {
            Err("`only` was given no event type, so every event would be discarded".into())
        } else if let Some(pattern) = patterns.iter().find(is_malformed) {
            Err(format!(
                "`only` was given {pattern:?}; give each type by itself, with `*` at most at its end"
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn includes(&self, delivery: &Delivery) -> bool {
        let Some(patterns) = &self.0 else { return true };
        let Some(name) = delivery.event_type().filter(|name| !name.is_empty()) else { return true };
        patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => {
                name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
            }
            None => name.eq_ignore_ascii_case(pattern),
        })
    }
}
