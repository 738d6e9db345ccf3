//! Runs one suite of `cargo test` once, in the way that gives the best evidence, and writes that
//! evidence to the journal.

use std::{
    ffi::{OsStr, OsString},
    io::{self, Write},
    process::ExitStatus,
    time::Instant,
};

use toki_model::{NotRun, NotRunReason, Portion, ReceiptId};

use super::{
    Begun, BinaryEntry, Context, Ended, Source, Tag,
    changed::{Comparison, Observer},
    history_files,
    listing::{self, Answer, Finished, log_option},
    log_pipe::LogPipe,
    output_marker,
    owed::{self, Owed},
    portion, status,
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

/// Runs the suite, unless an option leaves it out.
pub(super) fn run(context: &Context<'_>, suite: &Suite) -> io::Result<ExitStatus> {
    let known_portion = portion::before_listing(context, suite);
    if known_portion.is_some_and(|portion| !take(context, suite, portion)) {
        return Ok(ExitStatus::default());
    }
    let divided_for = context.settings.shard.as_ref().filter(|_| known_portion.is_none());
    let past = history_files::past_suite(context.folder, &suite.name);
    let mut observer = Observer::new(context, suite);
    let why_ran = match observer.as_ref().map(|observer| observer.compare(&past)) {
        Some(Comparison::Unchanged(receipt, tests)) => {
            return Ok(leave_out(context, suite, NotRunReason::Unchanged, Some(receipt), tests));
        }
        Some(Comparison::Runs(why)) => Some(why),
        None => None,
    };
    let (method, mut source) =
        choose(context, suite, !past.passed.is_empty() || divided_for.is_some())
            .unwrap_or_else(|gap| (Method::Plain, Source::Nothing(gap)));
    let mut part = suite.clone();
    if divided_for
        .is_some_and(|it| !take(context, suite, portion::divide(it, &mut part, &mut source)))
    {
        return Ok(ExitStatus::default());
    }
    let (args, passed_before) = match owed::narrow(&part, &mut source, &past.passed) {
        Owed::Nothing { tests } if !matches!(method, Method::Doubted(_)) => {
            return Ok(leave_out(context, suite, NotRunReason::PassedBefore, None, tests));
        }
        Owed::Part { args, left_out } => (args, left_out),
        Owed::Nothing { .. } | Owed::All => (part.args, 0),
    };
    let _turn = divided_for.and_then(|shard| portion::take_turn(shard, suite));

    context.tag(Tag::Starts);
    // On a first run every suite would say the same.
    if let Some(why) = why_ran.as_ref().filter(|_| !past.passes.is_empty()) {
        eprintln!("note: {} runs because {why}", suite.name);
    }
    let arguments = suite.arguments();
    let begun = Begun {
        suite: suite.name.clone(),
        executable: suite.executable().cloned(),
        own_harness: suite.own_harness().map(str::to_owned),
        schedule: arguments.schedule(),
        start: suite.start(),
        source,
        is_filtered: arguments.filters,
        passed_before,
        why_ran,
    };
    observer.take_if(|_| arguments.filters || passed_before > 0);
    context.journal.writer().append(&BinaryEntry::Begun(begun));
    execute(context, suite, &args, method, observer)
}

/// Starts a suite that has begun in the journal, with these arguments for its harness.
fn execute(
    context: &Context<'_>,
    suite: &Suite,
    args: &[OsString],
    method: Method,
    observer: Option<Observer<'_>>,
) -> io::Result<ExitStatus> {
    let mut journal = context.journal.writer();
    let (started, mut lines, mut inputs) = (Instant::now(), 0, None);
    let start = |options: &[&OsStr]| {
        let command = suite.command(context, options, args)?;
        let Some(observer) = observer else { return status(command) };
        let (status, observed) = observer.run(command)?;
        inputs = Some(observed);
        Ok(status)
    };
    let status = match method {
        Method::Logged(pipe) => {
            let log = log_option(pipe.path());
            // A queued suite writes to a pipe, and libtest would leave out its colours.
            let is_terminal = context.settings.parallel.as_ref().is_some_and(|it| it.is_terminal);
            let color = (is_terminal && !suite.arguments().has_color).then_some("--color=always");
            let options = Vec::from_iter([&*log].into_iter().chain(color.map(OsStr::new)));
            pipe.run(
                || start(&options),
                |line| {
                    journal.append(&BinaryEntry::Line(line));
                    lines += 1;
                },
            )
        }
        Method::Printed => between_markers(context, || start(&[])),
        Method::Replayed(finished) => between_markers(context, || {
            io::stdout().write_all(&finished.stdout)?;
            io::stderr().write_all(&finished.stderr)?;
            Ok(finished.status)
        }),
        Method::Plain => start(&[]),
        Method::Doubted(gap) => status(suite.command(context, &[], args)?).inspect(|status| {
            if status.success() {
                journal.append(&BinaryEntry::Gap(gap));
            }
        }),
    }?;
    context.tag(Tag::Finished);
    if let Some(Err(why)) = inputs.as_ref().filter(|_| status.success()) {
        eprintln!("note: --changed cannot leave out {}, since {why}", suite.name);
    }
    journal.append(&BinaryEntry::Ended(Ended { inputs, ..Ended::new(status, started, lines) }));
    Ok(status)
}

/// Records the shard's portion of a suite, and returns whether it holds anything.
fn take(context: &Context<'_>, suite: &Suite, portion: Portion) -> bool {
    let entry = BinaryEntry::Portion(suite.name.clone(), portion, suite.executable().cloned());
    context.journal.writer().append(&entry);
    if portion.is_empty() {
        context.tag(Tag::LeftOut);
    }
    !portion.is_empty()
}

/// Records that a suite with this many passed tests does not run, and returns success.
fn leave_out(
    context: &Context<'_>,
    suite: &Suite,
    reason: NotRunReason,
    receipt: Option<ReceiptId>,
    tests: usize,
) -> ExitStatus {
    let mut entry = NotRun::new(&suite.name, reason);
    (entry.receipt, entry.tests) = (receipt, Some(tests));
    context.journal.writer().append(&BinaryEntry::LeftOut(entry, suite.executable().cloned()));
    context.tag(Tag::LeftOut);
    ExitStatus::default()
}

/// Chooses how to run the suite. With `needs_listing`, doctests are listed as other tests are.
fn choose(context: &Context<'_>, suite: &Suite, needs_listing: bool) -> Result<Choice, Gap> {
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
        Harness::Rustdoc { .. } if suite.runner.is_none() && !needs_listing => return logged(None),
        Harness::Rustdoc { .. } => listing::in_log_pipe(context, suite)?,
    };
    match in_log {
        Answer::Listed(names) => logged(Some(names)),
        Answer::Ran(finished) => Ok((Method::Replayed(finished), Source::Output(None))),
        _ if suite.executable().is_none() && suite.runner.is_none() => logged(None),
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
