//! Turns runs of Cargo, nextest and Node into test results. This crate knows neither the network
//! nor the ledger, and never starts the command itself.
//!
//! What a test prints is evidence only where no log can be had. A [`Collector`] adds hooks to the command: for Cargo,
//! links to Toki's own executable (see [`intercept`]), and for Node, a preloaded script. They write a
//! journal, which the collector reads when the command has ended; of nextest it reads nextest's own
//! recording. Meanwhile it takes the hooks' traces out of the command's output.
//!
//! This crate is internal to Toki and makes no stability promise.

mod adapter;
mod cargo;
mod collector;
mod diagnostics;
mod hook;
mod journal;
mod junit;
mod libtest;
mod machine;
pub mod narrowing;
mod node;
mod output;
mod probe;
mod records;
mod run;
mod selection;
mod setup;
mod shard;

pub use self::{
    collector::{Collected, Collector},
    hook::intercept,
    junit::write_junit,
    machine::describe as describe_machine,
    run::{Run, Sink, SuitePlan, suite_globs},
    selection::read_selection,
    shard::ShardPlan,
};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
