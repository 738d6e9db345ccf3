//! Containment on Windows.

mod detach;
mod information;
mod job;
mod limits;
mod running;
mod supervisor;

use std::{
    io,
    os::windows::io::{FromRawHandle, OwnedHandle},
    path::{Path, PathBuf},
};

use windows_sys::{Win32::Foundation::HANDLE, core::BOOL};

pub(crate) use self::{
    detach::detach,
    job::{Selector, kill_matching},
    limits::establish,
    running::{KillHandle, Running},
    supervisor::supervise,
};

/// Returns the name of the file that holds the program called `program`. It always ends in `.exe`,
/// whatever `PATHEXT` lists, since a batch file would need a shell.
pub(crate) fn executable_name(program: &Path) -> PathBuf {
    if program.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) {
        program.into()
    } else {
        program.with_added_extension("exe")
    }
}

/// Returns a constant boot id. Jobs have random names, so a record from another boot matches nothing.
pub(crate) fn boot_id() -> io::Result<String> {
    Ok("any".into())
}

/// Converts the result of a Win32 call into an `io::Result`.
fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes ownership of a handle, or returns the last error if it is null.
///
/// # Safety
///
/// `handle` is the result of a call that has just opened it, or has failed with null.
unsafe fn own_handle(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null()).into())?;
    // SAFETY: it is open, and has no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
