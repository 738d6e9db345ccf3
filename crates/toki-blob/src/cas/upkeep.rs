//! Checks the whole store, lifts a drain, and keeps the store within a budget.

use std::{
    fmt,
    fs::{self, File, Metadata},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;
use toki_model::{Code, Digest, IoContext, Result};

use super::Cas;
use crate::{durable::remove, sync_folder};

/// An attempt stores its outputs first and sends them later, so nothing this new is evicted.
pub(super) const IN_USE_FOR: Duration = Duration::from_secs(60 * 60);

/// The least that a file takes on disk.
const BLOCK: u64 = 4096;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// How many blobs were hashed, and their size.
    pub blobs: u64,
    pub bytes: u64,
    /// Those that did not match their digests.
    pub corrupt: Vec<Digest>,
    /// Whether the store turns work away now. If it does not, the corrupt blobs were removed.
    pub drained: bool,
}

impl Cas {
    /// Hashes every blob. A bad one drains the store.
    pub fn verify(&self) -> Result<Report> {
        let _shared = self.lock(File::lock_shared)?;
        let report = self.hash_all()?;
        Ok(Report { drained: self.drained().is_some(), ..report })
    }

    /// Removes every bad blob, and then the marker.
    pub fn release(&self) -> Result<Report> {
        let _exclusive = self.lock(File::lock)?;
        let report = self.hash_all()?;
        let bad = report.corrupt.iter().map(|digest| self.blobs.path(digest));
        for path in bad.chain([self.marker()]) {
            remove(&path)?;
            path.parent().map_or(Ok(()), sync_folder)?;
        }
        Ok(report)
    }

    /// Evicts the least recently used blobs and manifests until the store fits `budget` bytes or
    /// only those of the last hour are left. Gives the bytes freed.
    pub fn prune(&self, budget: u64) -> Result<u64> {
        let _exclusive = self.lock(File::lock)?;
        let mut files = self.blob_files()?;
        files.extend(list(&self.manifests())?);
        files.sort_by_key(|(_, metadata)| metadata.modified().ok());
        let weight = |metadata: &Metadata| metadata.len().max(BLOCK);
        let total: u64 = files.iter().map(|(_, metadata)| weight(metadata)).sum();
        let mut freed = 0;
        for (path, metadata) in &files {
            let idle = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            if total - freed <= budget || idle.is_none_or(|idle| idle < IN_USE_FOR) {
                break;
            }
            remove(path)?;
            freed += weight(metadata);
        }
        Ok(freed)
    }

    fn hash_all(&self) -> Result<Report> {
        let mut report = Report::default();
        for (path, metadata) in self.blob_files()? {
            let named = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            // A stray file is no blob: nothing can ask for it.
            let Some(digest) = named.filter(|digest| self.blobs.path(digest) == path) else {
                continue;
            };
            match self.read(&digest, |_| Ok(())) {
                Err(problem) if problem.code == Code::CasCorrupt => report.corrupt.push(digest),
                read => read?,
            }
            report.blobs += 1;
            report.bytes += metadata.len();
        }
        report.corrupt.sort();
        Ok(report)
    }

    fn blob_files(&self) -> Result<Vec<(PathBuf, Metadata)>> {
        let mut files = Vec::new();
        for (folder, metadata) in list(self.blobs.folder())? {
            if metadata.is_dir() {
                files.extend(list(&folder)?.into_iter().filter(|(_, file)| !file.is_dir()));
            }
        }
        Ok(files)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { blobs, bytes, corrupt, drained } = self;
        write!(f, "blobs checked: {blobs} ({bytes} bytes); corrupt: {}", corrupt.len())?;
        let fate = if *drained { "corrupt" } else { "removed" };
        corrupt.iter().try_for_each(|digest| write!(f, "\n  {fate} {digest}"))?;
        if *drained {
            f.write_str("\nthis store's workers take no work until `toki cas release`")?;
        }
        Ok(())
    }
}

fn list(folder: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.at("list", folder)?.into_iter();
    // A manifest's temporary file may be gone by now.
    Ok(entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))).collect())
}
