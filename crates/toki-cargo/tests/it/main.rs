//! Checks what this crate reads against what Cargo itself reports.

mod config;
mod confinement;
mod fixture;
mod invocation;
mod manifests;
mod outside;
