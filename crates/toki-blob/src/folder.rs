//! A folder of blobs, each named by its digest. Several processes may share it.

mod objects;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;
use toki_model::{Code, Digest, IoContext, Problem, Result};

use crate::durable::{create_private_folder, persist, sync_folder};

/// The name of the subfolder that holds the blobs, which is the version of its layout.
const LAYOUT: &str = "v1";

/// The age at which a temporary file is deleted. No live upload is idle for so long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A folder of blobs. Each is written to a temporary file and renamed into place when complete.
#[derive(Clone, Debug)]
pub struct BlobFolder {
    /// The folder of complete blobs, grouped by the first two digits of their digests.
    stored: PathBuf,
    /// The folder of temporary files.
    incoming: PathBuf,
}

impl BlobFolder {
    /// Opens or creates the folder, and deletes the temporary files of abandoned uploads.
    pub fn open(folder: &Path) -> Result<Self> {
        let blobs = Self { stored: folder.join(LAYOUT), incoming: folder.join("incoming") };
        blobs.create_folders()?;
        for entry in fs::read_dir(&blobs.incoming).at("list", &blobs.incoming)?.flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                // Another process may be removing it too.
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(blobs)
    }

    /// Creates the subfolders that do not exist.
    pub(crate) fn create_folders(&self) -> Result<()> {
        create_private_folder(&self.stored).and_then(|()| create_private_folder(&self.incoming))
    }

    /// Starts writing a blob.
    pub fn receive(&self) -> Result<BlobWriter> {
        let file = self.scratch_file()?;
        Ok(BlobWriter { blobs: self.clone(), file, hasher: blake3::Hasher::new() })
    }

    /// Opens a blob without verifying it: the caller must check the digest.
    pub fn open_blob(&self, digest: &Digest) -> Result<File> {
        let path = self.path(digest);
        File::open(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Problem::new(
                Code::NotFound,
                format!("there is no blob {digest}"),
                "it was evicted; run the command again",
            ),
            _ => Problem::io("read", &path, &error),
        })
    }

    fn scratch_file(&self) -> Result<NamedTempFile> {
        NamedTempFile::new_in(&self.incoming).at("write in", &self.incoming)
    }

    /// Durably moves a finished temporary file to `path`.
    fn persist_at(&self, file: NamedTempFile, path: &Path) -> Result<()> {
        if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
            create_private_folder(folder)?;
            sync_folder(&self.stored)?;
        }
        persist(file, path)
    }

    /// Returns the folder whose subfolders hold the blobs.
    pub(crate) fn folder(&self) -> &Path {
        &self.stored
    }

    pub(crate) fn path(&self, digest: &Digest) -> PathBuf {
        let name = digest.to_string();
        self.stored.join(&name[..2]).join(name)
    }
}

/// A blob that is being written and hashed. Dropping it deletes the temporary file.
#[derive(Debug)]
pub struct BlobWriter {
    blobs: BlobFolder,
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl BlobWriter {
    /// Appends bytes to the blob.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.file.as_file_mut().write_all(bytes).at("write in", &self.blobs.incoming)
    }

    /// Returns the digest of the bytes written so far.
    pub fn digest(&self) -> Digest {
        self.hasher.finalize().into()
    }

    /// Durably stores the blob, replacing any existing copy, which may be damaged. Fails if its
    /// digest is not `expected`.
    pub fn finish(self, expected: &Digest) -> Result<()> {
        let found = self.digest();
        if found != *expected {
            let message = format!("the bytes sent as {expected} have the digest {found}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        self.blobs.persist_at(self.file, &self.blobs.path(expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_under_another_digest_leave_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = BlobFolder::open(folder.path()).unwrap();
        let mut incoming = blobs.receive().unwrap();
        incoming.write(b"one").unwrap();
        assert_eq!(incoming.finish(&Digest::of(b"two")).unwrap_err().code, Code::InvalidRequest);
        assert_eq!(fs::read_dir(&blobs.stored).unwrap().count(), 0);
        assert_eq!(fs::read_dir(&blobs.incoming).unwrap().count(), 0);
    }
}
