//! The Git objects of one format in a worker's store, and the Git commands that read them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Code, ObjectFormat, Problem, Result};

use crate::{bare, git::Git};

/// The part of a worker's store that holds the objects of one format, SHA-1 or SHA-256.
#[derive(Clone, Debug)]
pub(crate) struct ObjectDatabase {
    /// The store's folder.
    pub(crate) root: PathBuf,
    pub(crate) format: ObjectFormat,
}

/// How a blob is converted when it is written to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conversion {
    /// As the tree's `.gitattributes` say. This applies to a repository and its submodules.
    Attributes,
    /// Not at all. This applies to outside folders and the overlay.
    None,
}

impl ObjectDatabase {
    /// Returns the repository to use for `conversion`. The two share their objects, and differ only
    /// in their attributes.
    pub(crate) fn git_dir(&self, conversion: Conversion) -> PathBuf {
        self.root.join(match conversion {
            Conversion::Attributes => format!("{}.git", self.format),
            Conversion::None => format!("{}-verbatim.git", self.format),
        })
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.git_dir(Conversion::Attributes).join("objects")
    }

    pub(crate) fn git(&self) -> Git {
        self.git_with(Conversion::Attributes)
    }

    pub(crate) fn git_with(&self, conversion: Conversion) -> Git {
        Git::isolated(&self.git_dir(conversion)).env("GIT_OBJECT_DIRECTORY", self.folder())
    }

    pub(crate) fn temporary(&self) -> Result<tempfile::TempDir> {
        bare::temporary_folder_in(&self.root.join("tmp"))
    }

    /// If `problem` suggests damage, removes the packs that fail verification, so that the next run
    /// imports them again.
    pub(crate) fn remove_packs_if_corrupt(&self, problem: &Problem) {
        if problem.code == Code::SourceCorrupt {
            remove_damaged(self);
        }
    }
}

/// Removes every pack that fails `git index-pack --verify`.
fn remove_damaged(objects: &ObjectDatabase) {
    for pack in pack_files(objects, "pack") {
        let verified = objects.git().call("index-pack --verify").arg(&pack).run();
        // If Git could not be started, that says nothing about the pack.
        if verified.is_err_and(|problem| problem.message.contains("fatal:")) {
            remove_pack(&pack.with_extension("idx"));
        }
    }
}

/// Lists the files of the pack folder that have this extension.
pub(crate) fn pack_files(objects: &ObjectDatabase, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(objects.folder().join("pack")).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Removes a pack's files, its `index` first. Returns whether the index was removed.
pub(crate) fn remove_pack(index: &Path) -> bool {
    let removed = fs::remove_file(index).is_ok();
    if removed {
        for extension in ["pack", "json"] {
            _ = fs::remove_file(index.with_extension(extension));
        }
    }
    removed
}
