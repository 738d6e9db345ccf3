//! The worker: it dials a coordinator, and runs one command at a time. It does not know the ledger.
//!
//! ```text
//! Machine ── effects ──▶ Desk ──▶ Connection ─▶ courier (log, changed files, report)
//!    ▲                    │
//!    └────── inputs ──────┴─────▶ run: fetch ▸ prepare ▸ (begin) ▸ execute ▸ collect
//! ```
//!
//! [`Machine`] decides, and owns no socket, process or clock, so a simulation can drive it.

mod connection;
mod courier;
mod desk;
mod environment;
mod journal;
mod machine;
mod run;
mod shim;
mod site;
mod spool;
mod vitals;

pub use self::{
    environment::base_environment,
    journal::{Entry, Journal},
    machine::{Effect, Input, Machine},
    shim::{SHIM_RECORD, without_shims},
    site::{LOOK_INTERVAL, Settings, Worker, cas_folder},
    vitals::Vitals,
};
