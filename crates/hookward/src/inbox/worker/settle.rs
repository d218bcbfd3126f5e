//! Records outcomes, many to a commit, so that one that cannot be recorded holds up no other.

use foldhash::HashMap;

use super::{outcome::Outcome, source::Source};
use crate::inbox::{
    InboxStore, State,
    driver::{SettleParams, StoreError, step},
};

#[derive(Default)]
pub(super) struct Settled {
    /// Each with its delivery's state, or `None` if another worker has it now.
    pub(super) recorded: Vec<(Outcome, Option<State>)>,
    /// To be tried again later: their rows are locked, or the store failed.
    pub(super) left: Vec<Outcome>,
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
                        Some(State::Running) => settled.left.push(outcome),
                        state => settled.recorded.push((outcome, state.copied())),
                    }
                }
            }
            Err(StoreError::Refused(_)) if part.len() > 1 => {
                parts.push(part.split_off(part.len() / 2));
                parts.push(part);
            }
            Err(StoreError::Refused(_)) if part.iter_mut().any(escape_error) => parts.push(part),
            Err(error) => {
                if !matches!(error, StoreError::Refused(_)) {
                    part.extend(parts.drain(..).flatten());
                }
                settled.left.extend(part);
                settled.error = Some(error);
            }
        }
    }
    settled
}

/// Rewrites the error in ASCII, which a database of any encoding takes. Returns whether it changed.
fn escape_error(outcome: &mut Outcome) -> bool {
    let error = outcome.change.error.as_mut().filter(|error| !error.is_ascii());
    error.map(|error| *error = error.escape_default().to_string()).is_some()
}
