use std::{fmt, str::FromStr};

use crate::BoxError;

/// The state of a stored delivery. `Display` and `FromStr` use its lower-case name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Waiting for its first or next attempt.
    Pending,
    /// Claimed by a worker.
    Running,
    /// Handled, and kept to recognise repeats.
    Done,
    /// Failed permanently, or out of attempts. It is kept until an operator retries or deletes it.
    Dead,
}

impl State {
    /// Its lower-case name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = BoxError;

    fn from_str(name: &str) -> Result<Self, BoxError> {
        let states = [Self::Pending, Self::Running, Self::Done, Self::Dead];
        let state = states.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name));
        state.ok_or_else(|| "the states are pending, running, done and dead".into())
    }
}
