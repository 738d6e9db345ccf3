//! Keeps Toki's `cargo` shim away from commands and probes, which would enter Toki again through it.

use std::{
    env,
    ffi::{OsStr, OsString},
};

/// The file that marks a shim's folder.
pub const SHIM_RECORD: &str = "toki-shim.json";

/// A `PATH` without the folder of any home's shim.
pub fn without_shims(path: &OsStr) -> OsString {
    let kept = env::split_paths(path).filter(|folder| !folder.join(SHIM_RECORD).exists());
    env::join_paths(kept).unwrap_or_else(|_| path.to_owned())
}
