//! Test history: stores every result of every run, and answers queries about them.
//!
//! SQLite has one writer, which leases need too, so no write here is long. A run is staged in many
//! short transactions, hidden from queries, and one more makes it visible. Each step can be repeated.

mod cross_check;
mod dismissals;
mod failure_history;
mod flags;
mod import;
mod indexing;
mod limits;
mod names;
mod overview;
mod packing;
mod pages;
mod projects;
mod removed;
mod retention;
mod runs;
mod timeline;
pub(crate) mod timings;

pub use self::import::RunImport;
pub(crate) use self::{
    import::lock as lock_project, indexing::enqueue, names::is_known, runs::RunCursor,
};
