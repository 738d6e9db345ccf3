//! What an operator relies on: supervision, certificates, limits, access and the audit trail.

mod access;
mod audit;
mod certificates;
mod limits;
mod peer;
mod supervision;
