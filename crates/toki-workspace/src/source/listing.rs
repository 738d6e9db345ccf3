//! The files and folders that a source needs in a workspace.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use foldhash::HashSet;
use memchr::memmem;
use toki_cargo::profile_of_fingerprint;
use toki_model::{Code, Problem, Result};
use toki_source::{Entry, Kind, Tree};

use super::record::SourceRecord;
use crate::files::{StoredPath, shown};

/// A source's entries, by paths that are relative to the base.
pub(crate) struct Listing {
    pub(crate) files: Vec<Entry>,
    pub(crate) folders: HashSet<StoredPath>,
    /// The folders of Cargo's output that the source has, and `files` lacks.
    pub(crate) left_out: Vec<StoredPath>,
    /// If false, `files` are only those whose contents differ from one record's, and nothing else
    /// differs from it.
    pub(crate) is_whole: bool,
}

impl Listing {
    /// Lists the source as its difference from a record, if that is known to be only edits.
    pub(crate) fn of_edits(tree: &dyn Tree, record: &SourceRecord) -> Option<Self> {
        let files = tree.edits_since(record.identity?).filter(|_| record.left_out.is_empty())?;
        let folders = record.folders.clone();
        Some(Self { files: files.to_vec(), folders, left_out: Vec::new(), is_whole: false })
    }

    /// Lists the whole source.
    pub(crate) fn of(tree: &dyn Tree) -> Result<Self> {
        let (empty, mut files): (Vec<_>, Vec<_>) =
            tree.entries()?.into_iter().partition(|entry| entry.kind == Kind::Folder);
        let left_out = remove_build_output(&mut files);
        let metadata = tree.metadata_paths();
        let occupied = files.iter().map(|file| &file.path).chain(&metadata);
        let innermost = (occupied.filter_map(|path| path.parent()))
            .chain(empty.iter().map(|folder| folder.path.as_path()))
            .chain([tree.root()]);
        let mut folders = HashSet::default();
        for folder in innermost {
            for folder in folder.ancestors() {
                if folders.contains(folder) {
                    break;
                }
                folders.insert(StoredPath::from(folder));
            }
        }
        let listing = Self { files, folders, left_out, is_whole: true };
        listing.check(tree.root())?;
        Ok(listing)
    }

    /// Returns how many files a workspace with this record would have to write or remove.
    pub(crate) fn distance(&self, record: &SourceRecord) -> usize {
        let is_there = |entry: &&Entry| {
            record.files.get(entry.path.as_path()).is_some_and(|file| file.matches(entry))
        };
        self.files.len() + record.files.len() - 2 * self.files.iter().filter(is_there).count()
    }

    /// Refuses paths that would make this crate write or remove something outside the workspace.
    /// Names that the file system cannot hold are refused by the [`Tree`].
    fn check(&self, root: &Path) -> Result<()> {
        let mut files = self.files.iter().map(|file| file.path.as_path());
        let leaves = |path: &&Path| {
            path.components().next_back().is_some_and(|last| !matches!(last, Component::Normal(_)))
        };
        let outside = files.clone().chain(self.folders.iter().map(|folder| &**folder)).find(leaves);
        let (path, why) = match (outside, files.find(|path| self.folders.contains(*path))) {
            (Some(path), _) => (path, "it leaves the workspace"),
            (_, Some(path)) => (path, "the source has both a file and a folder there"),
            (None, None) => return Ok(()),
        };
        Err(Problem::new(
            Code::PathUnsupported,
            format!("the worker cannot write {}: {why}", shown(path, root)),
            "rename or remove it",
        ))
    }
}

/// Removes the profile folders that hold Cargo's fingerprints, and returns them. Cargo would take
/// the programs in such a folder for the result of building this source.
fn remove_build_output(files: &mut Vec<Entry>) -> Vec<StoredPath> {
    let finder = memmem::Finder::new("fingerprint");
    let profiles: BTreeSet<StoredPath> = (files.iter())
        .filter(|file| finder.find(file.path.as_os_str().as_encoded_bytes()).is_some())
        .filter_map(|file| Some(profile_of_fingerprint(&file.path)?.into()))
        .collect();
    if !profiles.is_empty() {
        let is_output = |path: &Path| path.ancestors().any(|above| profiles.contains(above));
        files.retain(|file| !is_output(&file.path) && !file.path.ends_with(".rustc_info.json"));
    }
    profiles.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use toki_model::Digest;

    use super::*;

    fn refusal(files: &[&str], folders: &[&str]) -> Option<String> {
        let entry = |path: &&str| Entry {
            path: path.into(),
            kind: Kind::File,
            content: Digest::of(b""),
            object: None,
        };
        let listing = Listing {
            files: files.iter().map(entry).collect(),
            folders: folders.iter().map(StoredPath::from).collect(),
            left_out: Vec::new(),
            is_whole: true,
        };
        listing.check(Path::new("r")).err().map(|problem| problem.message)
    }

    #[test]
    fn no_path_may_leave_the_workspace_or_lead_through_a_link() {
        assert!(refusal(&["r/../x"], &["r", "r/.."]).unwrap().contains("leaves"));
        assert!(refusal(&["r/a", "r/a/x"], &["r", "r/a"]).unwrap().contains("both"));
    }
}
