//! Writes a batch of outcomes to the store. A rejected batch is bisected, so that one bad outcome
//! does not block the others.

use foldhash::HashMap;

use super::{outcome::Outcome, source::Source};
use crate::inbox::{
    InboxStore, State,
    driver::{SettleParams, StoreError, step},
};

#[derive(Default)]
pub(super) struct Settled {
    /// Each outcome with its delivery's resulting state, or `None` if the delivery was deleted or
    /// another worker has claimed it.
    pub(super) recorded: Vec<(Outcome, Option<State>)>,
    /// The outcomes to retry later, because their rows are locked or the store failed.
    pub(super) deferred: Vec<Outcome>,
    pub(super) error: Option<StoreError>,
}

pub(super) async fn settle<S: InboxStore>(source: &Source<S>, outcomes: Vec<Outcome>) -> Settled {
    let (mut settled, mut parts) = (Settled::default(), vec![outcomes]);
    while let Some(mut part) = parts.pop() {
        let changes = Vec::from_iter(part.iter().map(|outcome| outcome.change.clone()));
        let params = SettleParams { endpoint: source.endpoint(), changes: &changes };
        match step(source.store().settle(params)).await {
            Ok(states) => {
                let states = HashMap::from_iter(states);
                for outcome in part {
                    match states.get(&outcome.change.number) {
                        Some(State::Running) => settled.deferred.push(outcome),
                        state => settled.recorded.push((outcome, state.copied())),
                    }
                }
            }
            Err(StoreError::Rejected(_)) if part.len() > 1 => {
                parts.push(part.split_off(part.len() / 2));
                parts.push(part);
            }
            Err(StoreError::Rejected(_)) if part.iter_mut().any(escape_error) => parts.push(part),
            Err(error) => {
                if !matches!(error, StoreError::Rejected(_)) {
                    part.extend(parts.drain(..).flatten());
                }
                settled.deferred.extend(part);
                settled.error = Some(error);
            }
        }
    }
    settled
}

/// Escapes the error to ASCII, which every database encoding accepts. Returns whether it changed.
fn escape_error(outcome: &mut Outcome) -> bool {
    let error = outcome.change.error.as_mut().filter(|error| !error.is_ascii());
    error.map(|error| *error = error.escape_default().to_string()).is_some()
}
