//! Reads Cargo's output folders: where they are, what was built in them, and what does not belong.

pub(crate) mod incremental;

mod activity;
mod contents;
mod destination;
mod leftovers;
mod preserved;
mod products;

pub(crate) use self::{
    activity::{Activity, Job},
    contents::{BuildOutput, is_cargo_state},
    destination::Destination,
    leftovers::{Leftovers, PROFILE_FOLDERS},
    preserved::{Preserved, may_hold_profiles},
    products::Products,
};
