//! Identifies a request's source, packs it for transfer, and writes it into a workspace. This crate
//! knows neither the network nor Cargo. It is internal to Toki and makes no stability promise.
//!
//! A client takes a [`Snapshot`] of a [`Checkout`] and makes a [`Pack`] of it. A worker imports the
//! pack into its [`Store`], and gets a [`Tree`] to write to disk. Trees also come from [`Gin`],
//! which is a version control system other than Git.
//!
//! A Git source has up to three kinds of tree: the repository's own; *mounts*, which are its
//! submodules and the folders outside it that the build needs; and the *overlay*, which holds the
//! files that are sent byte for byte, such as included ignored files and Git LFS contents.

mod bare;
mod checkout;
mod commits;
mod diff;
mod file_metadata;
mod gin;
mod git;
mod history;
mod jj;
mod listing;
mod object_cache;
mod object_database;
mod pack;
mod placement;
mod project;
mod repository;
mod snapshot;
mod store;
mod tree;

pub use self::{
    checkout::Checkout,
    commits::ListedCommit,
    diff::diff,
    gin::Gin,
    git::join_thread,
    pack::Pack,
    snapshot::{LeftOut, SentFile, Snapshot, SnapshotOptions},
    store::Store,
    tree::{Entry, Kind, Tree},
};
