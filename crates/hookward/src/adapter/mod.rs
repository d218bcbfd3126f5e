//! For writing a framework adapter. An adapter translates, and decides nothing.
//!
//! It calls [`Verified::read`] and then [`Verified::handle`], sends the [`Reply`] if either returns
//! one, and wraps the whole in [`Detach`].

mod detach;
mod extract;
#[cfg(feature = "inbox")]
mod mount;

pub use detach::Detach;
pub use extract::extract;
#[cfg(feature = "inbox")]
pub use mount::mount;

pub use crate::receiver::{Reply, Response, Verified};
