//! Warm workspaces, in which a command gives what it would in a new folder. This crate does not
//! know the network.
//!
//! [`Workspaces::prepare`] learns from the workspace itself what the last command did there, and
//! [`Workspace::finish`] only reports. So a run that was killed, or whose worker was, needs no
//! recovery of its own.
//!
//! This crate is internal to Toki and makes no stability promise.

mod activity;
mod aftermath;
mod artifacts;
mod churn;
mod clock;
mod destination;
mod disk;
mod invalidation;
mod key;
mod listing;
mod os;
mod output;
mod packages;
mod placing;
mod pool;
mod preparation;
mod products;
mod reads;
mod record;
mod reruns;
#[cfg(target_os = "linux")]
mod sentry;
mod shelf;
mod slot;
mod stored;
mod survey;
mod vigil;
mod workspace;

pub use self::{
    aftermath::Aftermath,
    artifacts::Found,
    pool::Workspaces,
    workspace::{Plan, Workspace},
};
