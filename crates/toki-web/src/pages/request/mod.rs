//! The page of one request, with a module for each tab.

pub(super) mod actions;
pub(super) mod artifacts;
pub(super) mod attempts;
mod extractor;
mod failures;
mod heading;
mod layout;
pub(super) mod output;
pub(super) mod receipt;
pub(super) mod results;
mod triage;
