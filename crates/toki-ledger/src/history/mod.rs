//! Test history: every result of every run, and what follows from them.
//!
//! SQLite has one writer, which leases need too, so no write here is long. A run is staged unseen
//! in many short transactions, and one more publishes it. Each step can be repeated.

mod backlog;
mod flags;
mod intake;
mod names;
mod overview;
mod packing;
mod pages;
mod projects;
mod retention;
mod runs;

pub(crate) use self::backlog::enqueue;
pub use self::intake::Intake;

/// How many of a test's latest runs an answer shows.
const RECENT: usize = 20;

/// Up to so many tests are looked up one by one, and more by reading all.
const FEW: usize = 16;
