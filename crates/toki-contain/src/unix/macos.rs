//! The macOS-specific parts: nothing reports a fork, so the supervisor polls for descendants.

use std::{io, mem::MaybeUninit, process::Command, ptr, thread, time::Duration};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process},
};

use super::{
    Selector,
    process::{ProcessIdentity, ProcessInfo},
};
use crate::{Boundary, Enforceable, support::SystemSupport};

pub(super) const BOUNDARY: Boundary = Boundary::Tracking;
/// The folder that lists this process's file descriptors.
pub(super) const DESCRIPTORS: &str = "/dev/fd";
pub(super) const LAST_SIGNAL: i32 = 31;
/// The unit of `ru_maxrss`, in bytes.
pub(super) const RESIDENT_SIZE_UNIT: u64 = 1;
/// How often to poll for descendants.
pub(super) const POLL_INTERVAL: Option<Duration> = Some(Duration::from_millis(50));

pub(crate) fn establish() -> SystemSupport {
    SystemSupport {
        boundary: BOUNDARY,
        enforceable: Enforceable::default(),
        shortfall: "macOS cannot limit a tree of processes".into(),
        delegated_cgroup: None,
    }
}

/// Returns `None`: on macOS, `getrusage` counts I/O operations, whatever their size.
pub(super) fn storage_block_size() -> Option<u64> {
    None
}

/// Does nothing: macOS can neither adopt orphans nor pass a marker to descendants.
pub(super) fn adopt_and_mark(_: &mut Command) -> io::Result<Option<Selector>> {
    Ok(None)
}

pub(super) fn has_marker(_: Pid, _: u64) -> bool {
    false
}

/// Returns a constant boot id. Start times are dates here, so they can be compared across boots.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok("any".into())
}

/// Lists every process on the machine.
pub(super) fn pids() -> io::Result<Vec<Pid>> {
    let count = |result: i32| match usize::try_from(result) {
        Ok(count @ 1..) => Ok(count),
        _ => Err(io::Error::last_os_error()),
    };
    // SAFETY: with no buffer, the call only counts.
    let estimate = count(unsafe { libc::proc_listallpids(ptr::null_mut(), 0) })?;
    // With room for processes that start between the two calls.
    let mut pids: Vec<libc::pid_t> = vec![0; estimate * 2];
    let size = size_of_val(&pids[..]) as i32;
    // SAFETY: the buffer holds `size` bytes.
    let listed = count(unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) })?;
    Ok(pids.into_iter().take(listed).filter_map(Pid::from_raw).collect())
}

/// Describes a process, or returns `None` if it has ended.
pub(super) fn process(pid: Pid) -> Option<ProcessInfo> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::uninit();
    let size = size_of_val(&info) as i32;
    let raw = pid.as_raw_nonzero().get();
    // SAFETY: the buffer holds `size` bytes, and is read only if the call wrote them all.
    let info = unsafe {
        (libc::proc_pidinfo(raw, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size) == size)
            .then(|| info.assume_init())
    }?;
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    (info.pbi_status != libc::SZOMB).then(|| ProcessInfo {
        identity: ProcessIdentity { pid, started },
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        group: Pid::from_raw(info.pbi_pgid.cast_signed()),
    })
}

/// Sends `SIGKILL`. Fails with `SRCH` if the process has ended, even if its pid was reused.
pub(super) fn kill(identity: ProcessIdentity) -> Result<(), Errno> {
    process(identity.pid).filter(|process| process.identity == identity).ok_or(Errno::SRCH)?;
    kill_process(identity.pid, Signal::KILL)
}

/// Gives a killed process a moment to end.
pub(super) fn wait_briefly_for(_: ProcessIdentity) {
    thread::sleep(Duration::from_millis(2));
}
