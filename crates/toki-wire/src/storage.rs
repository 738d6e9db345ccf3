//! The bodies of the routes that look after a coordinator's storage.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "CollectionOrder")]
pub struct CollectionOptions {
    /// Only says what would be deleted.
    pub dry_run: bool,
}

/// What one collection found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    pub dry_run: bool,
    pub sources: StorageUsage,
    pub logs: StorageUsage,
    pub artifacts: StorageUsage,
    pub requests: StorageUsage,
    /// Deleted blobs that nothing referred to, such as uploads that were given up.
    pub leftovers: BlobTotal,
    /// How many requests are kept only because their outbox entries are pending.
    pub held_by_outbox: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Holdings")]
pub struct StorageUsage {
    pub kept: BlobTotal,
    pub deleted: BlobTotal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tally")]
pub struct BlobTotal {
    pub count: u64,
    pub bytes: u64,
}

impl BlobTotal {
    /// Counts one more thing, of this size.
    pub fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BackupQuery {
    /// Leaves out what the folder or bucket holds.
    pub without_blobs: bool,
}
