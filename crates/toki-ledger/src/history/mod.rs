//! Test history: stores every result of every run, and answers queries about them.
//!
//! SQLite has one writer, which leases need too, so no write here is long. A run is staged in many
//! short transactions, hidden from queries, and one more makes it visible. Each step can be repeated.

mod flags;
mod import;
mod indexing;
mod limits;
mod names;
mod overview;
mod packing;
mod pages;
mod projects;
mod retention;
mod runs;
pub(crate) mod timings;

pub use self::import::RunImport;
pub(crate) use self::{import::lock as lock_project, indexing::enqueue, runs::RunCursor};
