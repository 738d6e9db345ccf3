//! Where a coordinator keeps large blobs: a folder or a bucket of objects that never change.

use std::{fmt, io::Read, str::FromStr, sync::Arc, time::SystemTime};

use toki_model::{Digest, Malformed, Result};

/// Names one upload of a blob. No name is used twice, so deleting an object, however late that
/// comes to happen, can never hit a later upload of the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub digest: Digest,
    /// The ledger that it was stored for. Another's objects are never deleted.
    pub owner: u64,
    pub serial: u64,
}

/// Its methods block.
pub trait Objects: Send + Sync {
    fn create(&self, name: &ObjectName) -> Result<Box<dyn Draft>>;
    /// None only if the object is certainly not there.
    fn open(&self, name: &ObjectName) -> Result<Option<Box<dyn Read + Send>>>;
    /// Removing it again is harmless.
    fn remove(&self, name: &ObjectName) -> Result<()>;
    /// Passes over whatever is not named as an object.
    fn list(&self, each: &mut dyn FnMut(Listed) -> Result<()>) -> Result<()>;
}

/// An object that is being written. Dropping it leaves nothing behind.
pub trait Draft: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    /// Makes the object appear, whole and durable.
    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub name: ObjectName,
    pub size: u64,
    pub written: SystemTime,
}

impl From<crate::Blobs> for Arc<dyn Objects> {
    fn from(folder: crate::Blobs) -> Self {
        Arc::new(folder)
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:016x}.{:016x}", self.digest, self.owner, self.serial)
    }
}

impl FromStr for ObjectName {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let read = || {
            let mut parts = text.split('.');
            let digest = parts.next()?.parse().ok()?;
            let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
            Some(Self { digest, owner: number()?, serial: number()? })
        };
        (read().filter(|name| name.to_string() == text))
            .ok_or_else(|| Malformed::new(text, "an object's name"))
    }
}
