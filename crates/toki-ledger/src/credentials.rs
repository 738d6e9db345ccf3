//! Invites, the credentials that they are traded for, and the fleet's authority.

use std::time::Duration;

use toki_model::{Code, Digest, Identity, Problem, Result, Role, Secret, Subject, Timestamp};

use crate::{Ledger, sessions, sql::Transaction};

impl Ledger {
    /// The certificate authority that all coordinators of this ledger share. The first to ask
    /// stores the one that `create` makes.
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

    /// Records an invite, and says when it expires.
    pub fn invite(&self, secret: &Secret, to: &Identity, valid: Duration) -> Result<Timestamp> {
        self.write(|tx| {
            check_name(tx, to)?;
            let expires_at = tx.now()? + valid;
            tx.run(
                "INSERT INTO invites (secret, subject, role, expires_at) VALUES ($1, $2, $3, $4)
                 ON CONFLICT DO NOTHING",
                &[&secret.digest(), &to.subject, &to.role, &expires_at],
            )?;
            tx.one("SELECT expires_at FROM invites WHERE secret = $1", &[&secret.digest()])
        })
    }

    /// Trades an invite for a credential. Only the same `token` can ask again.
    pub fn redeem(&self, invite: &Secret, token: &Digest) -> Result<Identity> {
        let refuse = |code, message| {
            Err(Problem::new(code, message, "ask for a new one from `toki invite`"))
        };
        self.write(|tx| {
            let found: Option<(Subject, Role, Timestamp, Option<Digest>)> = tx.first(
                "SELECT subject, role, expires_at, token FROM invites WHERE secret = $1 FOR UPDATE",
                &[&invite.digest()],
            )?;
            let Some((subject, role, expires_at, redeemed)) = found else {
                return refuse(Code::InvalidInvite, "the coordinator does not know this invite");
            };
            match redeemed {
                Some(redeemed) if redeemed == *token => {}
                Some(_) => {
                    return refuse(
                        Code::InviteUsed,
                        "this invite has been used, and each works once",
                    );
                }
                None if tx.now()? >= expires_at => {
                    return refuse(Code::InviteExpired, "this invite has expired");
                }
                None => {
                    enrol(tx, token, &Identity { subject, role })?;
                    tx.run(
                        "UPDATE invites SET token = $2 WHERE secret = $1",
                        &[&invite.digest(), token],
                    )?;
                }
            }
            identify(tx, token)
        })
    }

    /// Makes `token` a credential with no invite.
    pub fn enrol(&self, token: &Secret, identity: &Identity) -> Result<()> {
        self.write(|tx| enrol(tx, &token.digest(), identity))
    }

    pub fn authenticate(&self, token: &Secret) -> Result<Identity> {
        self.read(|tx| identify(tx, &token.digest()))
    }

    /// Ends one credential, at its holder's wish.
    pub fn surrender(&self, token: &Secret) -> Result<()> {
        self.write(|tx| {
            let now = tx.now()?;
            tx.run(
                "UPDATE credentials SET revoked_at = $2 WHERE token = $1",
                &[&token.digest(), &now],
            )
        })
    }

    /// Ends all of a subject's credentials, open invites, sessions and leases.
    pub fn revoke(&self, subject: &Subject) -> Result<()> {
        self.write(|tx| {
            let now = tx.now()?;
            let invites: Vec<()> = tx.all(
                "UPDATE invites SET expires_at = 0 WHERE subject = $1 AND token IS NULL RETURNING role",
                &[subject],
            )?;
            let credentials: Vec<()> = tx.all(
                "UPDATE credentials SET revoked_at = coalesce(revoked_at, $2) WHERE subject = $1 RETURNING role",
                &[subject, &now],
            )?;
            if invites.is_empty() && credentials.is_empty() {
                let message = format!("nobody named {subject} has been invited");
                return Err(Problem::new(Code::NotFound, message, "give the name that `toki invite --name` was given"));
            }
            sessions::remove_all_of(tx, subject)
        })
    }
}

fn enrol(tx: &mut Transaction<'_>, token: &Digest, identity: &Identity) -> Result<()> {
    check_name(tx, identity)?;
    let now = tx.now()?;
    tx.run(
        "INSERT INTO credentials (token, subject, role, created_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT DO NOTHING",
        &[token, &identity.subject, &identity.role, &now],
    )
}

/// A subject may hold several credentials, all of one role.
fn check_name(tx: &mut Transaction<'_>, Identity { subject, role }: &Identity) -> Result<()> {
    let other =
        "SELECT role FROM credentials WHERE subject = $1 AND role <> $2 AND revoked_at IS NULL";
    match tx.first::<Role>(other, &[subject, role])? {
        None => Ok(()),
        Some(other) => Err(Problem::new(
            Code::NameTaken,
            format!("the name {subject} is taken, with the role {other}"),
            format!("choose another name, or run `toki revoke {subject}` first"),
        )),
    }
}

pub(crate) fn identify(tx: &mut Transaction<'_>, token: &Digest) -> Result<Identity> {
    let hint = "ask an administrator for a new invite";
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
