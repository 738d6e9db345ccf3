//! The file through which hooks tell the collector what they saw: one JSON entry a line.
//!
//! It lives for one attempt, and both ends are the same executable, so it carries no version.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::records::Gap;

pub(crate) struct Journal {
    path: PathBuf,
}

impl Journal {
    pub(crate) fn in_folder(folder: &Path) -> Self {
        Self::at(folder.join("journal.jsonl"))
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub(crate) fn create(&self) -> io::Result<()> {
        File::create(&self.path).map(drop)
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.exists()
    }

    pub(crate) fn writer(&self) -> Writer<'_> {
        // Windows cannot lock a file that is open only for appending.
        let file = File::options().read(true).append(true).open(&self.path);
        Writer { journal: self, file: file.ok() }
    }

    /// Gives `take` each entry, up to the first that is damaged.
    pub(crate) fn read<E: DeserializeOwned>(&self, mut take: impl FnMut(E)) -> Result<(), Gap> {
        let file = File::open(&self.path)
            .map_err(|_| "the results could not be saved; the worker's disk may be full, or its files deleted")?;
        BufReader::new(file).lines().try_for_each(|line| {
            let entry = line.ok().and_then(|line| serde_json::from_str(&line).ok());
            entry.map(&mut take).ok_or_else(|| "the saved results are damaged".to_owned())
        })
    }
}

pub(crate) struct Writer<'a> {
    journal: &'a Journal,
    file: Option<File>,
}

impl Writer<'_> {
    /// Appends in one write, so that entries of different processes do not mix.
    ///
    /// A failure must not stop the tests, and must not go unnoticed, so it removes the journal.
    /// That works even on a full disk.
    pub(crate) fn append(&mut self, entry: &impl Serialize) {
        let mut line = serde_json::to_vec(entry).expect("an entry has only text, and no map");
        line.push(b'\n');
        if self.file.as_ref().is_none_or(|file| write_at_end(file, &line).is_err()) {
            _ = fs::remove_file(&self.journal.path);
        }
    }
}

/// Appends `bytes`. On Windows it holds the file's lock meanwhile, since Wine finds the end and
/// writes there in two steps, and simultaneous appends would overwrite one another.
fn write_at_end(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    if !cfg!(windows) {
        return file.write_all(bytes);
    }
    file.lock()?;
    let written = file.write_all(bytes);
    // Wine reports an error although it has unlocked the file.
    _ = file.unlock();
    written
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn simultaneous_writers_lose_no_entry() {
        const WRITERS: usize = 8;
        const ENTRIES: usize = 500;
        let folder = tempfile::tempdir().unwrap();
        let journal = &Journal::in_folder(folder.path());
        journal.create().unwrap();
        thread::scope(|scope| {
            for first in (0..WRITERS).map(|writer| writer * ENTRIES) {
                scope.spawn(move || {
                    let mut writer = journal.writer();
                    for entry in first..first + ENTRIES {
                        writer.append(&entry);
                    }
                });
            }
        });
        let mut entries = Vec::<usize>::new();
        journal.read(|entry| entries.push(entry)).unwrap();
        entries.sort_unstable();
        assert!(entries.iter().copied().eq(0..WRITERS * ENTRIES), "{} entries", entries.len());
    }
}
