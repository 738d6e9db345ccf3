//! The collector's side of `cargo test` and `cargo nextest run`.
//!
//! `cargo test` gets a runner and a rustdoc through `--config`. Cargo fingerprints neither, so a
//! fresh build stays fresh. nextest gets no runner, and is asked to record its run.

mod arguments;
mod harness;
mod hooks;
pub(crate) mod nextest;
mod runners;
mod stderr_filter;
pub(crate) mod test;
mod toolchain;

pub(crate) use self::arguments::{TARGET_OPTIONS, runs_nothing, without_fail_fast};
