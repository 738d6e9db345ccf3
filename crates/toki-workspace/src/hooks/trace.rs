//! The file that a hook writes about one unit.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use toki_model::Result;

use super::{settings::HookFolder, side_outputs::UnitName};
use crate::files::{FileState, Slot, StoredPath, disk, modified, storage};

/// The gap in the trace of a crate that was taken for plain, and turned out not to be.
pub(crate) const ASSEMBLY_GAP: &str = "its assembly may include files";

/// The extension of the trace of a unit that failed before its inputs were known. Such a trace serves
/// only to explain the failure.
const FAILED: &str = "failed";

/// The paths in a workspace that one run of rustc or of a build script used.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trace {
    pub(crate) package: String,
    pub(crate) unit: UnitName,
    /// None for a build script.
    pub(crate) compilation: Option<Compilation>,
    pub(crate) paths: Vec<UsedPath>,
    /// Why the unit may have used other paths too; none if it cannot have.
    pub(crate) gap: Option<String>,
}

/// The part of a trace that only rustc's has.
#[derive(Serialize, Deserialize)]
pub(crate) struct Compilation {
    /// The crate's id: the path that it has or would have as a library, relative to the base and
    /// with no extension.
    pub(crate) id: StoredPath,
    /// The ids of its direct dependencies.
    pub(crate) dependencies: Vec<StoredPath>,
    /// Whether it had no known way to read files that its dep-info leaves out, and was not traced.
    pub(crate) is_plain: bool,
    /// Whether it only wrote Rust's own formats, and so ran no linker.
    pub(crate) is_library: bool,
    /// Whether its own source turned out to have assembly that includes files.
    pub(crate) has_assembly_includes: bool,
}

/// A path that a unit used.
#[derive(Serialize, Deserialize)]
pub(crate) struct UsedPath {
    /// The path, relative to the base. Only its last component can be a link.
    pub(crate) path: StoredPath,
    pub(crate) access: Access,
    pub(crate) is_written: bool,
    /// What was there when the unit ended.
    pub(crate) state: FileState,
}

/// What a unit learnt about a path. Of two kinds of access to one path, the later here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Access {
    /// Only that it is in a folder that was listed.
    Entry,
    /// Whether it exists, its mode, or a link's target.
    Lookup,
    /// A file's contents or size too.
    Read,
    /// The same, and Cargo knows: it rebuilds the unit when the file is edited or removed.
    Compile,
    /// The names in a folder.
    List,
}

impl Trace {
    /// Saves the trace. If that fails the unit has none, and so counts as not observed.
    pub(super) fn save(&self, folder: &HookFolder) {
        _ = storage::save(&new_file(folder), self);
    }

    /// Saves the trace of a unit that failed, where [`read_traces`] passes it over.
    pub(super) fn save_failed(&self, folder: &HookFolder) {
        _ = storage::save(&new_file(folder).with_extension(FAILED), self);
    }

    /// Returns the paths at which the unit looked and found nothing.
    pub(crate) fn absent(&self) -> impl Iterator<Item = &Path> {
        let is_absent = |used: &&UsedPath| used.state == FileState::Absent && !used.is_written;
        self.paths.iter().filter(is_absent).map(|used| &*used.path)
    }

    /// Returns the paths that the unit wrote.
    pub(crate) fn written(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|used| used.is_written).map(|used| &*used.path)
    }
}

fn new_file(folder: &HookFolder) -> PathBuf {
    folder.traces().join(format!("{:x}", fastrand::u128(..)))
}

/// Reads the traces that a workspace's hooks have left, each with the time at which it was written.
pub(crate) fn read_traces(slot: &Slot) -> Result<Vec<(Trace, SystemTime)>> {
    let files = disk::children(&HookFolder(slot.hooks()).traces())?;
    Ok((files.iter())
        .filter(|file| file.path().extension() != Some(FAILED.as_ref()))
        .filter_map(|file| Some((storage::load(&file.path())?, modified(&file.metadata().ok()?))))
        .collect())
}

/// Reads those traces, and the ones of units that failed.
pub(crate) fn read_all_traces(slot: &Slot) -> Result<Vec<Trace>> {
    let files = disk::children(&HookFolder(slot.hooks()).traces())?;
    Ok(files.iter().filter_map(|file| storage::load(&file.path())).collect())
}

pub(crate) fn remove_traces(slot: &Slot) -> Result<()> {
    let files = disk::children(&HookFolder(slot.hooks()).traces())?;
    files.iter().try_for_each(|file| disk::remove(&file.path()))
}
