//! Asks a suite for its tests, and so learns how its results can be read.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read, Seek},
    path::Path,
    process::{Command, ExitStatus, Stdio},
};

use super::{
    Context,
    log_pipe::LogPipe,
    status,
    suite::{Harness, Suite},
};
use crate::{
    libtest::{
        Listing, Report, has_listing_footer, listed_name, printed_names, without_output_options,
    },
    output::{Finder, Piece, plain},
    records::Gap,
};

/// The help for `--list`, which is word for word the same in libtest and in the libraries that
/// imitate its command line: libtest-mimic, libtest2 and what is built on them.
const LIST_HELP: &str = "List all tests and benchmarks";

/// What a program did when it was given `--list`.
pub(super) enum Answer<T> {
    Listed(T),
    /// It ran its tests, which must not run again.
    Ran(Finished),
    /// It succeeded, and printed nothing at all.
    Silent,
    /// It failed, or printed no listing. This says how it ended.
    Refused(String),
}

/// A program that has ended, with its output.
pub(super) struct Finished {
    pub(super) status: ExitStatus,
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
}

/// Whether a program has libtest's `--list`. Starting it to find out could run its tests.
pub(super) fn has_list_option(executable: &Path) -> io::Result<bool> {
    file_contains(executable, LIST_HELP)
}

/// Whether a file has this text anywhere in it.
pub(super) fn file_contains(path: &Path, text: &str) -> io::Result<bool> {
    let (mut file, mut finder) = (File::open(path)?, Finder::new(text));
    let (mut buffer, mut found) = (vec![0; 1 << 18], false);
    while !found && let length @ 1.. = file.read(&mut buffer)? {
        finder.push(&buffer[..length], |piece| found |= matches!(piece, Piece::Needle(_)));
    }
    Ok(found)
}

/// Lists a test binary's tests in a log, which also proves that it can write one.
pub(super) fn in_log(context: &Context<'_>, suite: &Suite) -> Answer<Vec<String>> {
    let log = context.own_file("list");
    let options = ["--list".as_ref(), &*log_option(&log)];
    let finished = capture(context, suite.command(context, &options, &suite.args));
    let text = fs::read_to_string(&log).and_then(|text| fs::remove_file(&log).map(|()| text));
    answer(finished, |_| text.ok()?.lines().map(|it| listed_name(it).map(str::to_owned)).collect())
}

/// Lists doctests in a log, which rustdoc opens once for each group of them.
pub(super) fn in_log_pipe(
    context: &Context<'_>,
    suite: &Suite,
) -> Result<Answer<Vec<String>>, Gap> {
    let (pipe, mut names) = (LogPipe::open(context)?, Vec::new());
    let options = ["--list".as_ref(), &*log_option(pipe.path())];
    let status = suite.command(context, &options, &suite.args).and_then(|mut command| {
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        pipe.run(|| status(command), |line| names.push(listed_name(&line.text).map(str::to_owned)))
    });
    Ok(match (status, names.into_iter().collect()) {
        (Ok(status), Some(names)) if status.success() => Answer::Listed(names),
        (Ok(status), _) => Answer::Refused(status.to_string()),
        (Err(error), _) => Answer::Refused(error.to_string()),
    })
}

/// Lists a suite's tests on its stdout.
pub(super) fn on_stdout(context: &Context<'_>, suite: &Suite) -> Answer<Listing> {
    let args = without_output_options(&suite.args);
    let list = |options: &[&str]| {
        let options = Vec::from_iter(options.iter().map(OsStr::new));
        answer(capture(context, suite.command(context, &options, &args)), |stdout| {
            let names = printed_names(stdout);
            // libtest-mimic prints no footer.
            let is_own = matches!(suite.harness, Harness::Own { .. });
            let is_empty = has_listing_footer(stdout) || is_own && !Report::begins_in(stdout);
            (!names.is_empty() || is_empty).then_some(names)
        })
    };
    let names = match list(&["--list"]) {
        Answer::Listed(names) => names,
        Answer::Ran(finished) => return Answer::Ran(finished),
        Answer::Silent => return Answer::Silent,
        Answer::Refused(how) => return Answer::Refused(how),
    };
    // libtest refuses this if the user's arguments say what to do with ignored tests. It is then needless.
    let ignored = match (!names.is_empty()).then(|| list(&["--list", "--ignored"])) {
        Some(Answer::Listed(ignored)) => ignored,
        _ => Vec::new(),
    };
    Answer::Listed(Listing { names, ignored })
}

/// Returns the option that makes libtest write a log. It is one word, so that a harness which does
/// not know it cannot take the path for a filter.
pub(super) fn log_option(log: &Path) -> OsString {
    ["--logfile=".as_ref(), log.as_os_str()].into_iter().collect()
}

/// Interprets the end of a command with `--list`. `read` finds the listing, given the stdout.
///
/// A listing counts before a report, which may be that of other tests that the program runs first.
fn answer<T>(finished: io::Result<Finished>, read: impl FnOnce(&str) -> Option<T>) -> Answer<T> {
    let finished = match finished {
        Ok(finished) => finished,
        Err(error) => return Answer::Refused(error.to_string()),
    };
    let (stdout, has_succeeded) = (plain(&finished.stdout), finished.status.success());
    match has_succeeded.then(|| read(&stdout)).flatten() {
        Some(listing) => Answer::Listed(listing),
        None if Report::begins_in(&stdout) => Answer::Ran(finished),
        None if has_succeeded && stdout.is_empty() => Answer::Silent,
        None => Answer::Refused(finished.status.to_string()),
    }
}

/// Runs a command with its output in files, since a process that it leaves would keep a pipe open.
fn capture(context: &Context<'_>, command: io::Result<Command>) -> io::Result<Finished> {
    let file = || tempfile::tempfile_in(context.folder);
    let (mut command, stdout, stderr) = (command?, file()?, file()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = status(command)?;
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok(Finished { status, stdout: read(stdout)?, stderr: read(stderr)? })
}
