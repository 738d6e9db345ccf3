//! The runner under nextest, which starts it twice to list each binary and then once for each try.
//!
//! nextest judges a test by its exit status alone. libtest's log shows whether it ran to its end.

use std::{
    env, fs,
    io::{self, IsTerminal, Read, Write},
    path::PathBuf,
    process::{self, Command, ExitStatus, Stdio},
    thread,
    time::Instant,
};

use toki_model::{TestId, TestOutcome};

use super::{
    Settings, TestBinary, TryEntry, cannot_start, micros_since, status, target::TestTarget,
};
use crate::{
    libtest::Log,
    output::{Excerpt, Finder, Lines, Piece, Redactor, plain},
};

pub(super) fn run(binary: &TestBinary<'_>) -> io::Result<ExitStatus> {
    let args: Vec<_> = binary.args.iter().map(|arg| arg.to_string_lossy()).collect();
    let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
    let gap = match (TestTarget::of(binary.executable), &args[..]) {
        (Ok(target), ["--list", rest @ ..]) => {
            return pass_list(binary, target, rest.contains(&"--ignored"));
        }
        (Ok(target), ["--exact", name, ..]) => return run_try(binary, &target, name),
        (Ok(target), _) => {
            format!("nextest started {} in a way that Toki does not know", target.suite)
        }
        (Err(gap), _) => gap,
    };
    binary.context.journal.writer().append(&TryEntry::Gap(gap));
    status(binary.command(&[]))
}

/// The file whose presence says that the user's runner keeps this binary from writing a log.
fn unlogged_marker(binary: &TestBinary<'_>) -> PathBuf {
    binary
        .context
        .folder
        .join(binary.executable.file_name().unwrap_or_default())
        .with_extension("unlogged")
}

fn pass_list(binary: &TestBinary<'_>, target: TestTarget, ignored: bool) -> io::Result<ExitStatus> {
    let mut journal = binary.context.journal.writer();
    if target.uses_libtest && !binary.runner.is_empty() && !ignored {
        let log = binary.context.own_file("list");
        let mut listing = binary.logging_to(&log);
        listing.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if !status(listing).is_ok_and(|it| it.success()) || fs::remove_file(&log).is_err() {
            let (suite, runner) = (&target.suite, &binary.runner[0]);
            journal.append(&TryEntry::Gap(format!(
                "{suite} could not list its tests; the runner `{runner}` must pass arguments on, and let tests write the worker's files"
            )));
            fs::write(unlogged_marker(binary), "")?;
        }
    }
    let mut command = binary.command(&[]);
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| cannot_start(&command, &error))?;
    let names = (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| Some(line.rsplit_once(": ")?.0.to_owned()))
        .collect();
    journal.append(&TryEntry::Listed { suite: target.suite, names, ignored });
    let mut stdout = io::stdout();
    stdout.write_all(&output.stdout)?;
    stdout.flush()?;
    Ok(output.status)
}

fn run_try(binary: &TestBinary<'_>, target: &TestTarget, name: &str) -> io::Result<ExitStatus> {
    let context = binary.context;
    let (test, mut journal) = (TestId::new(&target.suite, name), context.journal.writer());
    let logs = target.uses_libtest && !unlogged_marker(binary).exists();
    let log = context.own_file("log");
    let command = if logs { binary.logging_to(&log) } else { binary.command(&[]) };
    // A killed hook with the same process id may have left one.
    _ = fs::remove_file(&log);

    journal.append(&TryEntry::Begun { test: test.clone(), process: process::id() });
    let for_tests =
        context.settings.test_variables.iter().map(|(name, value)| (name.into(), value.into()));
    let redactor = Redactor::new(&context.settings.root, env::vars_os().chain(for_tests));
    let (started, mut excerpt) = (Instant::now(), Excerpt::default());
    let status = match io::stderr().is_terminal() {
        // The test keeps its terminal, and the collector removes libtest's warning.
        true => status(command)?,
        false => {
            relay_stderr(command, &context.settings, |line| excerpt.push(&plain(line), &redactor))?
        }
    };
    let duration_us = micros_since(started);

    let (text, mut reader) = (fs::read_to_string(&log).unwrap_or_default(), Log::default());
    _ = fs::remove_file(&log);
    let own_name =
        |line| reader.read(line, |line| line.strip_suffix(name).map(|rest| &line[rest.len()..]));
    let reports: Vec<_> = text.lines().filter_map(own_name).collect();
    let outcome = match &reports[..] {
        _ if !status.success() => TestOutcome::Failed,
        _ if !target.uses_libtest => TestOutcome::Passed,
        [only] => only.outcome,
        _ => TestOutcome::Missing,
    };
    let output = (outcome == TestOutcome::Failed).then(|| {
        let note = reports
            .first()
            .map_or_else(|| Some(status.to_string()), |report| report.message.clone());
        note.iter().flat_map(|note| note.lines()).for_each(|line| excerpt.push(line, &redactor));
        excerpt.finish()
    });
    journal.append(&TryEntry::Ended { test, outcome, duration_us, output });
    Ok(status)
}

/// Runs a test, and passes on its stderr without libtest's warning, which nextest would capture.
fn relay_stderr(
    mut command: Command,
    settings: &Settings,
    mut take: impl FnMut(&[u8]) + Send,
) -> io::Result<ExitStatus> {
    // A process that the test leaves behind may keep the pipe open, so its end is marked.
    const END: &[u8] = b"\0toki: the test has ended\0";

    let (mut reader, mut writer) = io::pipe()?;
    command.stderr(writer.try_clone()?);
    let relay = move || {
        let (mut end, mut warning) =
            (Finder::new(END), Finder::new(settings.log_warning.as_deref().unwrap_or_default()));
        let (mut lines, mut buffer, mut ended) = (Lines::default(), [0; 8192], false);
        let mut pass = |bytes: &[u8]| {
            _ = io::stderr().write_all(bytes);
            lines.push(bytes, &mut take);
        };
        while !ended && let Ok(length @ 1..) = reader.read(&mut buffer) {
            end.push(&buffer[..length], |piece| match piece {
                Piece::Other(bytes) => warning.strip(bytes, &mut pass),
                Piece::Needle(_) => ended = true,
            });
        }
        pass(&warning.release());
        lines.finish(&mut take);
    };
    thread::scope(|scope| {
        scope.spawn(relay);
        let status = status(command);
        _ = writer.write_all(END);
        status
    })
}
