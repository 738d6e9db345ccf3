//! Names, packs and places a source. This crate knows neither the network nor Cargo.
//!
//! A client takes a [`Snapshot`] of a [`Checkout`] and makes a [`Pack`] of it. A worker imports the
//! pack into its [`Store`] and gets a [`Tree`] to write. [`Gin`] is the other provider of trees.

mod bare;
mod checkout;
mod gin;
mod git;
mod history;
mod listing;
mod pack;
mod placement;
mod project;
mod repository;
mod snapshot;
mod store;
mod tree;

pub use self::{
    checkout::Checkout,
    gin::Gin,
    pack::Pack,
    snapshot::{SentFile, Snapshot, SnapshotOptions},
    store::Store,
    tree::{Entry, Kind, TRIPWIRE, Tree},
};
