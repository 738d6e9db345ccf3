//! The bodies of the routes that look after a coordinator's storage.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CollectionOrder {
    /// Only says what would be deleted.
    pub dry_run: bool,
}

/// What one collection found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Collection {
    pub dry_run: bool,
    pub sources: Holdings,
    pub logs: Holdings,
    pub artifacts: Holdings,
    pub requests: Holdings,
    /// Deleted blobs that nothing referred to, such as uploads that were given up.
    pub leftovers: Tally,
    /// How many requests are kept only because their outbox entries are pending.
    pub held_by_outbox: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Holdings {
    pub kept: Tally,
    pub deleted: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl Tally {
    /// Counts one more thing, of this size.
    pub fn add(&mut self, bytes: u64) {
        (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BackupOrder {
    /// Leaves out what the folder or bucket holds.
    pub without_blobs: bool,
}
