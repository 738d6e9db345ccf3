//! The files that stay in a workspace though they are neither source nor Cargo's.

use std::{
    collections::BTreeSet,
    fs,
    ops::Bound,
    path::{Path, PathBuf},
};

use toki_cargo::is_profile;
use toki_model::Result;

use crate::files::disk;

/// Whether a folder is marked as Cargo marks its target folders, and those in them for `--target`.
pub(crate) fn may_hold_profiles(folder: &Path) -> bool {
    ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|name| folder.join(name).exists())
}

/// The strays that must not be removed. Paths are relative to the base.
#[derive(Default)]
pub(crate) struct Preserved {
    /// The paths of the `keep` option, each with all that is below it.
    pub(crate) kept: Vec<PathBuf>,
    /// Cargo's profile folders, in which that option keeps nothing.
    pub(crate) profiles: Vec<PathBuf>,
    /// The files and folders that builds wrote in an output folder, besides what Cargo asked for.
    pub(crate) side_outputs: BTreeSet<PathBuf>,
}

impl Preserved {
    pub(crate) fn is_side_output(&self, path: &Path) -> bool {
        self.side_outputs.contains(path)
    }

    /// Returns the parts of these files and folders that are not preserved.
    pub(crate) fn removable(&self, base: &Path, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut removable = Vec::new();
        while let Some(path) = paths.pop() {
            let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
            let absolute = base.join(&path);
            // A custom command may have built where Toki keeps no record.
            let is_kept = is_in(&self.kept) && !is_in(&self.profiles) && !is_profile(&absolute);
            let leads_to_profile = self.profiles.iter().any(|profile| profile.starts_with(&path));
            if is_kept && !leads_to_profile && !may_hold_profiles(&absolute) {
                continue;
            }
            let is_folder = || fs::symlink_metadata(&absolute).is_ok_and(|found| found.is_dir());
            if (is_kept || self.leads_to_any(&path)) && is_folder() {
                paths.extend(disk::children(&absolute)?.iter().map(|it| path.join(it.file_name())));
            } else if !self.is_side_output(&path) {
                removable.push(path);
            }
        }
        Ok(removable)
    }

    /// Removes the parts of these files and folders that are not preserved.
    pub(crate) fn remove_others(&self, base: &Path, paths: Vec<PathBuf>) -> Result<()> {
        self.removable(base, paths)?.iter().try_for_each(|path| disk::remove(&base.join(path)))
    }

    /// Whether this path is preserved, or is above one that is.
    fn leads_to_any(&self, path: &Path) -> bool {
        let mut later =
            self.side_outputs.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        self.kept.iter().chain(later.next()).any(|preserved| preserved.starts_with(path))
    }
}
