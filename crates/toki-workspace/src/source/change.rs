//! One difference between a workspace's last source and its next.

use std::path::{Path, PathBuf};

use crate::files::shown;

/// A path, relative to the base, and how it changed.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) kind: ChangeKind,
    /// Whether it is a folder that was added or removed.
    pub(crate) is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeKind {
    Added,
    Removed,
    /// Only the file's contents changed.
    Edited,
    /// Whether the file is executable changed, and perhaps its contents.
    ModeChanged,
    /// A link has another target, or a file and a link took each other's place.
    Replaced,
}

impl Change {
    /// Says what happened, with the path as seen from the repository's `root`.
    pub(crate) fn describe(&self, root: &Path) -> String {
        let verb = match self.kind {
            ChangeKind::Added => "was added",
            ChangeKind::Removed => "was removed",
            ChangeKind::Edited | ChangeKind::ModeChanged | ChangeKind::Replaced => "changed",
        };
        format!("{} {verb}", shown(&self.path, root))
    }
}
