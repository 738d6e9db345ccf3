//! Toki as its users meet it: the real executable, with real Cargo, Git and TLS, in sealed homes.

#![cfg(unix)]

mod api;
mod arguments;
mod artifacts;
mod background;
mod cargo_run;
mod changed;
mod changes;
mod ci;
mod concurrency;
mod custom;
mod differences;
mod doctor;
mod failed;
mod failures;
mod faults;
mod fetch;
mod fixed_path;
mod fixture;
mod fleet;
mod history;
mod integration;
mod manners;
mod mcp;
mod operations;
mod options;
mod output;
mod parallel;
mod refusals;
mod running;
mod scheduling;
mod seeds;
mod setup;
mod shards;
mod shim;
mod sources;
mod stopping;
mod toolchains;
mod ui;
mod verdicts;
mod verify;
mod watch;
mod workspaces;
