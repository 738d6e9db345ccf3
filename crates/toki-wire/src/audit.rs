//! The audit trail: who let whom in, and who ended what.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{Digest, Subject, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    /// Grows with each entry.
    pub number: u64,
    pub at: Timestamp,
    /// None if a coordinator acted by itself.
    pub by: Option<Subject>,
    pub action: AuditAction,
    /// The subject or request that it was done to.
    pub target: String,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AuditAction {
    /// An invite was issued.
    Invite,
    /// An invite was traded for a credential.
    Join,
    /// A credential was issued with no invite.
    Token,
    Revoke,
    /// A credential's holder gave it up.
    Logout,
    Cancel,
    /// `toki cas release` let a worker's store take work again.
    Release,
    /// A backup, which holds the authority's key, was sent to an administrator.
    Backup,
    /// The ledger was restored, and so lacks what happened in between.
    Restore,
    /// An action from a newer Toki.
    #[serde(other)]
    Unknown,
}

/// Which entries to list, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    pub limit: Option<u32>,
    /// Only those with a lower number.
    pub before: Option<u64>,
    /// Only those by or about this subject, or about this request.
    pub name: Option<Subject>,
}

/// A worker's word that its store was released. Sending it again records nothing more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// On the worker's clock. With its subject, it tells releases apart.
    pub at: Timestamp,
    /// The corrupt blobs that were removed.
    pub removed: Vec<Digest>,
}
