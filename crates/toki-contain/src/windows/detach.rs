//! Starts a process without its parent's console, job and handles.

use std::{io, os::windows::process::CommandExt, process::Command, ptr};

use windows_sys::Win32::{
    Foundation::{GetHandleInformation, HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::Threading::{
        CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, GetCurrentProcess, GetProcessHandleCount,
    },
};

use super::job;

/// The highest handle value to try. Handles are multiples of four.
const LAST_HANDLE: usize = 4 << 16;

/// The highest value to try if handles cannot be counted, as under Wine, which allocates the lowest
/// values first.
const LAST_UNCOUNTED_HANDLE: usize = 4 << 10;

/// Makes `command` start with its own console, no inherited handles and, if allowed, no job.
pub(crate) fn detach(command: &mut Command) -> io::Result<()> {
    make_handles_uninheritable();
    // An SSH session kills its job when it ends.
    let break_away = if job::may_break_away() { CREATE_BREAKAWAY_FROM_JOB } else { 0 };
    // A hidden console, since with none at all each of its children would open a window.
    command.creation_flags(CREATE_NO_WINDOW | break_away);
    Ok(())
}

/// Makes every handle of this process uninheritable.
///
/// The standard library passes on every inheritable handle, including those that this process
/// inherited. No documented call lists them, so this tries each value until it has seen them all.
pub(super) fn make_handles_uninheritable() {
    let mut count = 0;
    // SAFETY: a call that fails leaves the count alone.
    unsafe { GetProcessHandleCount(GetCurrentProcess(), &mut count) };
    let (count, last) = if count == 0 {
        (usize::MAX, LAST_UNCOUNTED_HANDLE)
    } else {
        (count as usize, LAST_HANDLE)
    };

    let candidates = (4..=last).step_by(4).map(ptr::without_provenance_mut);
    // SAFETY: a value that is no handle only gives an error.
    let open = candidates.filter(|handle| unsafe { GetHandleInformation(*handle, &mut 0) } != 0);
    for handle in open.take(count) {
        // SAFETY: this only clears a flag.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}
