//! Collects what a run sends back: its artefacts, and the source files that it changed.

mod artifacts;
mod changes;
mod last_attempt;

pub(crate) use self::{artifacts::ArtifactSearch, last_attempt::LastAttempt};
pub use self::{artifacts::FoundArtifacts, changes::RunChanges};
