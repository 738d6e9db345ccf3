//! Hides Toki's `cargo` shim from commands and probes, which would otherwise start Toki again.

use std::{
    env,
    ffi::{OsStr, OsString},
};

/// The name of the file that marks a folder as holding Toki's shim.
pub const SHIM_MARKER_FILE: &str = "toki-shim.json";

/// Returns the `PATH` value `path` without the folders that hold a shim, of any Toki home.
pub fn without_shims(path: &OsStr) -> OsString {
    let kept = env::split_paths(path).filter(|folder| !folder.join(SHIM_MARKER_FILE).exists());
    env::join_paths(kept).unwrap_or_else(|_| path.to_owned())
}
