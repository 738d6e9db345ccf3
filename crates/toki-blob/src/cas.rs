//! A worker's store of outputs by digest, which believes nothing that it has not just hashed.
//!
//! Several processes may share it. Whatever adds or judges a blob holds a shared lock and whatever
//! removes one holds it exclusively, so a verdict is never about a blob that has since been removed.

mod manifest;
#[cfg(test)]
mod tests;
mod upkeep;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use tempfile::NamedTempFile;
use toki_model::{Code, Digest, IoContext, Problem, Result};

pub use self::{
    manifest::{Manifest, Output},
    upkeep::Report,
};
use crate::{Blobs, create_private_folder, replace};

#[derive(Clone, Debug)]
pub struct Cas {
    folder: PathBuf,
    blobs: Blobs,
}

impl Cas {
    pub fn open(folder: &Path) -> Result<Self> {
        let cas = Self { folder: folder.to_owned(), blobs: Blobs::open(folder)? };
        create_private_folder(&cas.manifests())?;
        Ok(cas)
    }

    /// Stores a private copy of a file, durably, and gives its digest and size.
    pub fn put_file(&self, path: &Path) -> Result<(Digest, u64)> {
        // Opening a named pipe would wait for ever.
        if !fs::metadata(path).at("read", path)?.is_file() {
            let message = format!("{} is not a regular file", path.display());
            return Err(Problem::new(Code::Io, message, "name only regular files as outputs"));
        }
        let mut incoming = self.blobs.receive()?;
        let file = File::open(path).at("read", path)?;
        let size = pour(file, path, |bytes| incoming.write(bytes))?;
        let digest = incoming.digest();
        let _shared = self.lock(File::lock_shared)?;
        incoming.finish(&digest).map(|()| (digest, size))
    }

    /// Copies a blob to the file `into`, which appears only once the copy has the right digest.
    /// A wrong one drains the store.
    pub fn checkout(&self, digest: &Digest, into: &Path) -> Result<()> {
        let folder = into.parent().unwrap_or(Path::new("."));
        let mut copy = NamedTempFile::new_in(folder).at("write", into)?;
        let _shared = self.lock(File::lock_shared)?;
        self.read(digest, |bytes| copy.as_file_mut().write_all(bytes).at("write", into))?;
        // This only orders eviction, so failing at it is no reason to withhold the copy.
        _ = (File::options().write(true).open(self.blobs.path(digest)))
            .and_then(|blob| blob.set_modified(SystemTime::now()));
        copy.persist(into).map(drop).map_err(|failure| failure.error).at("write", into)
    }

    /// Why this store's workers must turn work away, if they must.
    pub fn drained(&self) -> Option<Problem> {
        let cause = match fs::read_to_string(self.marker()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            // That the marker exists is what counts. Its text only explains.
            read => read.ok().and_then(|text| text.trim().parse().ok()),
        };
        Some(self.corrupt(cause))
    }

    /// Streams a blob into `sink`, and then judges it. The caller holds the lock.
    fn read(&self, digest: &Digest, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let blob = self.blobs.open_blob(digest)?;
        let mut hasher = blake3::Hasher::new();
        pour(blob, &self.blobs.path(digest), |bytes| {
            hasher.update(bytes);
            sink(bytes)
        })?;
        if Digest::from(hasher.finalize()) == *digest {
            return Ok(());
        }
        // A full disk may still have room for an empty marker.
        let marker = self.marker();
        replace(&marker, format!("{digest}\n").as_bytes())
            .or_else(|_| File::create(&marker).map(drop).at("write", &marker))?;
        Err(self.corrupt(Some(*digest)))
    }

    fn corrupt(&self, cause: Option<Digest>) -> Problem {
        let blob = cause.map_or("a blob".to_owned(), |digest| format!("the blob {digest}"));
        Problem::new(
            Code::CasCorrupt,
            format!("{blob} in {} did not match its digest", self.folder.display()),
            "check the worker's disk and who writes there, then run `toki cas release` on it",
        )
    }

    /// Held until the file is dropped. Each holder opens its own, so threads exclude each other too.
    fn lock(&self, take: fn(&File) -> io::Result<()>) -> Result<File> {
        let path = self.folder.join("lock");
        let file = File::options().create(true).append(true).read(true).open(&path);
        file.and_then(|file| take(&file).map(|()| file)).at("lock", &path)
    }

    fn marker(&self) -> PathBuf {
        self.folder.join("drained")
    }

    fn manifests(&self) -> PathBuf {
        self.folder.join("manifests")
    }
}

/// Passes a file to `sink` piece by piece, and gives its size.
fn pour(mut file: File, path: &Path, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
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
