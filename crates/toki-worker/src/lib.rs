//! The worker: it dials a coordinator, and runs one command at a time. It does not know the ledger.
//!
//! ```text
//! Machine ── effects ──▶ Desk ──▶ Connection ─▶ courier (log, changed files, report)
//!    ▲                    │
//!    └────── inputs ──────┴─────▶ run: fetch ▸ prepare ▸ (begin) ▸ execute ▸ collect
//! ```
//!
//! [`StateMachine`] decides, and owns no socket, process or clock, so a simulation can drive it.

mod connection;
mod environment;
mod journal;
mod machine;
mod run;
mod shim;
mod slot;
mod spool;
mod stats;
mod uploader;
mod worker;

pub use self::{
    environment::base_environment,
    journal::{Entry, Journal},
    machine::{Effect, Input, StateMachine},
    shim::{SHIM_RECORD, without_shims},
    stats::WorkerStats,
    worker::{LOOK_INTERVAL, Settings, Worker, cas_folder},
};
