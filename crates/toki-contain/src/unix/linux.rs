//! The Linux-specific parts: the supervisor adopts orphans, and `/proc` lists processes.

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
    Selector,
    cgroup::delegation,
    process::{ProcessIdentity, ProcessInfo},
};
use crate::{Boundary, Enforceable, error::path_error, support::SystemSupport};

/// The boundary that is used when there is no delegated cgroup.
pub(super) const BOUNDARY: Boundary = Boundary::ProcessGroup;
/// The folder that lists this process's file descriptors.
pub(super) const DESCRIPTORS: &str = "/proc/self/fd";
pub(super) const LAST_SIGNAL: i32 = 64;
/// The unit of `ru_maxrss`, in bytes.
pub(super) const RESIDENT_SIZE_UNIT: u64 = 1024;
/// How often to poll for descendants: never, since none can escape a subreaper.
pub(super) const POLL_INTERVAL: Option<Duration> = None;

pub(crate) fn establish() -> SystemSupport {
    delegation::claim().unwrap_or_else(|reason| SystemSupport {
        boundary: BOUNDARY,
        enforceable: Enforceable::default(),
        shortfall: format!("{reason}; run it as a systemd service with `Delegate=yes`"),
        delegated_cgroup: None,
    })
}

/// Returns the unit, in bytes, in which `getrusage` counts I/O, or `None` if the kernel has no I/O
/// accounting and always counts 0.
pub(super) fn storage_block_size() -> Option<u64> {
    fs::exists("/proc/self/io").ok()?.then_some(512)
}

/// Makes this process adopt orphans, and gives `command` a marker that its descendants inherit.
/// Returns `None` if a hard limit on file locks prevents the marker.
///
/// The marker is a random soft limit on file locks. Linux has not enforced that limit since 2.4, yet
/// every descendant inherits it, whatever becomes of its session, environment or descriptors.
pub(super) fn adopt_and_mark(command: &mut Command) -> io::Result<Option<Selector>> {
    set_child_subreaper(Some(getpid()))?;
    // Otherwise `top` shows the last part of `/proc/<pid>/exe`.
    rustix::thread::set_name(c"toki-supervisor")?;
    if getrlimit(Resource::Locks).maximum.is_some() {
        return Ok(None);
    }
    let marker = getrandom::u64()? >> 2 | 1 << 62;
    let limit = Rlimit { current: Some(marker), maximum: None };
    // SAFETY: the closure makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Locks, limit)?)) };
    Ok(Some(Selector::Marker(marker)))
}

/// Returns whether a process carries the marker set by [`adopt_and_mark`].
pub(super) fn has_marker(pid: Pid, marker: u64) -> bool {
    let soft_limit = |limits: String| {
        let line = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
        line.split_whitespace().next()?.parse().ok()
    };
    read(pid, "limits").and_then(soft_limit) == Some(marker)
}

/// Returns the id of this boot. Start times count from the boot, so they can be compared only
/// within one.
pub(crate) fn boot_id() -> io::Result<String> {
    let path = "/proc/sys/kernel/random/boot_id";
    fs::read_to_string(path)
        .map(|id| id.trim().into())
        .map_err(|cause| path_error("read", path, cause))
}

/// Lists every process on the machine.
pub(super) fn pids() -> io::Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc").map_err(|cause| path_error("list", "/proc", cause))?;
    Ok(entries.filter_map(|entry| parse_pid(entry.ok()?.file_name().to_str()?)).collect())
}

/// Describes a process, or returns `None` if it has ended.
pub(super) fn process(pid: Pid) -> Option<ProcessInfo> {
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
    let identity = ProcessIdentity { pid, started: started.parse().ok()? };
    Some(ProcessInfo { identity, parent: parse_pid(parent), group: parse_pid(group) })
}

/// Sends `SIGKILL`. Fails with `SRCH` if the process has ended, even if its pid was reused.
pub(super) fn kill(identity: ProcessIdentity) -> Result<(), Errno> {
    match open_pidfd(identity)? {
        Some(handle) => pidfd_send_signal(handle, Signal::KILL),
        None => kill_process(identity.pid, Signal::KILL),
    }
}

/// Waits up to 100 ms for a killed process to end.
pub(super) fn wait_briefly_for(identity: ProcessIdentity) {
    match open_pidfd(identity) {
        Ok(Some(handle)) => {
            let limit = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
            _ = poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&limit));
        }
        Ok(None) => thread::sleep(Duration::from_millis(1)),
        Err(_) => {}
    }
}

/// Opens a pidfd, which unlike a pid cannot come to mean another process. Returns `None` if the
/// kernel gives none, and fails with `SRCH` if the process has ended.
fn open_pidfd(identity: ProcessIdentity) -> Result<Option<OwnedFd>, Errno> {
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
