//! A small file in the object cache that saves work in the next run. Losing it costs only time.

use std::{fs, path::PathBuf};

use super::Snapshot;
use crate::object_cache::save_metadata;

/// A file of lines, for one checkout and purpose.
pub(super) struct Memo(PathBuf);

impl Memo {
    pub(super) fn of(snapshot: &Snapshot, purpose: &str) -> Self {
        Self(snapshot.cache.metadata_file(snapshot.repository.folder(), purpose))
    }

    /// Returns the first line and the others; none if the file is missing or was cut.
    pub(super) fn load(&self) -> Option<(String, Vec<String>)> {
        let text = fs::read_to_string(&self.0).ok()?;
        let mut lines = text.strip_suffix('\0')?.lines().map(str::to_owned);
        Some((lines.next()?, lines.collect()))
    }

    pub(super) fn save<'a>(&self, first: &str, others: impl IntoIterator<Item = &'a String>) {
        let text = others.into_iter().fold(format!("{first}\n"), |text, line| text + line + "\n");
        save_metadata(&self.0, &(text + "\0"));
    }
}
