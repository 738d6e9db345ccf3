//! A machine's workspaces: which one a command gets, and which one is evicted when room is short.

mod claim;
mod index;
mod key;
mod shared;
mod switches;
mod workspaces;

pub(crate) use self::claim::{Claim, UNFINISHED};
pub use self::workspaces::Workspaces;
