//! Runs one suite of `cargo test` once, in the way that gives the best evidence, and writes that
//! evidence to the journal.

use std::{
    io::{self, Write},
    process::ExitStatus,
    time::Instant,
};

use super::{
    Begun, BinaryEntry, Context, Ended, OwnHarness, Source,
    listing::{self, Answer, Finished, log_option},
    log_pipe::LogPipe,
    output_marker, status,
    suite::{Harness, Suite},
};
use crate::records::Gap;

/// How a suite is run.
enum Method {
    /// With `--logfile`.
    Logged(LogPipe),
    /// As Cargo would run it, with its stdout marked for the collector to read.
    Printed,
    /// Not again, since it ran when it was asked to list. That run's output is passed on.
    Replayed(Finished),
    /// As Cargo would run it.
    Plain,
    /// As Cargo would run it. If it succeeds, there is this gap.
    Doubted(Gap),
}

/// How a suite is run, and where its results then come from.
type Choice = (Method, Source);

pub(super) fn run(context: &Context<'_>, suite: &Suite) -> io::Result<ExitStatus> {
    let (method, source) =
        choose(context, suite).unwrap_or_else(|gap| (Method::Plain, Source::Nothing(gap)));
    let mut journal = context.journal.writer();
    journal.append(&BinaryEntry::Begun(begun(suite, source)));
    let (started, mut lines) = (Instant::now(), 0);
    let status = match method {
        Method::Logged(pipe) => {
            let command = suite.command(context, &[&log_option(pipe.path())], &suite.args)?;
            pipe.run(command, |line| {
                journal.append(&BinaryEntry::Line(line));
                lines += 1;
            })
        }
        Method::Printed => between_markers(context, || status(suite.plain_command(context)?)),
        Method::Replayed(finished) => between_markers(context, || {
            io::stdout().write_all(&finished.stdout)?;
            io::stderr().write_all(&finished.stderr)?;
            Ok(finished.status)
        }),
        Method::Plain => status(suite.plain_command(context)?),
        Method::Doubted(gap) => status(suite.plain_command(context)?).inspect(|status| {
            if status.success() {
                journal.append(&BinaryEntry::Gap(gap));
            }
        }),
    }?;
    journal.append(&BinaryEntry::Ended(Ended::new(status, started, lines)));
    Ok(status)
}

fn choose(context: &Context<'_>, suite: &Suite) -> Result<Choice, Gap> {
    let (name, arguments) = (&suite.name, suite.arguments());
    if arguments.runs_nothing {
        return Err(format!("the flags for rustdoc leave {name} without results"));
    }
    let can_log = context.settings.log_warning.is_some() && !arguments.has_logfile;
    let logged = |listed| Ok((Method::Logged(LogPipe::open(context)?), Source::Log(listed)));
    let in_log = match &suite.harness {
        Harness::Own { executable, .. } => {
            let has_list_option = listing::has_list_option(executable)
                .map_err(|error| format!("cannot read the test binary of {name}: {error}"))?;
            return match has_list_option {
                true if arguments.has_logfile => {
                    Err(format!("`--logfile` keeps {name} from printing its results"))
                }
                true => printed(context, suite),
                false => Ok((Method::Plain, Source::ExitStatus)),
            };
        }
        _ if suite.is_plain || !can_log => return printed(context, suite),
        Harness::Libtest { .. } => listing::in_log(context, suite),
        // rustdoc opens its log once for each group of doctests, which erases the file that stands in
        // for a pipe. It also splits the log's path at spaces.
        Harness::Rustdoc { .. } if cfg!(windows) => return printed(context, suite),
        // Listing compiles the doctests a second time. It is needless when each has a process of its
        // own, since none can then end the harness.
        Harness::Rustdoc { .. } if suite.runner.is_none() => return logged(None),
        Harness::Rustdoc { .. } => listing::in_log_pipe(context, suite)?,
    };
    match in_log {
        Answer::Listed(names) => logged(Some(names)),
        Answer::Ran(finished) => Ok((Method::Replayed(finished), Source::Output(None))),
        // On a device or in a sandbox, a test binary cannot write the worker's files.
        Answer::Refused(_) if suite.runner.is_some() => printed(context, suite),
        Answer::Silent | Answer::Refused(_) => Err(unlisted(suite)),
    }
}

/// Chooses for a suite that gets no log.
fn printed(context: &Context<'_>, suite: &Suite) -> Result<Choice, Gap> {
    match (listing::on_stdout(context, suite), &suite.harness) {
        (Answer::Listed(listing), _) => Ok((Method::Printed, Source::Output(Some(listing)))),
        (Answer::Ran(finished), _) => Ok((Method::Replayed(finished), Source::Output(None))),
        (Answer::Refused(_), Harness::Own { .. }) if suite.is_plain => {
            Ok((Method::Plain, Source::ExitStatus))
        }
        // Under plain Cargo, the start that failed would have been its only one.
        (Answer::Refused(how), Harness::Own { .. }) => {
            let name = &suite.name;
            let gap = format!(
                "{name} failed ({how}) when it was asked to list its tests, and passed when it was \
                 started again; if it has no `--list`, add it to `plain-suites`"
            );
            Ok((Method::Doubted(gap), Source::ExitStatus))
        }
        (Answer::Silent | Answer::Refused(_), _) => Err(unlisted(suite)),
    }
}

fn unlisted(suite: &Suite) -> Gap {
    let hint = match &suite.runner {
        Some(runner) => format!("the runner `{runner}` must pass arguments and output on"),
        None => "it refused its arguments, or could not start".to_owned(),
    };
    format!("{} could not list its tests; {hint}", suite.name)
}

/// Returns the journal's first entry for a suite.
fn begun(suite: &Suite, source: Source) -> Begun {
    let arguments = suite.arguments();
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
