//! Runs one suite of `cargo test` once, in the way that gives the best evidence, and writes that
//! evidence to the journal.

use std::{
    io::{self, Write},
    process::ExitStatus,
    time::Instant,
};

use super::{
    Begun, BinaryEntry, Context, Ended, OwnHarness, Source,
    listing::{self, Answer, Finished},
    log_pipe::LogPipe,
    output_marker, status,
    suite::{Harness, Suite},
};
use crate::{libtest::Listing, records::Gap};

/// How a suite is run.
enum Method {
    /// With `--logfile`. Only doctests may come without a list.
    Logged { listed: Option<Vec<String>>, pipe: LogPipe },
    /// As Cargo would run it, with its stdout marked for the collector to read.
    Printed(Listing),
    /// Not again, since it ran when it was asked to list. That run's output is passed on.
    Replayed(Finished),
    /// As Cargo would run it, for nothing but its exit status.
    ExitStatus,
    /// As Cargo would run it, with no evidence.
    Unobserved(Gap),
}

pub(super) fn run(context: &Context<'_>, suite: &Suite) -> io::Result<ExitStatus> {
    let mut method = choose(context, suite).unwrap_or_else(Method::Unobserved);
    let mut journal = context.journal.writer();
    journal.append(&BinaryEntry::Begun(begun(suite, &mut method)));
    let (started, mut lines) = (Instant::now(), 0);
    let status = match method {
        Method::Logged { pipe, .. } => {
            let options = ["--logfile".as_ref(), pipe.path().as_os_str()];
            let command = suite.command(context, &options, &suite.args)?;
            pipe.run(command, |line| {
                journal.append(&BinaryEntry::Line(line));
                lines += 1;
            })
        }
        Method::Printed(_) => between_markers(context, || status(suite.plain_command(context)?)),
        Method::Replayed(finished) => between_markers(context, || {
            io::stdout().write_all(&finished.stdout)?;
            io::stderr().write_all(&finished.stderr)?;
            Ok(finished.status)
        }),
        Method::ExitStatus | Method::Unobserved(_) => status(suite.plain_command(context)?),
    }?;
    journal.append(&BinaryEntry::Ended(Ended::new(status, started, lines)));
    Ok(status)
}

fn choose(context: &Context<'_>, suite: &Suite) -> Result<Method, Gap> {
    let (name, arguments) = (&suite.name, suite.arguments());
    if arguments.runs_nothing {
        return Err(format!("the flags for rustdoc leave {name} without results"));
    }
    let can_log = context.settings.log_warning.is_some() && !arguments.has_logfile;
    let logged = |listed| Ok(Method::Logged { listed, pipe: LogPipe::open(context)? });
    let in_log = match &suite.harness {
        Harness::Own { executable, .. } => {
            let has_list_option = listing::has_list_option(executable)
                .map_err(|error| format!("cannot read the test binary of {name}: {error}"))?;
            if has_list_option && arguments.has_logfile {
                return Err(format!("`--logfile` keeps {name} from printing its results"));
            }
            return Ok(match has_list_option.then(|| listing::on_stdout(context, suite, true)) {
                Some(Answer::Listed(listing)) => Method::Printed(listing),
                Some(Answer::Ran(finished)) => Method::Replayed(finished),
                Some(Answer::Refused) | None => Method::ExitStatus,
            });
        }
        _ if suite.is_plain || !can_log => return printed(context, suite),
        Harness::Libtest { .. } => listing::in_log(context, suite),
        // Listing compiles the doctests a second time. It is needless when each has a process of its
        // own, since none can then end the harness.
        Harness::Rustdoc { .. } if suite.runner.is_none() => return logged(None),
        Harness::Rustdoc { .. } => listing::in_log_pipe(context, suite)?,
    };
    match in_log {
        Answer::Listed(names) => logged(Some(names)),
        Answer::Ran(finished) => Ok(Method::Replayed(finished)),
        // On a device or in a sandbox, a test binary cannot write the worker's files.
        Answer::Refused if suite.runner.is_some() => printed(context, suite),
        Answer::Refused => Err(unlisted(suite)),
    }
}

/// Returns the method for a libtest suite that gets no log.
fn printed(context: &Context<'_>, suite: &Suite) -> Result<Method, Gap> {
    match listing::on_stdout(context, suite, false) {
        Answer::Listed(listing) => Ok(Method::Printed(listing)),
        Answer::Ran(finished) => Ok(Method::Replayed(finished)),
        Answer::Refused => Err(unlisted(suite)),
    }
}

fn unlisted(suite: &Suite) -> Gap {
    let hint = match &suite.runner {
        Some(runner) => format!("the runner `{runner}` must pass arguments and output on"),
        None => "it refused its arguments, or could not start".to_owned(),
    };
    format!("{} could not list its tests; {hint}", suite.name)
}

/// Returns the journal's first entry for a suite, to which it moves the listing.
fn begun(suite: &Suite, method: &mut Method) -> Begun {
    let arguments = suite.arguments();
    let source = match method {
        Method::Logged { listed, .. } => Source::Log(listed.take()),
        Method::Printed(listing) => Source::Output(Some(std::mem::take(listing))),
        Method::Replayed(_) => Source::Output(None),
        Method::ExitStatus => Source::ExitStatus,
        Method::Unobserved(gap) => Source::Nothing(std::mem::take(gap)),
    };
    let own_harness = match &suite.harness {
        Harness::Own { target, .. } => {
            Some(OwnHarness { target: target.clone(), is_filtered: arguments.filters })
        }
        _ => None,
    };
    Begun {
        suite: suite.name.clone(),
        executable: suite.executable().cloned(),
        own_harness,
        schedule: arguments.schedule(),
        source,
    }
}

/// Writes the marker on stdout before and after `run`. If it cannot, the collector finds no report.
fn between_markers<T>(context: &Context<'_>, run: impl FnOnce() -> T) -> T {
    let mark = || {
        let mut stdout = io::stdout();
        _ = stdout.write_all(&output_marker(context.folder)).and_then(|()| stdout.flush());
    };
    mark();
    let result = run();
    mark();
    result
}
