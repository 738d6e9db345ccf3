//! Finds the identity that a token belongs to.

use toki_model::{Code, Digest, Identity, Problem, Result, Role, Secret, Subject, Timestamp};

use crate::{Ledger, sql::Transaction};

impl Ledger {
    /// Returns the identity that `token` belongs to, or fails if the token is unknown or revoked.
    ///
    /// This is a *point read*: it reads one row and, unless the ledger [is shared](Self::is_shared),
    /// never waits for a disk sync or a long read.
    pub fn authenticate(&self, token: &Secret) -> Result<Identity> {
        self.point_read(|tx| identify(tx, &token.digest()))
    }
}

/// Returns the identity of the credential with this digest, or fails if it is unknown or revoked.
pub(crate) fn identify(tx: &mut Transaction<'_>, token: &Digest) -> Result<Identity> {
    let hint = "ask an administrator for a new invite or token";
    let sql = "SELECT subject, role, revoked_at FROM credentials WHERE token = $1";
    match tx.first::<(Subject, Role, Option<Timestamp>)>(sql, &[token])? {
        Some((subject, role, None)) => Ok(Identity { subject, role }),
        Some((subject, ..)) => Err(Problem::new(
            Code::CredentialRevoked,
            format!("the credential of {subject} was revoked"),
            hint,
        )),
        None => Err(Problem::new(
            Code::Unauthenticated,
            "the coordinator does not know this credential",
            hint,
        )),
    }
}
