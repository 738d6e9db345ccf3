//! Finds the executable of this process.

use std::{io, path::PathBuf};

/// Returns a path by which this process and its descendants can run this program.
///
/// On Linux the path is valid for as long as this process lives, even after the executable was
/// replaced or deleted. Other systems have no such path, so there it is the executable's own.
pub fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok(format!("/proc/{}/exe", std::process::id()).into())
    } else {
        std::env::current_exe()
    }
}
