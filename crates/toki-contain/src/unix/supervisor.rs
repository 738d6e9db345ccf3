//! The supervisor process on Unix. It starts the command, waits for an exit, a time-out or a
//! cancellation, kills what is left of the tree, and reports.

use std::{
    io::{self, Read},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use super::{
    cgroup::Cgroup,
    detach::{Blocked, set_signal_mask},
    os,
    tree::ProcessTree,
    usage::usage,
};
use crate::{
    Boundary, End, ExitReport,
    message::{self, SupervisorMessage},
};

/// The limit on one wait, since `poll` refuses a huge time-out on some systems.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn supervise() -> io::Result<()> {
    // Ignore signals meant for the worker: it may respond by letting its runs finish.
    set_signal_mask(Blocked::AllButChildExits);
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Someone who starts a supervisor by hand gets an error, not a wait for input.
    control.local_addr()?;
    SupervisorMessage::from_outcome(run(&control)).send(&control)
}

fn run(control: &UnixStream) -> io::Result<ExitReport> {
    let plan = message::receive_plan(control)?;
    plan.enter_mount()?;
    let exits = ChildExits::watch()?;
    let started = Instant::now();
    let mut tree = ProcessTree::start(&plan)?;
    // If the worker has died, the wait below finds out.
    _ = SupervisorMessage::Started.send(control);

    let mut channel_closed = false;
    let reason = loop {
        let left = plan.timeout.saturating_sub(started.elapsed());
        match tree.observe()? {
            Some(_) => break None,
            None if channel_closed => break Some(End::Killed),
            None if left.is_zero() => break Some(End::TimedOut),
            None => {}
        }
        channel_closed =
            exits.wait(control, left.min(os::POLL_INTERVAL.unwrap_or(LONGEST_WAIT)))?;
    };
    let wall = started.elapsed();
    let out_of_memory = tree.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory);
    let killed = tree.kill_all()?;

    // A command that ended by itself just before the kill keeps its own exit status.
    let own = killed.status.and_then(|status| match status.signal() {
        Some(libc::SIGKILL) if reason.is_some() => None,
        Some(signal) => Some(End::Signalled(signal)),
        None => status.code().map(End::Exited),
    });
    let end = if out_of_memory { Some(End::OutOfMemory) } else { own.or(reason) };
    let (cgroup, limits) = (tree.cgroup.as_ref(), tree.limits);
    let report = ExitReport {
        end: end.ok_or_else(|| io::Error::other("the command left no exit status"))?,
        boundary: if cgroup.is_some() { Boundary::Cgroup } else { os::BOUNDARY },
        leftovers: killed.leftovers,
        survivors: killed.survivors,
        limits,
        task_limit_hit: limits.tasks.and(cgroup).is_some_and(Cgroup::hit_task_limit),
        throttled: limits.cpu_millis.and(cgroup).and_then(Cgroup::throttled),
        usage: usage(wall, cgroup),
    };
    tree.remove();
    Ok(report)
}

/// A socket that becomes readable on `SIGCHLD`, so that exits can be polled for.
struct ChildExits(UnixStream);

impl ChildExits {
    fn watch() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        signal_hook::low_level::pipe::register(libc::SIGCHLD, writer)?;
        Ok(Self(reader))
    }

    /// Waits up to `limit` for a child to exit or for the worker to close the control channel.
    /// Returns whether the channel is closed.
    fn wait(&self, control: &UnixStream, limit: Duration) -> io::Result<bool> {
        let limit = Timespec::try_from(limit).map_err(io::Error::other)?;
        let mut sources = [&self.0, control].map(|source| PollFd::new(source, PollFlags::IN));
        match poll(&mut sources, Some(&limit)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let [exited, channel_closed] = sources.map(|source| !source.revents().is_empty());
        if exited {
            _ = (&self.0).read(&mut [0; 256])?;
        }
        Ok(channel_closed)
    }
}
