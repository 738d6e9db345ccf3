//! Finds, provisions and measures a worker's tools, and notices when they change.
//!
//! A client finds what a command needs with [`required_toolchain`]. A worker advertises
//! [`Tools::offers`], and calls [`Tools::measure`] before a command and [`MeasuredToolchain::recheck`] after
//! it. Everything here blocks, and only [`provision`] installs anything.
//!
//! To *measure* a toolchain is to record each tool's version and *digest* (the hash of its files).
//! The result is the toolchain's *fingerprint*, a [`toki_model::Toolchain`], which has one digest
//! for all its tools. *Drift* is a change to a tool after it was measured.
//!
//! This crate is internal to Toki and makes no stability promise.

mod direct_cargo;
mod document;
mod environment;
mod fingerprint;
mod installed;
mod inventory;
mod manifest;
mod pin;
mod probes;
mod provision;
mod record;
mod show;
mod system;
mod tools;
mod watch;

pub use self::{
    direct_cargo::DirectCargo,
    pin::{required_toolchain, required_toolchain_with},
    provision::{Provisioned, provision},
    show::{InstallState, ToolchainReport, ToolchainStatus, show},
    tools::{MeasuredToolchain, Tools},
};
