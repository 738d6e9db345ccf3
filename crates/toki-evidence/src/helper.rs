//! What Toki's executable does when Cargo starts it as a runner or as rustdoc.
//!
//! Whatever goes wrong with the evidence, a hook runs the real program once, with its own streams,
//! and ends as that program did.

mod binary;
mod entries;
mod nextest;
mod plan;
mod rustdoc;
mod tap;
mod target;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitCode, ExitStatus},
};

pub(crate) use self::{entries::*, plan::*};
use crate::journal::Journal;

/// Does a hook's job if this process was started as one. Call it first in `main`, and exit with
/// the code if there is one.
pub fn intercept() -> Option<ExitCode> {
    let mut args = env::args_os();
    let program = PathBuf::from(args.next()?);
    let hook = Hook::named(program.file_stem()?.to_str()?)?;
    let args: Vec<_> = args.collect();
    Some(run(hook, program.parent()?, &args).map(toki_contain::exit_like).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        // As Cargo does when it cannot start a test.
        ExitCode::from(101)
    }))
}

fn run(hook: Hook, folder: &Path, args: &[OsString]) -> io::Result<ExitStatus> {
    let context =
        Context { plan: Plan::load(folder)?, journal: Journal::in_folder(folder), folder };
    let Hook::Runner(index) = hook else { return rustdoc::run(&context, args) };
    let (Some(runner), Some((executable, args))) =
        (context.plan.runners.get(index), args.split_first())
    else {
        return Err(io::Error::other("only Cargo may start Toki's runner"));
    };
    let binary = TestBinary { context: &context, runner, executable: Path::new(executable), args };
    match context.plan.driver {
        Driver::Cargo { .. } => binary::run(&binary),
        Driver::Nextest => nextest::run(&binary),
    }
}

struct Context<'a> {
    plan: Plan,
    journal: Journal,
    folder: &'a Path,
}

impl Context<'_> {
    /// A program in the environment that plain Cargo would have given it.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, value) in &self.plan.restored {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// Returns a command for a program that runs tests, which gets the tests' variables too.
    fn test_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.command(program);
        command.envs(self.plan.test_variables.iter());
        command
    }

    /// A path in the hooks' folder that no other running hook uses.
    fn own_file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", std::process::id()))
    }
}

/// What a runner is asked to start.
struct TestBinary<'a> {
    context: &'a Context<'a>,
    /// The user's own runner and its arguments, if there is one.
    runner: &'a [String],
    executable: &'a Path,
    args: &'a [OsString],
}

impl TestBinary<'_> {
    /// With Toki's options first, because the user's may include `--`.
    fn command(&self, options: &[&Path]) -> Command {
        let mut words = self.runner.iter().map(Path::new).chain([self.executable]);
        let mut command = self.context.test_command(words.next().unwrap_or(self.executable));
        command.args(words).args(options).args(self.args);
        command
    }

    fn logging_to(&self, log: &Path) -> Command {
        self.command(&["--logfile".as_ref(), log])
    }
}

/// Runs a program to its end, and names it if it cannot start.
fn status(mut command: Command) -> io::Result<ExitStatus> {
    command.status().map_err(|error| cannot_start(&command, &error))
}

fn cannot_start(command: &Command, error: &io::Error) -> io::Error {
    let program = command.get_program().display();
    io::Error::new(error.kind(), format!("could not execute `{program}`: {error}"))
}
