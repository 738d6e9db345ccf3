//! Linux: the supervisor adopts orphans, and `/proc` lists processes.

use std::{
    fs, io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{
        Pid, PidfdFlags, Resource, Rlimit, Signal, getpid, getrlimit, kill_process, pidfd_open,
        pidfd_send_signal, set_child_subreaper, setrlimit,
    },
};

use super::{
    Clue,
    cgroup::delegation,
    search::{Identity, Process},
};
use crate::{Boundary, Containment, Enforceable, failed};

/// Where there is no cgroup to use.
pub(super) const BOUNDARY: Boundary = Boundary::ProcessGroup;
pub(super) const DESCRIPTORS: &str = "/proc/self/fd";
pub(super) const LAST_SIGNAL: i32 = 64;
pub(super) const RESIDENT_SIZE_UNIT: u64 = 1024;
/// There is no need to look: no descendant can leave a subreaper.
pub(super) const TRACKING_PERIOD: Option<Duration> = None;

pub(crate) fn establish() -> Containment {
    delegation::claim().unwrap_or_else(|reason| Containment {
        boundary: BOUNDARY,
        enforceable: Enforceable::default(),
        shortfall: format!("{reason}; run it as a systemd service with `Delegate=yes`"),
        subtree: None,
    })
}

/// The unit in which `getrusage` counts I/O. A kernel without this file always counts 0.
pub(super) fn storage_block_size() -> Option<u64> {
    fs::exists("/proc/self/io").ok()?.then_some(512)
}

/// Makes this process the supervisor of `command`, and marks the command's tree.
///
/// The mark is a random soft limit on file locks. Linux has not enforced that limit since 2.4, yet
/// every descendant inherits it, whatever becomes of its session, environment or descriptors.
pub(super) fn enclose(command: &mut Command) -> io::Result<Option<Clue>> {
    set_child_subreaper(Some(getpid()))?;
    // Otherwise `top` shows the last part of `/proc/<pid>/exe`.
    rustix::thread::set_name(c"toki-supervisor")?;
    if getrlimit(Resource::Locks).maximum.is_some() {
        return Ok(None);
    }
    let mark = getrandom::u64()? >> 2 | 1 << 62;
    let limit = Rlimit { current: Some(mark), maximum: None };
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Locks, limit)?)) };
    Ok(Some(Clue::Mark(mark)))
}

pub(super) fn has_mark(pid: Pid, mark: u64) -> bool {
    let soft_limit = |limits: String| {
        let line = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        line.split_whitespace().next()?.parse().ok()
    };
    read(pid, "limits").and_then(soft_limit) == Some(mark)
}

/// Start times count from the boot, so they can be compared only within one.
pub(crate) fn boot() -> io::Result<String> {
    let path = "/proc/sys/kernel/random/boot_id";
    fs::read_to_string(path).map(|id| id.trim().into()).map_err(|cause| failed("read", path, cause))
}

pub(super) fn pids() -> io::Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc").map_err(|cause| failed("list", "/proc", cause))?;
    Ok(entries.filter_map(|entry| parse_pid(entry.ok()?.file_name().to_str()?)).collect())
}

pub(super) fn process(pid: Pid) -> Option<Process> {
    let stat = read(pid, "stat")?;
    // The second field is the process's name in brackets, and may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3).copied();
    let (state, parent, group) = (field(3)?, field(4)?, field(5)?);
    let (threads, started) = (field(20)?, field(22)?);
    // A process whose first thread has ended looks like a zombie while the others run on.
    if matches!((state, threads), ("Z" | "X", "0" | "1")) {
        return None;
    }
    let identity = Identity { pid, started: started.parse().ok()? };
    Some(Process { identity, parent: parse_pid(parent), group: parse_pid(group) })
}

pub(super) fn kill(identity: Identity) -> Result<(), Errno> {
    match pin(identity)? {
        Some(handle) => pidfd_send_signal(handle, Signal::KILL),
        None => kill_process(identity.pid, Signal::KILL),
    }
}

/// Gives a killed process a moment to end.
pub(super) fn pause_for(identity: Identity) {
    match pin(identity) {
        Ok(Some(handle)) => {
            let limit = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
            _ = poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&limit));
        }
        Ok(None) => thread::sleep(Duration::from_millis(1)),
        Err(_) => {}
    }
}

/// A handle that cannot come to mean another process, or `None` if the kernel gives none.
fn pin(identity: Identity) -> Result<Option<OwnedFd>, Errno> {
    let handle = pidfd_open(identity.pid, PidfdFlags::empty()).ok();
    let same = process(identity.pid).is_some_and(|process| process.identity == identity);
    if same { Ok(handle) } else { Err(Errno::SRCH) }
}

fn read(pid: Pid, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|pid| *pid > 0)?)
}
