//! Collects what a run sends back: its artefacts, and the source files that it changed.

mod artifacts;
mod changes;

pub(crate) use self::artifacts::ArtifactSearch;
pub use self::{artifacts::FoundArtifacts, changes::RunChanges};
