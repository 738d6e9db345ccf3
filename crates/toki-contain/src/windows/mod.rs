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
    path::PathBuf,
};

use windows_sys::{Win32::Foundation::HANDLE, core::BOOL};

pub(crate) use self::{
    detach::detach,
    job::{Clue, kill_matching},
    limits::establish,
    running::{Killer, Running},
    supervisor::supervise,
};

/// The program that `candidate` names, if there is one. Batch files would need a shell.
pub(crate) fn executable(mut candidate: PathBuf) -> Option<PathBuf> {
    if !candidate.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) {
        candidate.add_extension("exe");
    }
    candidate.is_file().then_some(candidate)
}

/// Jobs have random names, so a record from another boot matches nothing.
pub(crate) fn boot() -> io::Result<String> {
    Ok("any".into())
}

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
///
/// `handle` is the result of a call that has just opened it, or has failed with null.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null()).into())?;
    // SAFETY: it is open, and has no other owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
