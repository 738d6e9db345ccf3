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

/// The folder's name is the layout's version.
const LAYOUT: &str = "v1";

/// No live upload leaves its file untouched for so long.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug)]
pub struct Blobs {
    stored: PathBuf,
    incoming: PathBuf,
}

impl Blobs {
    pub fn open(folder: &Path) -> Result<Self> {
        let blobs = Self { stored: folder.join(LAYOUT), incoming: folder.join("incoming") };
        create_private_folder(&blobs.stored)?;
        create_private_folder(&blobs.incoming)?;
        for entry in fs::read_dir(&blobs.incoming).at("list", &blobs.incoming)?.flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                // Another process may be removing it too.
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(blobs)
    }

    /// Starts a blob that arrives in pieces. Dropping it leaves nothing behind.
    pub fn receive(&self) -> Result<Incoming> {
        let file = self.scratch_file()?;
        Ok(Incoming { blobs: self.clone(), file, hasher: blake3::Hasher::new() })
    }

    /// Opens a blob for a reader that checks its digest itself.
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

    fn keep(&self, file: NamedTempFile, path: &Path) -> Result<()> {
        if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
            create_private_folder(folder)?;
            sync_folder(&self.stored)?;
        }
        persist(file, path)
    }

    /// The folder that holds every blob, one level down.
    pub(crate) fn folder(&self) -> &Path {
        &self.stored
    }

    pub(crate) fn path(&self, digest: &Digest) -> PathBuf {
        let name = digest.to_string();
        self.stored.join(&name[..2]).join(name)
    }
}

#[derive(Debug)]
pub struct Incoming {
    blobs: Blobs,
    file: NamedTempFile,
    hasher: blake3::Hasher,
}

impl Incoming {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.file.as_file_mut().write_all(bytes).at("write in", &self.blobs.incoming)
    }

    /// The digest of what has arrived so far.
    pub fn digest(&self) -> Digest {
        self.hasher.finalize().into()
    }

    /// Makes the blob durable, if it is the `expected` one. It replaces a damaged copy.
    pub fn finish(self, expected: &Digest) -> Result<()> {
        let found = self.digest();
        if found != *expected {
            let message = format!("the bytes sent as {expected} have the digest {found}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        self.blobs.keep(self.file, &self.blobs.path(expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_under_another_digest_leave_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = Blobs::open(folder.path()).unwrap();
        let mut incoming = blobs.receive().unwrap();
        incoming.write(b"one").unwrap();
        assert_eq!(incoming.finish(&Digest::of(b"two")).unwrap_err().code, Code::InvalidRequest);
        assert_eq!(fs::read_dir(&blobs.stored).unwrap().count(), 0);
        assert_eq!(fs::read_dir(&blobs.incoming).unwrap().count(), 0);
    }
}
