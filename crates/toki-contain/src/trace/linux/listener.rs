//! Receives the system calls that a filter has stopped, and lets them go on.

use std::{
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use libc::{seccomp_notif, seccomp_notif_resp};
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

/// `SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP`. From Linux 6.6 it makes the stopped process and the tracer
/// take turns on one processor, which halves the cost of a call.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// The descriptor on which a filter's notifications arrive.
pub(super) struct Listener(OwnedFd);

impl Listener {
    pub(super) fn new(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }

    /// Shows each call to `inspect` and lets it go on, until the filter has no users or `stop` is
    /// readable. Returns whether it still has users.
    pub(super) fn answer_until(
        &self,
        stop: Option<BorrowedFd<'_>>,
        mut inspect: impl FnMut(&seccomp_notif),
    ) -> io::Result<bool> {
        // SAFETY: this request takes its argument by value.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP)
        };
        let sources = [self.0.as_fd()].into_iter().chain(stop);
        let mut sources: Vec<_> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        loop {
            retry_on_intr(|| poll(&mut sources, None))?;
            let is_stopped = sources[1..].iter().any(|stop| !stop.revents().is_empty());
            match sources[0].revents() {
                events if events.contains(PollFlags::HUP) => return Ok(false),
                _ if is_stopped => return Ok(true),
                _ => self.answer(&mut inspect).or_else(ignore_withdrawn)?,
            }
        }
    }

    fn answer(&self, inspect: impl FnOnce(&seccomp_notif)) -> io::Result<()> {
        // SAFETY: the struct is plain numbers, and the kernel requires them to be zero.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: this request writes one `seccomp_notif`.
        check(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)
        })?;
        inspect(&call);
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
        // SAFETY: this request reads one `seccomp_notif_resp`.
        check(unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer)
        })
    }
}

impl From<Listener> for OwnedFd {
    fn from(listener: Listener) -> Self {
        listener.0
    }
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Ignores the error for a call that a signal interrupted, or whose process was killed.
fn ignore_withdrawn(error: io::Error) -> io::Result<()> {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::EINTR) => Ok(()),
        _ => Err(error),
    }
}
