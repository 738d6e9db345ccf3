//! Workspaces, driven as a worker drives them, with real Git and real Cargo.
#![cfg(unix)]

mod aftermath;
mod branches;
mod budget;
mod differential;
mod everyday;
mod fixture;
mod interruptions;
mod large;
mod leftovers;
mod placing;
mod surroundings;
mod tiers;
