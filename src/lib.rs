//! The `toki` program: its command line, its home folder and its output. This crate is internal;
//! other programs should use `toki-client`.

mod cli;
mod commands;
mod config;
mod connection;
mod console;
mod daemon;
mod executable;
mod experiments;
mod failing;
mod failures;
mod home;
mod output;
mod parent_watch;
mod plan_inputs;
mod platform_runs;
mod project;
#[cfg(test)]
mod reference;
mod run_files;
mod shim;
mod signals;
mod ssh;
mod variables;

use std::{env, process::ExitCode};

use toki_model::status;

use self::{cli::Cli, console::Console};

/// Runs the program, as `toki`, as the `cargo` shim, or as one of a worker's helper processes.
pub fn main() -> ExitCode {
    // The same executable supervises commands, observes their builds and gathers their evidence.
    if let Some(code) = toki_evidence::intercept().or_else(toki_workspace::intercept) {
        return code;
    }
    if env::args_os().nth(1).is_some_and(|first| first == toki_contain::SUPERVISE) {
        return toki_contain::supervise();
    }

    let cli = (!shim::is_called()).then(Cli::read);
    let console =
        cli.as_ref().map_or(Console::default(), |cli| Console { json: cli.json, quiet: cli.quiet });
    let result = cli.map_or_else(shim::run, |cli| commands::execute(cli, console));
    let status = result.unwrap_or_else(|problem| {
        console.error(&problem);
        console::error_status(&problem.code)
    });
    let status = console::lost_output().map_or(status, |problem| {
        Console { json: false, ..console }.error(problem);
        status::UNABLE
    });
    // A status from a Windows worker may be too wide, and must not wrap around to success.
    ExitCode::from(u8::try_from(status).unwrap_or(u8::MAX))
}
