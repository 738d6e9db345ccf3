//! Reads how this process treats SIGHUP.

use std::{mem::MaybeUninit, ptr};

/// Returns whether this process ignores SIGHUP, as one started by `nohup` does.
pub fn is_hangup_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills in the present one. Zero is valid for every field.
    unsafe {
        libc::sigaction(libc::SIGHUP, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
