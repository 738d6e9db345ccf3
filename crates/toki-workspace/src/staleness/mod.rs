//! Keeps the inputs of every built unit, and invalidates the units whose inputs changed.

mod assembly;
mod conflict;
mod inputs;
mod invalidation;
mod last_run;
mod relocation;
mod rule;

pub(crate) use self::{
    conflict::would_rebuild, inputs::BuildInputs, invalidation::Invalidation, last_run::LastRun,
    rule::SourceChanges,
};
