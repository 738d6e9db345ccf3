//! What Toki's executable does when it is started as a runner, as rustdoc, or around nextest.
//!
//! Whatever goes wrong with the evidence, a hook runs the real program once, with its own streams,
//! and ends as that program did.

mod binary;
mod context;
mod entries;
mod executor;
mod listing;
mod log_pipe;
mod nextest;
mod rustdoc;
mod settings;
mod suite;
mod suite_index;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{ExitCode, ExitStatus},
};

use self::context::{Context, TestBinary, status};
pub(crate) use self::{entries::*, nextest::*, settings::*, suite_index::*};
use crate::journal::Journal;

/// Does a hook's job if this process was started as one. Call it first in `main`, and exit with
/// the code if there is one.
pub fn intercept() -> Option<ExitCode> {
    let mut args = env::args_os();
    let program = PathBuf::from(args.next()?);
    let ended = NextestHooks::intercept(&program).or_else(|| {
        let hook = Hook::named(program.file_stem()?.to_str()?)?;
        Some(run(hook, program.parent()?, &Vec::from_iter(args)))
    })?;
    Some(ended.map(toki_contain::exit_like).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        // As Cargo does when it cannot start a test.
        ExitCode::from(101)
    }))
}

fn run(hook: Hook, folder: &Path, args: &[OsString]) -> io::Result<ExitStatus> {
    let context =
        Context { settings: Settings::load(folder)?, journal: Journal::in_folder(folder), folder };
    if !context.is_in_build_script() {
        toki_contain::withhold_jobserver();
    }
    let Hook::Runner(index) = hook else { return rustdoc::run(&context, args) };
    let (Some(runner), Some((executable, args))) =
        (context.settings.runners.get(index), args.split_first())
    else {
        return Err(io::Error::other("only Cargo may start Toki's runner"));
    };
    let binary = TestBinary { context: &context, runner, executable: Path::new(executable), args };
    binary::run(&binary)
}
