//! The rustdoc under `cargo test`: runs doctests with a log, and without Toki's runner.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::Path,
    process::{Command, ExitStatus},
};

use super::{
    Begun, Context, Driver, Hook, Kind,
    binary::{run_observed, run_unobserved, silenced, unlisted},
    log_pipe::LogPipe,
    status,
};
use crate::{
    libtest::{Arguments, listed_name},
    records::Gap,
};

struct Doctests<'a> {
    context: &'a Context<'a>,
    /// The arguments that plain Cargo would have given.
    args: Vec<OsString>,
}

pub(super) fn run(context: &Context<'_>, args: &[OsString]) -> io::Result<ExitStatus> {
    let doctests = Doctests::new(context, args);
    // Build scripts are told of this rustdoc too, and only they have all of these variables.
    let in_build_script = ["NUM_JOBS", "CARGO_CFG_TARGET_OS", "CARGO_ENCODED_RUSTFLAGS"]
        .iter()
        .all(|name| env::var_os(name).is_some());
    if in_build_script || !args.iter().any(|arg| arg == "--test") {
        let mut command = context.command(&context.settings.rustdoc);
        command.args(args);
        return status(command);
    }
    match doctests.prepare() {
        Ok((begun, pipe)) => {
            let command = doctests.logging_to(&pipe);
            run_observed(context, begun, Some(pipe), command)
        }
        Err(gap) => run_unobserved(context, gap, doctests.command()),
    }
}

impl<'a> Doctests<'a> {
    fn new(context: &'a Context<'a>, given: &[OsString]) -> Self {
        let mut args = Vec::<OsString>::new();
        for arg in given {
            let option =
                args.last().and_then(|option| option.to_str()).unwrap_or_default().to_owned();
            let hook = Path::new(arg).file_stem().and_then(OsStr::to_str).and_then(Hook::named);
            match (hook, context.settings.driver) {
                // With any runner, rustdoc runs the doctests of edition 2024 in one process.
                (Some(Hook::Runner(index)), _) if option.ends_with("runtool") => {
                    args.pop();
                    for (place, word) in
                        context.settings.runners.get(index).into_iter().flatten().enumerate()
                    {
                        let suffix = if place == 0 { "" } else { "-arg" };
                        args.extend([format!("{option}{suffix}").into(), word.into()]);
                    }
                }
                (_, Driver::Cargo { messages }) if option == "--error-format" => {
                    args.push(messages.error_format().into())
                }
                _ => args.push(arg.clone()),
            }
        }
        Self { context, args }
    }

    fn prepare(&self) -> Result<(Begun, LogPipe), Gap> {
        let package = env::var("CARGO_PKG_NAME").unwrap_or_default();
        let suite =
            format!("{package}::doc/{}", self.values("--crate-name").next().unwrap_or_default());
        let arguments =
            Arguments::parse(self.values("--test-args").flat_map(str::split_whitespace));
        if arguments.has_logfile || arguments.runs_nothing {
            return Err(format!("the flags for rustdoc leave {suite} without results"));
        }
        // Listing compiles the doctests a second time. It is needless when each has a process of its
        // own, since none can then end the harness.
        let runner = self.values("--test-runtool").chain(self.values("--runtool")).next();
        let listed =
            runner.map(|_| self.list()?.ok_or_else(|| unlisted(&suite, runner))).transpose()?;
        let kind = Kind::Libtest { listed, schedule: arguments.schedule() };
        Ok((Begun { suite, executable: None, kind }, LogPipe::open(self.context)?))
    }

    fn list(&self) -> Result<Option<Vec<String>>, Gap> {
        let (pipe, mut names) = (LogPipe::open(self.context)?, Vec::new());
        let mut command = silenced(self.logging_to(&pipe));
        command.args(["--test-args", "--list"]);
        let status =
            pipe.run(command, |line| names.push(listed_name(&line.text).map(str::to_owned)));
        Ok(status.ok().filter(ExitStatus::success).and_then(|_| names.into_iter().collect()))
    }

    fn values(&self, option: &'a str) -> impl Iterator<Item = &str> {
        self.args
            .windows(2)
            .filter(move |pair| pair[0] == option)
            .filter_map(|pair| pair[1].to_str())
    }

    fn command(&self) -> Command {
        let mut command = self.context.test_command(&self.context.settings.rustdoc);
        command.args(&self.args);
        command
    }

    /// With Toki's option first, because the user's may include `--`.
    fn logging_to(&self, pipe: &LogPipe) -> Command {
        let mut command = self.context.test_command(&self.context.settings.rustdoc);
        command.args(["--test-args", "--logfile", "--test-args"]).arg(pipe.path()).args(&self.args);
        command
    }
}
