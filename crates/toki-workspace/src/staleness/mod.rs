//! Keeps the inputs of every built unit, and invalidates the units whose inputs changed.

mod assembly;
mod inputs;
mod invalidation;
mod last_run;
mod rule;

pub(crate) use self::{
    inputs::BuildInputs, invalidation::Invalidation, last_run::LastRun, rule::SourceChanges,
};
