//! Issues, redeems and revokes invites and credentials, and stores the fleet's certificate
//! authority.

use std::{collections::BTreeSet, time::Duration};

use toki_model::{
    Code, Digest, Identity, Malformed, Problem, Result, Role, Secret, Subject, Timestamp,
};
use toki_wire::{AuditAction, InviteOptions, Redemption};

use crate::{Ledger, audit, authentication::identify, sessions, sql::Transaction};

impl Ledger {
    /// Returns the certificate authority that all coordinators of this ledger share. If there is
    /// none yet, stores the one that `create` returns.
    pub fn authority(&self, create: impl FnOnce() -> Result<String>) -> Result<String> {
        const STORED: &str = "SELECT value FROM settings WHERE name = 'authority'";
        self.write(|tx| {
            if let Some(stored) = tx.first(STORED, &[])? {
                return Ok(stored);
            }
            let insert = "INSERT INTO settings (name, value) VALUES ('authority', $1) ON CONFLICT DO NOTHING";
            tx.run(insert, &[&create()?])?;
            tx.one(STORED, &[])
        })
    }

    /// Stores an invite issued by `by`, and returns when it expires.
    pub fn invite(
        &self,
        by: &Subject,
        secret: &Secret,
        options: &InviteOptions,
    ) -> Result<Timestamp> {
        let InviteOptions { name, role, valid_ms, reusable } = options;
        let pool = reusable.then_some(name);
        self.write(|tx| {
            check_name(tx, &Identity { subject: name.clone(), role: *role }, None)?;
            let expires_at = tx.now()? + Duration::from_millis(*valid_ms);
            let inserted = tx.first::<()>(
                "INSERT INTO invites (secret, subject, role, expires_at, pool) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT DO NOTHING RETURNING 1",
                &[&secret.digest(), name, role, &expires_at, &pool],
            )?;
            if inserted.is_some() {
                let detail = format!("as {role}{}", if *reusable { ", reusable" } else { "" });
                audit::record(tx, Some(by), AuditAction::Invite, name, &detail)?;
            }
            tx.one("SELECT expires_at FROM invites WHERE secret = $1", &[&secret.digest()])
        })
    }

    /// Exchanges an invite for a credential, and returns the credential's identity. A single-use
    /// invite can be redeemed again only with the same token.
    pub fn redeem(&self, Redemption { invite, token, replica }: &Redemption) -> Result<Identity> {
        let refuse = |code, message| {
            Err(Problem::new(code, message, "ask for a new one from `toki invite`"))
        };
        self.write(|tx| {
            let found = tx.first::<(_, _, Timestamp, Option<Digest>, Option<Subject>)>(
                "SELECT subject, role, expires_at, token, pool FROM invites WHERE secret = $1 FOR UPDATE",
                &[&invite.digest()],
            )?;
            let Some((subject, role, expires_at, redeemed, pool)) = found else {
                return refuse(Code::InvalidInvite, "the coordinator does not know this invite");
            };
            let joined = "SELECT 1 FROM credentials WHERE token = $1 AND pool = $2";
            if redeemed == Some(*token) || tx.first::<()>(joined, &[token, &pool])?.is_some() {
                return identify(tx, token);
            }
            if redeemed.is_some() {
                return refuse(Code::InviteUsed, "this invite has been used, and each works once");
            }
            if tx.now()? >= expires_at {
                return refuse(Code::InviteExpired, "this invite has expired");
            }
            let subject = match &pool {
                Some(pool) => pool_member_name(pool, replica.as_ref())?,
                None => {
                    let mark_used = "UPDATE invites SET token = $2 WHERE secret = $1";
                    tx.run(mark_used, &[&invite.digest(), token]).map(|()| subject)?
                }
            };
            let identity = Identity { subject, role };
            enrol(tx, Some(&identity.subject), AuditAction::Join, token, &identity, pool.as_ref())?;
            identify(tx, token)
        })
    }

    /// Registers `token` as a credential without an invite, for a user or worker on the
    /// coordinator's own machine.
    pub fn enrol(&self, token: &Secret, identity: &Identity) -> Result<()> {
        self.write(|tx| enrol(tx, None, AuditAction::Token, &token.digest(), identity, None))
    }

    /// Registers `token` as a credential without an invite, on behalf of the administrator `by`.
    pub fn issue(&self, by: &Subject, token: &Secret, identity: &Identity) -> Result<()> {
        self.write(|tx| enrol(tx, Some(by), AuditAction::Token, &token.digest(), identity, None))
    }

    /// Revokes one credential at its holder's request.
    pub fn log_out(&self, token: &Secret) -> Result<()> {
        self.write(|tx| {
            let now = tx.now()?;
            let holder: Option<Subject> = tx.first(
                "UPDATE credentials SET revoked_at = $2 WHERE token = $1 AND revoked_at IS NULL RETURNING subject",
                &[&token.digest(), &now],
            )?;
            if let Some(holder) = holder { audit::record(tx, Some(&holder), AuditAction::Logout, &holder, "")?; } Ok(())
        })
    }

    /// Revokes all credentials, unused invites, sessions and leases of a subject, or of a pool and
    /// its members. Returns `name` and the subjects whose credentials it revoked.
    pub fn revoke(&self, by: &Subject, name: &Subject) -> Result<BTreeSet<Subject>> {
        self.write(|tx| {
            let known = "SELECT 1 FROM invites WHERE subject = $1
                         UNION ALL SELECT 1 FROM credentials WHERE subject = $1 LIMIT 1";
            if tx.first::<()>(known, &[name])?.is_none() {
                let message = format!("nobody named {name} has been invited");
                let hint = "give the name that `toki invite --name` was given";
                return Err(Problem::new(Code::NotFound, message, hint));
            }
            let now = tx.now()?;
            let invites: Vec<()> = tx.all(
                "UPDATE invites SET expires_at = 0
                 WHERE subject = $1 AND token IS NULL AND expires_at > 0 RETURNING 1",
                &[name],
            )?;
            let holders: Vec<Subject> = tx.all(
                "UPDATE credentials SET revoked_at = $2
                 WHERE (subject = $1 OR pool = $1) AND revoked_at IS NULL RETURNING subject",
                &[name, &now],
            )?;
            if !(invites.is_empty() && holders.is_empty()) {
                let detail = format!("credentials: {}, invites: {}", holders.len(), invites.len());
                audit::record(tx, Some(by), AuditAction::Revoke, name, &detail)?;
            }
            let subjects: BTreeSet<_> = holders.into_iter().chain([name.clone()]).collect();
            subjects.iter().try_for_each(|subject| sessions::remove_all_of(tx, subject))?;
            Ok(subjects)
        })
    }
}

/// Inserts a credential, and audits it unless it existed already.
fn enrol(
    tx: &mut Transaction<'_>,
    by: Option<&Subject>,
    action: AuditAction,
    token: &Digest,
    identity: &Identity,
    pool: Option<&Subject>,
) -> Result<()> {
    check_name(tx, identity, pool)?;
    let (Identity { subject, role }, now) = (identity, tx.now()?);
    let inserted = tx.first::<()>(
"INSERT INTO credentials (token, subject, role, created_at, pool) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING RETURNING 1",
        &[token, subject, role, &now, &pool],
    )?;
    if inserted.is_some() {
        audit::record(tx, by, action, subject, &format!("as {role}"))?;
    }
    Ok(())
}

/// Returns the name `POOL.REPLICA` of a worker that joins with a reusable invite.
fn pool_member_name(pool: &Subject, replica: Option<&Subject>) -> Result<Subject> {
    let name = replica.ok_or_else(|| "it gave none".to_owned()).and_then(|replica| {
        format!("{pool}.{replica}").parse().map_err(|why: Malformed| why.to_string())
    });
    name.map_err(|why| {
        let message = format!("a worker of the pool {pool} needs a name of its own: {why}");
        Problem::new(Code::InvalidRequest, message, "pass `toki worker --replica` a short name")
    })
}

/// Fails if the name is in use with another role or pool. A subject may hold several credentials,
/// but they must agree on both.
fn check_name(
    tx: &mut Transaction<'_>,
    Identity { subject, role }: &Identity,
    pool: Option<&Subject>,
) -> Result<()> {
    let other = "SELECT role FROM credentials WHERE subject = $1 AND revoked_at IS NULL
                 AND (role <> $2 OR pool IS DISTINCT FROM $3)";
    match tx.first::<Role>(other, &[subject, role, &pool])? {
        None => Ok(()),
        Some(other) => Err(Problem::new(
            Code::NameTaken,
            format!("the name {subject} is taken, with the role {other}"),
            format!("choose another name, or run `toki revoke {subject}` first"),
        )),
    }
}
