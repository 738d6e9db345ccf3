//! The files and folders that a source wants.

use std::path::{Component, Path};

use foldhash::HashSet;
use toki_model::{Code, Problem, Result};
use toki_source::{Entry, Kind, Tree};

use crate::{record::Record, stored::Place};

pub(crate) struct Listing {
    pub(crate) files: Vec<Entry>,
    pub(crate) folders: HashSet<Place>,
    /// If not, `files` are those whose contents differ from one record's, and nothing else does.
    pub(crate) is_whole: bool,
}

impl Listing {
    /// The source as the difference from what this record holds, if that is known to be only edits.
    pub(crate) fn of_edits(tree: &dyn Tree, record: &Record) -> Option<Self> {
        let files = tree.edits_since(record.source?)?.to_vec();
        Some(Self { files, folders: record.folders.clone(), is_whole: false })
    }

    pub(crate) fn of(tree: &dyn Tree) -> Result<Self> {
        let (empty, files): (Vec<_>, Vec<_>) =
            tree.entries()?.into_iter().partition(|entry| entry.kind == Kind::Folder);
        let history = tree.metadata_paths();
        let occupied = files.iter().map(|file| &file.path).chain(&history);
        let innermost = (occupied.filter_map(|path| path.parent()))
            .chain(empty.iter().map(|folder| folder.path.as_path()))
            .chain([tree.root()]);
        let mut folders = HashSet::default();
        for folder in innermost {
            for folder in folder.ancestors() {
                if folders.contains(folder) {
                    break;
                }
                folders.insert(Place::from(folder));
            }
        }
        let listing = Self { files, folders, is_whole: true };
        listing.check(tree.root())?;
        Ok(listing)
    }

    /// How many files a workspace with this record would have to write or remove.
    pub(crate) fn distance(&self, record: &Record) -> usize {
        let is_there = |entry: &&Entry| {
            record.files.get(entry.path.as_path()).is_some_and(|file| file.matches(entry))
        };
        self.files.len() + record.files.len() - 2 * self.files.iter().filter(is_there).count()
    }

    /// A provider refuses names that the file system cannot hold. These are the paths that would
    /// make this crate write or remove something outside the workspace, whatever the provider.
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

/// A path below the base as its user knows it: from the repository's root, on one line.
pub(crate) fn shown(path: &Path, root: &Path) -> String {
    let shared = root.ancestors().enumerate().find(|(_, above)| path.starts_with(above));
    let (climbs, above) = shared.unwrap_or((0, Path::new("")));
    let rest = path.strip_prefix(above).unwrap_or(path).to_string_lossy();
    "../".repeat(climbs) + &rest.replace(char::is_control, "\u{fffd}")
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
            folders: folders.iter().map(Place::from).collect(),
            is_whole: true,
        };
        listing.check(Path::new("r")).err().map(|problem| problem.message)
    }

    #[test]
    fn no_path_may_leave_the_workspace_or_lead_through_a_link() {
        assert!(refusal(&["r/../x"], &["r", "r/.."]).unwrap().contains("leaves"));
        assert!(refusal(&["r/a", "r/a/x"], &["r", "r/a"]).unwrap().contains("both"));
    }

    #[test]
    fn a_path_beside_the_repository_is_shown_with_its_climb() {
        assert_eq!(shown(Path::new("a/dep/x"), Path::new("a/repo")), "../dep/x");
    }
}
