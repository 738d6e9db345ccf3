//! Recognises the folders that hold Cargo's build output, whose untracked files are never source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use bstr::{BString, ByteSlice};

use crate::listing::{self, to_native};

/// The words by which Cargo's `CACHEDIR.TAG` differs from that of other tools.
const TAG_COMMENT: &str = "cache directory tag created by cargo.";

/// A finder of the build output among the untracked files below one folder.
pub(super) struct BuildOutputFinder<'a> {
    root: &'a Path,
    /// Whether each folder that has been examined is build output.
    examined: BTreeMap<BString, bool>,
}

impl<'a> BuildOutputFinder<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self { root, examined: BTreeMap::new() }
    }

    /// Whether `path` lies in a folder of build output. The root itself never counts as one.
    pub(super) fn covers(&mut self, path: &[u8]) -> bool {
        listing::folders(path).any(|folder| {
            let examine = || is_build_output(&self.root.join(to_native(folder)));
            *self.examined.entry(folder.into()).or_insert_with(examine)
        })
    }

    /// Returns the outermost folder around each path that was covered.
    pub(super) fn into_folders(self) -> BTreeSet<BString> {
        self.examined.into_iter().filter_map(|(folder, found)| found.then_some(folder)).collect()
    }
}

/// Whether this is a target or build folder, or a profile's folder within one.
///
/// Cargo tags only a folder that it creates itself, so it is also known by the other files that
/// Cargo keeps there. With `--target-dir .` those lie beside a manifest, whose folder stays source.
pub(super) fn is_build_output(folder: &Path) -> bool {
    let is_marked = has_cargo_tag(folder)
        || folder.join(".rustc_info.json").is_file()
        || is_profile_folder(folder);
    is_marked && !folder.join("Cargo.toml").exists()
}

fn has_cargo_tag(folder: &Path) -> bool {
    let (tag, mut start) = (folder.join("CACHEDIR.TAG"), Vec::new());
    tag.is_file()
        && File::open(tag).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok()
        && start.contains_str(TAG_COMMENT)
}

/// Whether this is a folder such as `target/debug`. On NFS, Cargo makes no lock files, and only the
/// fingerprints show it: in one folder or, from Cargo 1.100, in `build/PACKAGE/UNIT/`.
fn is_profile_folder(folder: &Path) -> bool {
    [".cargo-lock", ".cargo-build-lock"].iter().any(|lock| folder.join(lock).is_file())
        || [".fingerprint", "deps"].iter().all(|name| folder.join(name).is_dir())
        || (children(folder.join("build")).flat_map(children))
            .any(|unit| unit.join("fingerprint/invoked.timestamp").is_file())
}

/// Lists a folder, or nothing if it cannot be read.
fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
