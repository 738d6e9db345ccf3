//! Durable file storage: blobs addressed by digest, atomic file replacement, and the lock on a
//! state folder. This crate does not know what any of the bytes mean.
//!
//! It is internal to Toki: its API may change in any release.

mod cas;
mod durable;
mod folder;
mod lock;
mod objects;

pub use self::{
    cas::{Cas, Manifest, ManifestEntry, VerifyReport},
    durable::{check_writable, create_private_folder, persist, replace, replace_with, sync_folder},
    folder::{BlobFolder, BlobWriter},
    lock::StateLock,
    objects::{ObjectInfo, ObjectName, ObjectWriter, Objects},
};
