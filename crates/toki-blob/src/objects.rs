//! The interface to a coordinator's storage for large blobs: a folder or a bucket of immutable
//! objects.

use std::{fmt, io::Read, str::FromStr, time::SystemTime};

use toki_model::{Digest, Malformed, Result};

/// The name of one upload of a blob. No name is used twice, so a delayed deletion can never
/// remove a later upload of the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName {
    /// The digest of the blob's content.
    pub digest: Digest,
    /// The id of the ledger that stored it. A ledger never deletes another ledger's objects.
    pub ledger_id: u64,
    /// A number that distinguishes uploads of the same blob.
    pub serial: u64,
}

/// A store of immutable objects. All its methods block.
pub trait Objects: Send + Sync {
    /// Starts writing an object, which is invisible until it is finished.
    fn create(&self, name: &ObjectName) -> Result<Box<dyn ObjectWriter>>;
    /// Opens an object for reading. Returns `None` only if it certainly does not exist.
    fn open(&self, name: &ObjectName) -> Result<Option<Box<dyn Read + Send>>>;
    /// Deletes an object. It is not an error if the object does not exist.
    fn remove(&self, name: &ObjectName) -> Result<()>;
    /// Calls `each` for every object. Skips files whose names are not an [`ObjectName`].
    fn list(&self, each: &mut dyn FnMut(ObjectInfo) -> Result<()>) -> Result<()>;
    /// Makes the store again if it has been deleted, and is of a kind that Toki creates.
    fn repair(&self) -> Result<()> {
        Ok(())
    }
}

/// An object that is being written. Dropping it leaves nothing behind.
pub trait ObjectWriter: Send {
    /// Appends bytes to the object.
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    /// Makes the object visible, complete and durable.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// An entry in the listing of an object store.
#[derive(Clone, Copy, Debug)]
pub struct ObjectInfo {
    /// The object's name.
    pub name: ObjectName,
    /// Its size in bytes.
    pub size: u64,
    /// When it was written, by the store's clock.
    pub written: SystemTime,
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:016x}.{:016x}", self.digest, self.ledger_id, self.serial)
    }
}

impl FromStr for ObjectName {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let read = || {
            let mut parts = text.split('.');
            let digest = parts.next()?.parse().ok()?;
            let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
            Some(Self { digest, ledger_id: number()?, serial: number()? })
        };
        (read().filter(|name| name.to_string() == text))
            .ok_or_else(|| Malformed::new(text, "an object's name"))
    }
}
