//! Blobs by digest: the ledger says which there are, and a folder or a bucket holds the large ones.

mod backup;
mod bucket;
mod collection;
mod location;

use std::{
    io::{self, Read},
    sync::{Arc, OnceLock},
};

use toki_blob::{Draft, ObjectName, Objects};
use toki_ledger::{BlobAddress, Ledger};
use toki_model::{Code, Digest, Problem, Result};

pub(crate) use self::collection::STRAY_AFTER;
pub use self::{backup::Storage, bucket::Bucket, location::BlobLocation};

/// Its methods block.
pub(crate) struct Store {
    ledger: Ledger,
    objects: Arc<dyn Objects>,
    owner: OnceLock<u64>,
}

impl Store {
    pub(crate) fn new(ledger: &Ledger, objects: Arc<dyn Objects>) -> Self {
        Self { ledger: ledger.share(), objects, owner: OnceLock::new() }
    }

    /// Stores these bytes durably.
    pub(crate) fn put(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        let mut upload = self.receive(digest)?;
        upload.write(bytes)?;
        self.keep(upload).map(|()| digest)
    }

    /// Starts a blob that arrives in pieces.
    pub(crate) fn receive(&self, digest: Digest) -> Result<Upload> {
        Upload::start(&*self.objects, digest, self.owner()?)
    }

    /// Once this has succeeded, the blob is durable and the ledger may refer to it.
    pub(crate) fn keep(&self, upload: Upload) -> Result<()> {
        let (name, size) = upload.finish()?;
        if let Some(replaced) = self.ledger.record_object(&name, size)? {
            // If this fails, it is a stray, which a collection finds.
            _ = self.objects.remove(&replaced);
        }
        Ok(())
    }

    /// Opens a blob for a reader that checks its digest itself.
    pub(crate) fn open(&self, digest: &Digest) -> Result<Box<dyn Read + Send>> {
        let mut missed = None;
        loop {
            match self.ledger.locate_blob(digest)? {
                BlobAddress::Inline(bytes) => return Ok(Box::new(io::Cursor::new(bytes))),
                BlobAddress::Object(name) if missed == Some(name) => return Err(lost(digest)),
                BlobAddress::Object(name) => match self.objects.open(&name)? {
                    Some(reader) => return Ok(reader),
                    // Another upload may have just taken its place.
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

    /// Reads a blob whole in place of `bytes`, and checks it.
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

    fn owner(&self) -> Result<u64> {
        match self.owner.get() {
            Some(&owner) => Ok(owner),
            None => self.ledger.object_owner().inspect(|&owner| _ = self.owner.set(owner)),
        }
    }
}

/// A new object, which appears only if its bytes have the digest in its name.
pub(crate) struct Upload {
    name: ObjectName,
    draft: Box<dyn Draft>,
    hasher: blake3::Hasher,
}

impl Upload {
    fn start(objects: &dyn Objects, digest: Digest, owner: u64) -> Result<Self> {
        let serial = getrandom::u64().map_err(Problem::internal)?;
        let name = ObjectName { digest, owner, serial };
        let draft = objects.create(&name).map_err(worth_repeating)?;
        Ok(Self { name, draft, hasher: blake3::Hasher::new() })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.draft.write(bytes).map_err(worth_repeating)
    }

    /// Gives its name and size.
    fn finish(self) -> Result<(ObjectName, u64)> {
        let (expected, found) = (self.name.digest, Digest::from(self.hasher.finalize()));
        if found != expected {
            let message = format!("the bytes sent as {expected} have the digest {found}");
            return Err(Problem::new(Code::InvalidRequest, message, "send them again"));
        }
        self.draft.finish().map_err(worth_repeating)?;
        Ok((self.name, self.hasher.count()))
    }
}

/// A worker reports without a file that can never be sent, so a failing disk must not look final.
fn worth_repeating(problem: Problem) -> Problem {
    if problem.code == Code::Io { unavailable(problem.message) } else { problem }
}

fn unavailable(why: impl std::fmt::Display) -> Problem {
    Problem::new(
        Code::BlobsUnavailable,
        format!("the blob store fails: {why}"),
        "check the bucket or folder that the coordinator's --blobs names; asking again is safe",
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
