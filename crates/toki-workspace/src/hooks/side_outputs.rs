//! Removes what a unit wrote beside Cargo's files before it runs again, as a fresh build lacks that.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use crate::files::{FileState, StoredPath};

/// The side outputs of one unit that no other package wrote too. Paths are absolute.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SideOutputs {
    pub(crate) unit: UnitName,
    /// Each file and folder as it was before this run, in the order of their paths.
    pub(crate) paths: Vec<(StoredPath, FileState)>,
}

/// What a hook knows a unit by.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnitName {
    /// The script's `OUT_DIR` or rustc's `--out-dir`, relative to the base.
    pub(crate) out_dir: StoredPath,
    /// The name of the crate; none for a build script's run.
    pub(crate) crate_name: Option<String>,
    /// The hash that rustc adds to the names of its files, if it adds one.
    pub(crate) hash: Option<String>,
}

/// Removes a unit's side outputs. A file stays if it was written again in this run, and a folder if
/// it is not empty.
pub(super) fn remove_earlier(all: &[SideOutputs], unit: &UnitName) {
    let own = all.iter().filter(|outputs| outputs.unit == *unit);
    for (path, state) in own.flat_map(|outputs| outputs.paths.iter().rev()) {
        let path: &Path = path;
        if FileState::at(path) == *state {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
