//! Runs the real binary against loopback sockets and SQLite files.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod bad_input;
mod captures;
mod check;
mod dashboard;
mod inbox;
mod listen;
mod providers;
mod recover;
mod secrets;
mod send;
mod sign;
mod support;
mod verify;
