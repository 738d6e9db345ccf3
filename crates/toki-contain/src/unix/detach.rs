//! Starts a process without its parent's session, signal settings and file descriptors.

use std::{
    fs, io,
    mem::MaybeUninit,
    os::{fd::RawFd, unix::process::CommandExt},
    process::Command,
    ptr,
};

use super::os;

/// Makes `command` start in a new session, with default signal handling and only the standard
/// descriptors.
pub(crate) fn detach(command: &mut Command) -> io::Result<()> {
    let descriptors = open_descriptors()?;
    let reset_process = move || {
        rustix::process::setsid()?;
        for signal in 1..=os::LAST_SIGNAL {
            // SAFETY: no handler is installed. A signal that cannot be reset only gives an error.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        set_signal_mask(Blocked::Nothing);
        for &descriptor in &descriptors {
            // SAFETY: this only sets a flag, and gives an error if the number is no longer open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: the closure allocates nothing, and makes only async-signal-safe calls.
    unsafe { command.pre_exec(reset_process) };
    Ok(())
}

/// Returns this process's open file descriptors, except the three standard ones.
fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let entries = fs::read_dir(os::DESCRIPTORS)
        .map_err(|cause| crate::error::path_error("list", os::DESCRIPTORS, cause))?;
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(numbers.filter(|number| *number > libc::STDERR_FILENO).collect())
}

/// The signals that a signal mask blocks.
pub(super) enum Blocked {
    Nothing,
    AllButChildExits,
}

pub(super) fn set_signal_mask(blocked: Blocked) {
    let mut set = MaybeUninit::uninit();
    // SAFETY: either arm initialises the set before it is read.
    unsafe {
        match blocked {
            Blocked::Nothing => libc::sigemptyset(set.as_mut_ptr()),
            Blocked::AllButChildExits => {
                libc::sigfillset(set.as_mut_ptr());
                libc::sigdelset(set.as_mut_ptr(), libc::SIGCHLD)
            }
        };
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), ptr::null_mut());
    }
}
