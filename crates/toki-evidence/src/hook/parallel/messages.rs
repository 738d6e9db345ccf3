//! The errors that Cargo prints when a suite fails, which under `--parallel` it never learns of.

use std::{io, process::ExitStatus};

use anstream::{AutoStream, ColorChoice};

use crate::hook::{CARGO_FAILURE, suite::Suite};

/// Returns the error that follows the output of a suite that ended so.
pub(super) fn failed_suite(suite: &Suite, ended: &io::Result<ExitStatus>) -> String {
    let noun = if suite.executable().is_some() { "test" } else { "doctest" };
    let message = error(&format!("{noun} failed, to rerun pass `{}`", suite.cargo_options));
    let program = suite.executable().unwrap_or(&suite.program).display();
    let cause = match ended {
        Ok(status) if status.code() == Some(CARGO_FAILURE.into()) => return message,
        Ok(status) => format!("process didn't exit successfully: `{program}` ({status})"),
        Err(error) => error.to_string(),
    };
    format!("{message}\nCaused by:\n  {cause}\n")
}

/// Returns the error that ends a run with `--no-fail-fast` in which these suites failed.
pub(super) fn failed_targets<'a>(suites: impl ExactSizeIterator<Item = &'a Suite>) -> String {
    let count = match suites.len() {
        1 => "1 target".to_owned(),
        count => format!("{count} targets"),
    };
    let lines = Vec::from_iter(suites.map(|suite| format!("    `{}`", suite.cargo_options)));
    error(&format!("{count} failed:\n{}", lines.join("\n")))
}

fn error(message: &str) -> String {
    match AutoStream::choice(&io::stderr()) {
        ColorChoice::Never => format!("error: {message}\n"),
        _ => format!("\x1b[1m\x1b[91merror\x1b[0m: {message}\n"),
    }
}
