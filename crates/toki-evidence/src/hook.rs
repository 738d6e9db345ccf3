//! What Toki's executable does when it is started as a runner, as rustdoc, or around nextest.
//!
//! Whatever goes wrong with the evidence, a hook runs the real program's tests once, and ends as
//! that program did. Only an option of the user's makes it leave tests out, or run them later.

mod binary;
mod changed;
mod context;
mod entries;
mod executor;
mod history_files;
mod json_file;
mod listing;
mod log_pipe;
mod nextest;
mod owed;
mod parallel;
mod portion;
mod rustdoc;
mod settings;
mod suite;
mod suite_index;
mod tag;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use toki_contain::exit_like;

use self::context::{CARGO_FAILURE, Context, TestBinary, status};
pub(crate) use self::{
    entries::*, history_files::save_history, nextest::*, settings::*, suite_index::*, tag::Tag,
};
use crate::journal::Journal;

/// Does a hook's job if this process was started as one. Call it first in `main`, and exit with
/// the code if there is one.
pub fn intercept() -> Option<ExitCode> {
    let mut args = env::args_os();
    let program = PathBuf::from(args.next()?);
    let of_nextest = NextestHooks::intercept(&program).map(|ended| ended.map(exit_like));
    let ended = of_nextest.or_else(|| {
        let hook = Hook::named(program.file_stem()?.to_str()?)?;
        Some(run(hook, program.parent()?, &Vec::from_iter(args)))
    })?;
    Some(ended.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(CARGO_FAILURE)
    }))
}

fn run(hook: Hook, folder: &Path, args: &[OsString]) -> io::Result<ExitCode> {
    let load = || {
        let settings = Settings::load(folder)?;
        let context = Context { settings, journal: Journal::in_folder(folder), folder };
        // Cargo needs the jobserver, and so does a build script that starts a hook.
        if hook != Hook::Parallel && !context.is_in_build_script() {
            toki_contain::withhold_jobserver();
        }
        io::Result::Ok(context)
    };
    match hook {
        Hook::Runner(index) => {
            let context = &load()?;
            let (Some(runner), Some((executable, args))) =
                (context.settings.runners.get(index), args.split_first())
            else {
                return Err(io::Error::other("only Cargo may start Toki's runner"));
            };
            let executable = Path::new(executable);
            binary::run(&TestBinary { context, runner, executable, args }).map(exit_like)
        }
        Hook::Rustdoc => rustdoc::run(&load()?, args).map(exit_like),
        Hook::Parallel => parallel::run(&load()?, args),
        Hook::Queued => parallel::run_queued(load()?, args).map(exit_like),
        Hook::Responder => {
            toki_contain::respond();
            Ok(ExitCode::SUCCESS)
        }
    }
}
