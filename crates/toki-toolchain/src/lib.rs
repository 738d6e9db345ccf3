//! Finds, provisions and fingerprints a worker's tools, and notices when they change.
//!
//! A client finds what a command needs with [`required_toolchain`]. A worker advertises
//! [`Tools::offers`], and calls [`Tools::measure`] before a command and [`Measured::recheck`] after
//! it. To *measure* a toolchain is to hash its files and record their metadata; *drift* is a later
//! change to them. Everything here blocks, and only [`provision`] installs anything.
//!
//! This crate is internal to Toki and makes no stability promise.

mod direct_cargo;
mod document;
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
mod variables;
mod watch;

pub use self::{
    direct_cargo::DirectCargo,
    pin::{required_toolchain, required_toolchain_with},
    provision::{Provisioned, provision},
    show::{InstallState, ToolchainReport, ToolchainStatus, show},
    tools::{Measured, Tools},
};
