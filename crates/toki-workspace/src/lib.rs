//! Warm workspaces, in which a command gives the same result as in a new folder.
//!
//! One rule decides what is rebuilt: **a unit of Cargo's work is stale if a path that it used has
//! changed.** A unit whose paths could not be observed counts as having used all of the source.
//!
//! | Folder | Its job |
//! |---|---|
//! | `pool` | Chooses a workspace for a command, or one to clone, and evicts workspaces |
//! | `cloning` | Copies the valid output of one workspace to a new one |
//! | `source` | Makes a workspace's files the source's, and lists what changed |
//! | `hooks` | Stands between Cargo and each unit, and writes a trace of the paths that it used |
//! | `staleness` | Keeps each unit's inputs, and applies the rule |
//! | `output` | Reads Cargo's output folders |
//! | `results` | Collects the artefacts and changed files of a run |
//! | `files` | File system primitives |
//!
//! [`Workspaces::prepare`] learns from the workspace itself what the last command did there, and
//! [`Workspace::finish`] only reports. So a run that was killed, or whose worker was, needs no
//! recovery of its own.
//!
//! This crate does not know the network. It is internal to Toki and makes no stability promise.

mod cloning;
mod files;
mod fixed_path;
mod hooks;
mod output;
mod plan;
mod pool;
mod preparation;
mod record;
mod results;
mod review;
mod seed;
mod source;
mod staleness;
mod start;
mod workspace;

pub use self::{
    hooks::{BuildHooks, intercept},
    plan::{Plan, SeedLabel, SeedSource},
    pool::Workspaces,
    results::{FileVersion, FoundArtifacts, RunChanges},
    seed::{BuildTime, Seed, SeedMaker},
    workspace::Workspace,
};
