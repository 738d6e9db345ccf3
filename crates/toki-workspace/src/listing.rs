//! The files and folders that a source wants, checked against what this machine can hold.

use std::{
    collections::{HashMap, HashSet},
    path::{Component, Path},
};

use toki_model::{Code, Problem, Result};
use toki_source::{Entry, Kind, Tree};

use crate::{os, record::Record, stored::Place};

/// The most that common file systems allow in one name.
const LONGEST_NAME: usize = 255;

pub(crate) struct Listing {
    pub(crate) files: Vec<Entry>,
    pub(crate) folders: HashSet<Place>,
}

impl Listing {
    /// `folds_case` tells whether the file system takes `a` and `A` for one name.
    pub(crate) fn of(tree: &dyn Tree, folds_case: bool) -> Result<Self> {
        let (empty, files): (Vec<_>, Vec<_>) =
            tree.entries()?.into_iter().partition(|entry| entry.kind == Kind::Folder);
        let history = tree.metadata_paths();
        let occupied = files.iter().map(|file| &file.path).chain(&history);
        let innermost = (occupied.filter_map(|path| path.parent()))
            .chain(empty.iter().map(|folder| folder.path.as_path()))
            .chain([tree.root()]);
        let mut folders = HashSet::new();
        for folder in innermost {
            for folder in folder.ancestors() {
                if folders.contains(folder) {
                    break;
                }
                folders.insert(Place::from(folder));
            }
        }
        let listing = Self { files, folders };
        listing.check(tree.root(), folds_case)?;
        Ok(listing)
    }

    /// How many files a workspace with this record would have to write or remove.
    pub(crate) fn distance(&self, record: &Record) -> usize {
        let is_there = |entry: &&Entry| {
            record.files.get(entry.path.as_path()).is_some_and(|file| file.matches(entry))
        };
        self.files.len() + record.files.len() - 2 * self.files.iter().filter(is_there).count()
    }

    fn check(&self, root: &Path, folds_case: bool) -> Result<()> {
        let refuse = |path: &Path, why: &str| {
            Err(Problem::new(
                Code::PathUnsupported,
                format!("the worker cannot hold {}: {why}", shown(path, root)),
                "rename it, or choose a worker with another file system",
            ))
        };
        let files = self.files.iter().map(|file| file.path.as_path());
        if let Some(path) = files.clone().find(|path| self.folders.contains(*path)) {
            return refuse(path, "the source has both a file and a folder there");
        }
        let mut folded = HashMap::new();
        for path in files.chain(self.folders.iter().map(|folder| &**folder)) {
            let objection = match path.components().next_back() {
                None => None,
                Some(Component::Normal(name)) if name.len() > LONGEST_NAME => {
                    Some("its name is longer than 255 bytes")
                }
                Some(Component::Normal(name)) => os::objection(name),
                Some(_) => Some("it leaves the workspace"),
            };
            if let Some(why) = objection {
                return refuse(path, why);
            }
            if folds_case
                && let Some(twin) = folded.insert(path.to_string_lossy().to_lowercase(), path)
            {
                return refuse(path, &format!("only case tells it from {}", shown(twin, root)));
            }
        }
        Ok(())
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

    fn refusal(files: &[&str], folders: &[&str], folds_case: bool) -> Option<String> {
        let entry = |path: &&str| Entry {
            path: path.into(),
            kind: Kind::File,
            content: Digest::of(b""),
            object: None,
        };
        let listing = Listing {
            files: files.iter().map(entry).collect(),
            folders: folders.iter().map(Place::from).collect(),
        };
        listing.check(Path::new("r"), folds_case).err().map(|problem| problem.message)
    }

    #[test]
    fn names_that_differ_only_in_case_are_refused_where_they_would_collide() {
        assert_eq!(refusal(&["r/Makefile", "r/makefile"], &["r"], false), None);
        assert_eq!(
            refusal(&["r/Makefile", "r/makefile"], &["r"], true).unwrap(),
            "the worker cannot hold makefile: only case tells it from Makefile"
        );
        assert!(refusal(&["r/docs"], &["r", "r/Docs"], true).is_some());
    }

    #[test]
    fn no_path_may_leave_the_workspace_or_lead_through_a_link() {
        assert!(refusal(&["r/../x"], &["r", "r/.."], false).unwrap().contains("leaves"));
        assert!(refusal(&["r/a", "r/a/x"], &["r", "r/a"], false).unwrap().contains("both"));
    }

    #[test]
    fn a_path_beside_the_repository_is_shown_with_its_climb() {
        assert_eq!(shown(Path::new("a/dep/x"), Path::new("a/repo")), "../dep/x");
    }
}
