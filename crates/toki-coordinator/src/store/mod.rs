//! The blob store: the ledger indexes blobs by digest, and a folder or a bucket holds the large
//! ones.

pub(crate) mod backup;
pub(crate) mod bucket;
pub(crate) mod collection;
pub(crate) mod location;
pub(crate) mod marker;
mod seeds;

use std::{
    io::{self, Read},
    sync::{Arc, OnceLock},
};

use toki_blob::{ObjectName, ObjectWriter, Objects};
use toki_ledger::{BlobAddress, Ledger};
use toki_model::{Code, Digest, Problem, Result};

/// A store of blobs by digest, over the ledger and an object store. Its methods block.
pub(crate) struct BlobStore {
    ledger: Ledger,
    objects: Arc<dyn Objects>,
    /// A cache of [`Ledger::ledger_id`].
    ledger_id: OnceLock<u64>,
}

impl BlobStore {
    pub(crate) fn new(ledger: &Ledger, objects: Arc<dyn Objects>) -> Self {
        Self { ledger: ledger.new_handle(), objects, ledger_id: OnceLock::new() }
    }

    /// Stores these bytes durably, and returns their digest.
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let mut upload = self.receive(digest)?;
        upload.write(bytes)?;
        self.commit(upload).map(|()| digest)
    }

    /// Starts uploading a blob that arrives in chunks.
    pub(crate) fn receive(&self, digest: Digest) -> Result<Upload> {
        // A shared store that is gone may be unmounted, and one made here would be no other's.
        if !self.ledger.is_shared() {
            self.objects.repair()?;
        }
        Upload::start(&*self.objects, digest, self.ledger_id()?)
    }

    /// Finishes an upload. On success the blob is durable, and the ledger may refer to it.
    pub(crate) fn commit(&self, upload: Upload) -> Result<()> {
        let (name, size) = upload.finish()?;
        if let Some(replaced) = self.ledger.record_object(&name, size)? {
            // If this fails, the object is an orphan, which a collection deletes.
            _ = self.objects.remove(&replaced);
        }
        Ok(())
    }

    /// Opens a blob for reading. The caller must check its digest.
    pub(crate) fn open(&self, digest: &Digest) -> Result<Box<dyn Read + Send>> {
        let mut missed = None;
        loop {
            match self.ledger.locate_blob(digest)? {
                BlobAddress::Inline(bytes) => return Ok(Box::new(io::Cursor::new(bytes))),
                BlobAddress::Object(name) if missed == Some(name) => return Err(lost(digest)),
                BlobAddress::Object(name) => match self.objects.open(&name)? {
                    Some(reader) => return Ok(reader),
                    // Another upload may have just replaced the object, so look it up again.
                    None => missed = Some(name),
                },
                BlobAddress::Expired => return Err(expired(digest)),
                BlobAddress::Unknown => {
                    let message = format!("there is no blob {digest}");
                    return Err(Problem::new(Code::NotFound, message, "run the command again"));
                }
            }
        }
    }

    /// Reads a whole blob into `bytes`, replacing their contents, and checks its digest.
    pub(crate) fn read(&self, digest: &Digest, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
        self.open(digest)?.read_to_end(bytes).map_err(unavailable)?;
        if Digest::of(bytes) != *digest {
            let message = format!("the stored copy of blob {digest} is damaged");
            let hint = "check the disk or bucket that --blobs names";
            return Err(Problem::new(Code::StateCorrupt, message, hint));
        }
        Ok(())
    }

    fn ledger_id(&self) -> Result<u64> {
        match self.ledger_id.get() {
            Some(&ledger_id) => Ok(ledger_id),
            None => self.ledger.ledger_id().inspect(|&ledger_id| _ = self.ledger_id.set(ledger_id)),
        }
    }
}

/// An object being uploaded. It appears in the store only if its bytes have the digest in its name.
pub(crate) struct Upload {
    name: ObjectName,
    draft: Box<dyn ObjectWriter>,
    hasher: blake3::Hasher,
}

impl Upload {
    fn start(objects: &dyn Objects, digest: Digest, ledger_id: u64) -> Result<Self> {
        let serial = getrandom::u64().map_err(Problem::internal)?;
        let name = ObjectName { digest, ledger_id, serial };
        let draft = objects.create(&name).map_err(as_temporary)?;
        Ok(Self { name, draft, hasher: blake3::Hasher::new() })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.draft.write(bytes).map_err(as_temporary)
    }

    /// Checks the digest, makes the object durable, and returns its name and size.
    fn finish(self) -> Result<(ObjectName, u64)> {
        let (expected, found) = (self.name.digest, Digest::from(self.hasher.finalize()));
        if found != expected {
            let message = format!("the bytes sent as {expected} have the digest {found}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        self.draft.finish().map_err(as_temporary)?;
        Ok((self.name, self.hasher.count()))
    }
}

/// Reports an I/O error as temporary. After a permanent error, a worker would report its result
/// without the file.
fn as_temporary(problem: Problem) -> Problem {
    if problem.code == Code::Io { unavailable(problem.message) } else { problem }
}

fn unavailable(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::BlobsUnavailable,
        format!("the blob store fails: {why}"),
        "check the bucket or folder that the coordinator's --blobs names; it is safe to try again",
    )
}

fn lost(digest: &Digest) -> Problem {
    Problem::new(
        Code::NotFound,
        format!("the blob {digest} is not in this coordinator's store"),
        "coordinators that share a database must share --blobs too, and only Toki may delete there",
    )
}

fn expired(digest: &Digest) -> Problem {
    Problem::new(
        Code::ArtifactExpired,
        format!("the file {digest} has expired and was deleted"),
        "run the command again; the coordinator's --keep-artifacts and --artifacts-budget decide how long files stay",
    )
}
