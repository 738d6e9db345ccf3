//! The watcher of a system without inotify, which never starts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::record::SourceRecord;

pub(super) enum Watcher {}

impl Watcher {
    pub(super) fn start(_: &Path, _: &SourceRecord) -> Option<Self> {
        None
    }

    pub(super) fn written_paths(&self) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }
}
