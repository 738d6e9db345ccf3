//! The bodies and queries of the routes for garbage collection and backups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::tolerant;

/// The body that starts a garbage collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "CollectionOrder")]
pub struct CollectionOptions {
    /// Whether to report what would be deleted without deleting it.
    pub dry_run: bool,
}

/// What one garbage collection kept and deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    /// Whether this only reports what would be deleted.
    pub dry_run: bool,
    /// The packs of sources.
    pub sources: StorageUsage,
    /// The logs of attempts.
    pub logs: StorageUsage,
    /// The files that runs kept or changed.
    pub artifacts: StorageUsage,
    /// The records of requests.
    pub requests: StorageUsage,
    /// Deleted blobs that nothing referred to, such as abandoned uploads.
    pub leftovers: BlobTotal,
    /// How many requests are kept only because their outbox entries are pending.
    pub held_by_outbox: u64,
}

tolerant!(Collection {});

/// How much of one kind of stored data was kept, and how much was deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Holdings")]
pub struct StorageUsage {
    /// What remains.
    pub kept: BlobTotal,
    /// What was deleted, or in a dry run would be.
    pub deleted: BlobTotal,
}

/// A number of stored items, and their total size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tally")]
pub struct BlobTotal {
    /// How many items there are.
    pub count: u64,
    /// Their total size in bytes.
    pub bytes: u64,
}

impl BlobTotal {
    /// Counts one more item of this size.
    pub fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
    }
}

/// The query that asks for a backup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BackupQuery {
    /// Whether to leave out the blobs in the coordinator's folder or bucket.
    pub without_blobs: bool,
}
