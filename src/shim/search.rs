//! Searches a `PATH` for a program.

use std::{ffi::OsStr, path::PathBuf};

/// Returns every executable called `name` on this `PATH`, in the order of its folders.
pub(super) fn on_path(name: &str, path: &OsStr) -> impl Iterator<Item = PathBuf> {
    which::which_in_global(name, Some(path)).into_iter().flatten()
}
