//! A worker's content-addressed store (CAS) of command outputs. Every read verifies the digest.
//!
//! Several processes may share it. Adding or verifying a blob takes a shared lock and removing one
//! takes it exclusively, so a blob is never reported corrupt after it has been removed.

mod maintenance;
mod manifest;
#[cfg(test)]
mod tests;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use tempfile::NamedTempFile;
use toki_model::{Code, Digest, IoContext, Problem, Result};

pub use self::{
    maintenance::VerifyReport,
    manifest::{Manifest, ManifestEntry},
};
use crate::{BlobFolder, create_private_folder, replace};

/// A handle on a content-addressed store.
///
/// Finding a corrupt blob *drains* the store: a marker file is written, and the workers that use
/// the store refuse work until [`Cas::release`] removes it.
#[derive(Clone, Debug)]
pub struct Cas {
    folder: PathBuf,
    blobs: BlobFolder,
}

impl Cas {
    /// Opens the store in `folder`, creating it if it does not exist.
    pub fn open(folder: &Path) -> Result<Self> {
        let cas = Self { folder: folder.to_owned(), blobs: BlobFolder::open(folder)? };
        cas.repair().map(|()| cas)
    }

    /// Creates again the folders of the store that have been deleted.
    pub fn repair(&self) -> Result<()> {
        self.blobs.create_folders().and_then(|()| create_private_folder(&self.manifest_folder()))
    }

    /// Durably stores a copy of a regular file, and returns its digest and size in bytes.
    pub fn put_file(&self, path: &Path) -> Result<(Digest, u64)> {
        // Opening a named pipe would wait for ever.
        if !fs::metadata(path).at("read", path)?.is_file() {
            let message = format!("{} is not a regular file", path.display());
            return Err(Problem::new(Code::Io, message, "name only regular files as outputs"));
        }
        let mut incoming = self.blobs.receive()?;
        let file = File::open(path).at("read", path)?;
        let size = read_chunks(file, path, |bytes| incoming.write(bytes))?;
        let digest = incoming.digest();
        let _shared = self.lock(File::lock_shared)?;
        incoming.finish(&digest).map(|()| (digest, size))
    }

    /// Copies a blob to the file `into`, which appears only once the copy has the right digest.
    /// A wrong digest drains the store.
    pub fn checkout(&self, digest: &Digest, into: &Path) -> Result<()> {
        let folder = into.parent().unwrap_or(Path::new("."));
        let mut copy = NamedTempFile::new_in(folder).at("write", into)?;
        let _shared = self.lock(File::lock_shared)?;
        self.read_verified(digest, |bytes| copy.as_file_mut().write_all(bytes).at("write", into))?;
        // The modification time only orders eviction, so failing to update it is not an error.
        _ = (File::options().write(true).open(self.blobs.path(digest)))
            .and_then(|blob| blob.set_modified(SystemTime::now()));
        copy.persist(into).map(drop).map_err(|failure| failure.error).at("write", into)
    }

    /// Returns the error with which workers must refuse work if the store is drained. Fails if the
    /// store's folder cannot be searched, since that says nothing of its blobs.
    pub fn drained(&self) -> Result<Option<Problem>> {
        let marker = self.drain_marker();
        Ok(marker.try_exists().at("read", &self.folder)?.then(|| {
            // An unreadable marker still drains the store: its text only names the corrupt blob.
            let text = fs::read_to_string(&marker).unwrap_or_default();
            self.corruption_error(text.trim().parse().ok())
        }))
    }

    /// Streams a blob into `sink`, then checks its digest and drains the store if that is wrong.
    /// The caller must hold the lock.
    fn read_verified(
        &self,
        digest: &Digest,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let blob = self.blobs.open_blob(digest)?;
        let mut hasher = blake3::Hasher::new();
        read_chunks(blob, &self.blobs.path(digest), |bytes| {
            hasher.update(bytes);
            sink(bytes)
        })?;
        if Digest::from(hasher.finalize()) == *digest {
            return Ok(());
        }
        // A full disk may still have room for an empty marker.
        let drain_marker = self.drain_marker();
        replace(&drain_marker, format!("{digest}\n").as_bytes())
            .or_else(|_| File::create(&drain_marker).map(drop).at("write", &drain_marker))?;
        Err(self.corruption_error(Some(*digest)))
    }

    /// Returns the error for a corrupt blob. `cause` is its digest, if known.
    fn corruption_error(&self, cause: Option<Digest>) -> Problem {
        let blob = cause.map_or("a blob".to_owned(), |digest| format!("the blob {digest}"));
        Problem::new(
            Code::CasCorrupt,
            format!("{blob} in {} did not match its digest", self.folder.display()),
            "check the worker's disk and who writes there, then run `toki cas release` on it",
        )
    }

    /// Locks the store until the returned file is dropped. Each call opens the lock file anew, so
    /// threads of one process exclude each other too.
    fn lock(&self, take: fn(&File) -> io::Result<()>) -> Result<File> {
        let path = self.folder.join("lock");
        let file = File::options().create(true).append(true).read(true).open(&path);
        file.and_then(|file| take(&file).map(|()| file)).at("lock", &path)
    }

    /// Returns the path of the file whose existence means that the store is drained.
    fn drain_marker(&self) -> PathBuf {
        self.folder.join("drained")
    }

    fn manifest_folder(&self) -> PathBuf {
        self.folder.join("manifests")
    }
}

/// Passes a file to `sink` in chunks, and returns its size in bytes.
fn read_chunks(
    mut file: File,
    path: &Path,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut buffer = vec![0; 256 << 10];
    let mut size = 0;
    loop {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(size),
            Ok(length) => {
                sink(&buffer[..length])?;
                size += length as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error).at("read", path),
        }
    }
}
