//! The runner under `cargo test`: lists a binary's tests, then runs them with a log.

use std::{
    fmt::Display,
    fs, io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    time::Instant,
};

use super::{
    Begun, BinaryEntry, Context, Ended, Kind, TestBinary, log_pipe::LogPipe, status,
    target::TestTarget,
};
use crate::{
    libtest::{Arguments, listed_name},
    records::Gap,
};

pub(super) fn run(binary: &TestBinary<'_>) -> io::Result<ExitStatus> {
    let context = binary.context;
    let (begun, pipe) = match prepare(binary) {
        Ok(prepared) => prepared,
        Err(gap) => return run_unobserved(context, gap, binary.command(&[])),
    };
    let command =
        pipe.as_ref().map_or_else(|| binary.command(&[]), |pipe| binary.logging_to(pipe.path()));
    run_observed(context, begun, pipe, command)
}

fn prepare(binary: &TestBinary<'_>) -> Result<(Begun, Option<LogPipe>), Gap> {
    let TestTarget { suite, name, uses_libtest } = TestTarget::of(binary.executable)?;
    let arguments = Arguments::parse(binary.args.iter().map(|arg| arg.to_string_lossy()));
    let (kind, pipe) = if uses_libtest {
        let log = binary.context.own_file("list");
        let listing = binary.command(&["--list".as_ref(), "--logfile".as_ref(), &log]);
        let listed =
            Some(list(listing, &log).ok_or_else(|| unlisted(&suite, binary.runner.first()))?);
        (
            Kind::Libtest { listed, schedule: arguments.schedule() },
            Some(LogPipe::open(binary.context)?),
        )
    } else {
        (Kind::Opaque { name, filtered: arguments.filters_by_name }, None)
    };
    Ok((Begun { suite, executable: Some(binary.executable.to_owned()), kind }, pipe))
}

/// The tests that a command with `--list` names in its log. This also proves that it can write one.
pub(super) fn list(command: Command, log: &Path) -> Option<Vec<String>> {
    let succeeded = status(silenced(command)).is_ok_and(|status| status.success());
    let text = fs::read_to_string(log).ok()?;
    fs::remove_file(log).ok().filter(|()| succeeded)?;
    text.lines().map(|line| listed_name(line).map(str::to_owned)).collect()
}

pub(super) fn silenced(mut command: Command) -> Command {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub(super) fn unlisted(suite: &str, runner: Option<impl Display>) -> Gap {
    let hint = match runner {
        Some(runner) => format!(
            "the runner `{runner}` must pass arguments on, and let tests write the worker's files"
        ),
        None => "it refused its arguments, or could not start".to_owned(),
    };
    format!("{suite} could not list its tests; {hint}")
}

pub(super) fn run_observed(
    context: &Context<'_>,
    begun: Begun,
    pipe: Option<LogPipe>,
    command: Command,
) -> io::Result<ExitStatus> {
    let mut journal = context.journal.writer();
    journal.append(&BinaryEntry::Begun(begun));
    let (started, mut lines) = (Instant::now(), 0);
    let status = match pipe {
        None => status(command)?,
        Some(pipe) => pipe.run(command, |line| {
            journal.append(&BinaryEntry::Line(line));
            lines += 1;
        })?,
    };
    journal.append(&BinaryEntry::Ended(Ended::new(status, started, lines)));
    Ok(status)
}

pub(super) fn run_unobserved(
    context: &Context<'_>,
    gap: Gap,
    command: Command,
) -> io::Result<ExitStatus> {
    context.journal.writer().append(&BinaryEntry::Gap(gap));
    status(command)
}
