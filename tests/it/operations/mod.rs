//! Tests what an operator relies on: supervision, certificates, limits, access and the audit trail.

mod access;
mod audit;
mod certificates;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod peer;
mod supervision;
