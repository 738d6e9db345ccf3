//! The audit trail, which records changes of access, cancellations, backups and restores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{Digest, EnumShape, Subject, Timestamp, tolerant};

/// One recorded action in the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    /// The entry's sequence number. A later entry has a higher one.
    pub number: u64,
    /// When the action happened.
    pub at: Timestamp,
    /// Who acted. Null if a coordinator acted by itself.
    pub by: Option<Subject>,
    /// What was done.
    pub action: AuditAction,
    /// The subject or request that it was done to.
    pub target: String,
    /// Further details, for people to read.
    pub detail: String,
}

tolerant!(AuditEntry {});

/// The kind of an action in the audit trail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(transform = EnumShape(Self::OWN_BRANCHES))]
pub enum AuditAction {
    /// An invite was issued.
    Invite,
    /// An invite was exchanged for a credential.
    Join,
    /// A credential was issued without an invite.
    Token,
    /// A subject's access was revoked.
    Revoke,
    /// A credential's holder revoked it.
    Logout,
    /// A request was cancelled.
    Cancel,
    /// `toki cas release` let a worker with a corrupt store take work again.
    Release,
    /// A backup, which holds the authority's key, was sent to an administrator.
    Backup,
    /// The ledger was restored from a backup, so it lacks the entries made after that backup.
    Restore,
    /// An action from a newer Toki.
    #[serde(other)]
    Unknown,
}

impl AuditAction {
    const OWN_BRANCHES: &[&str] =
        &["invite", "join", "token", "logout", "release", "backup", "restore", "unknown"];
}

/// The query that lists audit entries, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// The most entries to return.
    pub limit: Option<u32>,
    /// Returns only entries with a lower number.
    pub before: Option<u64>,
    /// Returns only entries by or about this subject, or about this request.
    pub name: Option<Subject>,
}

/// A worker's report that `toki cas release` was run on it. Sending it again records nothing more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// When that was, on the worker's clock. With the worker's subject, it identifies the release.
    pub at: Timestamp,
    /// The corrupt blobs that were removed.
    pub removed: Vec<Digest>,
}
