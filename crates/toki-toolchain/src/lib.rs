//! Finds, provisions and fingerprints a worker's tools, and notices when they change.
//!
//! A client reads what a command needs with [`ask`]. A worker advertises [`Tools::offers`], calls
//! [`Tools::measure`] before a command and [`Measured::recheck`] after it. Everything here blocks,
//! and only [`provision`] installs anything.

mod document;
mod fingerprint;
mod installed;
mod inventory;
mod manifest;
mod pin;
mod probes;
mod provision;
mod record;
mod shortcut;
mod show;
mod system;
mod tools;
mod variables;
mod watch;

pub use self::{
    pin::{ask, ask_with},
    provision::{Provisioned, provision},
    shortcut::Shortcut,
    show::{InstallState, Shown, ShownToolchain, show},
    tools::{Measured, Tools},
};
