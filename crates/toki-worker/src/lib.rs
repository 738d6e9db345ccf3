//! The worker: it connects to a coordinator and runs commands, one at a time in each of its slots.
//! A *slot* is what the manual calls a worker: `toki worker --count N` has N slots.
//!
//! This crate knows nothing of the ledger. It is internal to Toki and makes no stability promise.
//!
//! ```text
//! StateMachine ── effects ──▶ Slot ──▶ connection, Uploader (log, changed files, report)
//!    ▲                         │
//!    └──────── inputs ─────────┴─────▶ run: fetch ▸ prepare ▸ (begin) ▸ execute ▸ collect
//! ```
//!
//! [`StateMachine`] makes the decisions. It owns no socket, process or clock, so a simulation can
//! drive it.

mod connection;
mod environment;
mod health;
mod job_pool;
mod journal;
mod overlap;
mod run;
mod seeds;
mod shared;
mod shim;
mod slot;
mod spool;
mod state_folder;
mod state_machine;
mod stats;
mod uploader;
mod worker;
mod workspace_calls;

pub use self::{
    environment::base_environment,
    journal::{Journal, JournalEntry},
    shared::{PROFILE_REFRESH_INTERVAL, Settings},
    shim::{SHIM_MARKER_FILE, without_shims},
    state_folder::{cas_folder, credential_file},
    state_machine::{Effect, Input, StateMachine},
    stats::WorkerStats,
    worker::Worker,
};
