//! Takes snapshots of real repositories, imports them into a store, and checks what a worker gets.

mod build_output;
mod checkout;
mod fetch;
mod filters;
mod fixture;
#[cfg(unix)]
mod gin;
#[cfg(unix)]
mod histories;
mod hostile_trees;
mod identity;
#[cfg(unix)]
mod large_trees;
mod mounts;
mod store;
mod transfer;
mod unusual_repositories;
mod working_tree;
