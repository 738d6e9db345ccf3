//! A machine's workspaces: which one a command gets, and which one is evicted when room is short.

mod choice;
mod claim;
mod durability;
mod file_digests;
mod index;
mod key;
mod kind;
mod label;
mod origin;
mod shared;
mod workspaces;

pub use self::workspaces::Workspaces;
pub(crate) use self::{
    claim::{Claim, UNFINISHED},
    label::Label,
    origin::Origin,
    shared::Pool,
    workspaces::Granted,
};
