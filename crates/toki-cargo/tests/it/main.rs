//! Checks what this crate reads against what Cargo itself reports.

mod config;
mod fixture;
mod manifests;
mod outside;
