//! Runs real test commands under a collector.

mod diagnostics;
mod differential;
mod doctests;
mod fixture;
mod nextest;
mod node;
mod own_harness;
mod plain_suites;
#[cfg(unix)]
mod runners;
mod transparency;
mod verdicts;
