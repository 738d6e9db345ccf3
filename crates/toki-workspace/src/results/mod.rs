//! Collects what a run sends back: its artefacts, and the source files that it changed.

mod absent;
mod artifacts;
mod changes;
mod last_attempt;

pub(crate) use self::{absent::absent_paths, artifacts::ArtifactSearch, last_attempt::LastAttempt};
pub use self::{
    artifacts::{FileVersion, FoundArtifacts},
    changes::RunChanges,
};
