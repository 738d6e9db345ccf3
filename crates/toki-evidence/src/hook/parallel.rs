//! Runs the suites of `cargo test` at once.
//!
//! ```text
//! toki-hook-parallel ─┬▶ cargo ─▶ runner, rustdoc     (each puts its suite in the queue)
//!                     └▶ toki-hook-queued ─▶ suite    (several at once, when Cargo has ended)
//! ```
//!
//! Every suite's output goes to stderr between [tags](Tag), and the collector puts it in order.

mod messages;
mod pool_size;
mod queue;
mod relay;
mod schedule;

use std::{
    ffi::OsString,
    io::{self, Write},
    process::{Command, ExitCode, ExitStatus},
    sync::mpsc,
    thread,
};

use toki_contain::exit_like;

use self::{pool_size::PoolSize, queue::QueuedSuite, schedule::Schedule};
use super::{
    BinaryEntry, CARGO_FAILURE, Context, Tag, executor, history_files, queued_journal, status,
    suite::Suite,
};

/// Puts the suite in the queue if suites run at once and that succeeds, and otherwise runs it.
pub(super) fn queue_or_run(context: &Context<'_>, suite: &Suite) -> io::Result<ExitStatus> {
    let queued = context.settings.parallel.as_ref().map(|_| queue::push(context.folder, suite));
    let Some(Ok(place)) = queued else { return executor::run(context, suite) };
    context.journal.writer().append(&BinaryEntry::Queued(suite.name.clone()));
    context.tag(Tag::Queued(place));
    Ok(ExitStatus::default())
}

/// Runs the queued suite whose place is the only argument.
pub(super) fn run_queued(context: Context<'_>, args: &[OsString]) -> io::Result<ExitStatus> {
    let place = args.first().and_then(|place| place.to_str()?.parse().ok());
    let place = place.ok_or_else(|| io::Error::other("only Toki may start a queued suite"))?;
    let QueuedSuite { suite, .. } = queue::get(context.folder, place)?;
    let journal = queued_journal(context.folder, place);
    // Without its journal the suite still runs, and gives no results.
    _ = journal.create();
    executor::run(&Context { journal, ..context }, &suite)
}

/// Runs Cargo's command line, and then the suites that it has queued. Ends as Cargo would have.
pub(super) fn run(context: &Context<'_>, words: &[OsString]) -> io::Result<ExitCode> {
    let (Some(settings), Some((cargo, args))) = (&context.settings.parallel, words.split_first())
    else {
        return Err(io::Error::other("only Toki may start its hook for --parallel"));
    };
    let mut command = Command::new(cargo);
    command.args(args);
    let of_cargo = status(command)?;
    toki_contain::withhold_jobserver();

    let queue = queue::all(context.folder)?;
    let failures = run_queue(context, &queue, settings.fails_fast);
    let Some((_, first)) = failures.first() else { return Ok(exit_like(of_cargo)) };
    if !settings.fails_fast {
        let mut places = Vec::from_iter(failures.iter().map(|(place, _)| *place));
        places.sort_unstable();
        let message = messages::failed_targets(places.iter().map(|place| &queue[*place].suite));
        io::stderr().write_all(message.as_bytes())?;
    }
    Ok(match first {
        Ok(status) if settings.fails_fast && status.code().is_some() => exit_like(*status),
        _ => ExitCode::from(CARGO_FAILURE),
    })
}

/// Runs the suites, and returns the places of those that failed, in the order of their ends.
fn run_queue(
    context: &Context<'_>,
    queue: &[QueuedSuite],
    fails_fast: bool,
) -> Vec<(usize, io::Result<ExitStatus>)> {
    let folder = context.folder;
    let past = |it: &QueuedSuite| history_files::past_suite(folder, &it.suite.name);
    let mut schedule = Schedule::new(queue.iter().map(|it| (it.suite.is_serial, past(it))));
    let (mut pool, mut failures) = (PoolSize::new(), Vec::new());
    let (send_end, ends) = mpsc::channel();
    thread::scope(|scope| {
        while !schedule.is_done() {
            while let Some(place) = schedule.start(pool.current()) {
                let send_end = send_end.clone();
                scope.spawn(move || {
                    send_end.send((place, relay::run(folder, place, &queue[place])))
                });
            }
            if let Some(place) = schedule.last() {
                context.tag(Tag::Last(place));
            }
            let Ok((place, ended)) = ends.recv_timeout(PoolSize::INTERVAL) else { continue };
            schedule.end(place);
            if !ended.as_ref().is_ok_and(ExitStatus::success) {
                let message = messages::failed_suite(&queue[place].suite, &ended);
                relay::send(folder, place, toki_model::Stream::Stderr, message.as_bytes());
                failures.push((place, ended));
                if fails_fast {
                    schedule.stop();
                }
            }
            context.tag(Tag::Ended(place));
        }
    });
    failures
}
