//! Maintenance of the whole store: verifying it, ending a drain, and evicting to a size budget.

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

/// The age below which nothing is evicted: an attempt stores its outputs first and uploads them
/// later.
pub(super) const MIN_EVICTION_AGE: Duration = Duration::from_secs(60 * 60);

/// The smallest size, in bytes, that a file is taken to occupy on disk.
const BLOCK: u64 = 4096;

/// The result of hashing every blob in a store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct VerifyReport {
    /// The number of blobs that were hashed.
    pub blobs: u64,
    /// Their total size in bytes.
    pub bytes: u64,
    /// The digests of the blobs whose content did not match.
    pub corrupt: Vec<Digest>,
    /// Whether the store is drained afterwards. If it is not, the corrupt blobs were removed.
    pub drained: bool,
}

impl Cas {
    /// Hashes every blob. A corrupt one drains the store.
    pub fn verify(&self) -> Result<VerifyReport> {
        let _shared = self.lock(File::lock_shared)?;
        let report = self.hash_all()?;
        Ok(VerifyReport { drained: self.drained()?.is_some(), ..report })
    }

    /// Ends a drain: removes every corrupt blob, and then the drain marker.
    pub fn release(&self) -> Result<VerifyReport> {
        let _exclusive = self.lock(File::lock)?;
        let report = self.hash_all()?;
        let bad = report.corrupt.iter().map(|digest| self.blobs.path(digest));
        for path in bad.chain([self.drain_marker()]) {
            remove(&path)?;
            if let Some(folder) = path.parent() {
                sync_folder(folder)?;
            }
        }
        Ok(report)
    }

    /// Evicts the least recently used blobs and manifests until the store fits `budget` bytes or
    /// only those of the last hour are left. Returns the number of bytes freed.
    pub fn prune(&self, budget: u64) -> Result<u64> {
        let _exclusive = self.lock(File::lock)?;
        let mut files = self.blob_files()?;
        files.extend(list(&self.manifest_folder())?);
        files.sort_by_key(|(_, metadata)| metadata.modified().ok());
        let disk_size = |metadata: &Metadata| metadata.len().max(BLOCK);
        let total: u64 = files.iter().map(|(_, metadata)| disk_size(metadata)).sum();
        let mut freed = 0;
        for (path, metadata) in &files {
            let idle = metadata.modified().ok().and_then(|time| time.elapsed().ok());
            if total - freed <= budget || idle.is_none_or(|idle| idle < MIN_EVICTION_AGE) {
                break;
            }
            remove(path)?;
            freed += disk_size(metadata);
        }
        Ok(freed)
    }

    fn hash_all(&self) -> Result<VerifyReport> {
        let mut report = VerifyReport::default();
        for (path, metadata) in self.blob_files()? {
            let named = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            // A file that is not at a digest's path can never be requested, so it is skipped.
            let Some(digest) = named.filter(|digest| self.blobs.path(digest) == path) else {
                continue;
            };
            match self.read_verified(&digest, |_| Ok(())) {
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

impl fmt::Display for VerifyReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { blobs, bytes, corrupt, drained } = self;
        write!(f, "blobs checked: {blobs} ({bytes} bytes); corrupt: {}", corrupt.len())?;
        let status = if *drained { "corrupt" } else { "removed" };
        for digest in corrupt {
            write!(f, "\n  {status} {digest}")?;
        }
        if *drained {
            f.write_str("\nthis store's workers take no work until `toki cas release`")?;
        }
        Ok(())
    }
}

/// Returns the entries of a folder with their metadata.
fn list(folder: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.at("list", folder)?.into_iter();
    // A manifest's temporary file may be gone by now.
    Ok(entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))).collect())
}
