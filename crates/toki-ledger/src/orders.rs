//! What a user can do to a request after submitting it.

use toki_model::{
    Code, Identity, Problem, RequestId, Requirements, Result, Retry, Subject, Timestamp,
};
use toki_wire::RetryOptions;

use crate::{
    Ledger,
    admission::{Filed, filed_under},
    audit, backup, dispatch, publication, queue, record,
    sql::{Json, Transaction},
};

impl Ledger {
    /// Cancels the request, unless it has ended.
    pub fn cancel(&self, by: &Identity, id: &RequestId) -> Result<()> {
        let message = format!("{} cancelled the request", by.subject);
        let why = Problem::new(
            Code::CancelledByUser,
            message,
            format!("`toki retry {id}` runs it again"),
        );
        self.write(|tx| {
            lock_as_owner(tx, by, id)?;
            audit::cancellation(tx, Some(&by.subject), id, |standing| standing.cancel(why))
        })
    }

    /// Runs the request again, and names the request that will carry the result.
    pub fn retry(&self, by: &Identity, id: &RequestId, order: &RetryOptions) -> Result<RequestId> {
        self.write(|tx| {
            lock_as_owner(tx, by, id)?;
            let filed = Filed::load(tx, id)?;
            // A deadline that has passed may export a payload.
            record::amend(tx, id, |_, _| ())?;
            // Even one that had ended may have been retried in the time that a restore forgot.
            let exported = publication::is_exported(tx, id)?
                || backup::last_restore(tx)?.is_some_and(|then| filed.submitted_at <= then);
            let (retry, now) = record::amend(tx, id, |standing, now| {
                let seen = (order.state, order.attempt.as_ref());
                standing
                    .retry(seen, exported, filed.request.queue_timeout(), now)
                    .map(|retry| (retry, now))
            })??;
            match retry {
                Retry::Overtaken => Ok(id.clone()),
                Retry::Requeued => {
                    crate::packs::reclaim(tx, &filed.chain)?;
                    self.place_again(tx, id, now).map(|()| id.clone())
                }
                Retry::Exported => {
                    let key = format!("retry of {id}").parse().map_err(Problem::internal)?;
                    if let Some(successor) = filed_under(tx, &filed.subject, &key, &filed.request)?
                    {
                        return Ok(successor);
                    }
                    crate::packs::reclaim(tx, &filed.chain)?;
                    // A new request keeps the platform, and takes the tools as they are now.
                    let needs = Requirements {
                        toolchain_digest: filed.request.toolchain_digest,
                        ..dispatch::needs(tx, id)?
                    };
                    self.file(tx, &key, &Filed { submitted_at: now, ..filed }, needs, None)
                }
            }
        })
    }

    /// Notes that the request's attached client is still there.
    pub fn attend(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.write(|tx| {
            lock_as_owner(tx, by, id)?;
            let until = tx.now()? + self.policy.attendance();
            let sql =
                "UPDATE requests SET attended_until = $2 WHERE id = $1 AND attended_until IS NOT NULL";
            tx.run(sql, &[id, &until])
        })
    }

    /// Lets the request go on alone, since its client was told that the outcome is unknown.
    pub fn dismiss_client(&self, id: &RequestId) -> Result<()> {
        self.write(|tx| tx.run("UPDATE requests SET attended_until = NULL WHERE id = $1", &[id]))
    }

    /// Places a retried request as if it were new, behind the others of its checkout.
    fn place_again(&self, tx: &mut Transaction<'_>, id: &RequestId, now: Timestamp) -> Result<()> {
        let (Json(mut needs), share) =
            tx.one("SELECT needs, share FROM requests WHERE id = $1", &[id])?;
        let refusal = self.place(tx, &mut needs, now)?;
        let sql =
            "UPDATE requests SET needs = $2, queued_at = $3, attended_until = NULL WHERE id = $1";
        tx.run(sql, &[id, &Json(needs), &now])?;
        queue::enter_again(tx, id, false)?;
        queue::leave(tx, &share)?;
        refusal.map_or(Ok(()), |why| record::refuse(tx, id, why))
    }
}

fn lock_as_owner(tx: &mut Transaction<'_>, by: &Identity, id: &RequestId) -> Result<()> {
    let owner: Option<Subject> =
        tx.first("SELECT subject FROM requests WHERE id = $1 FOR UPDATE", &[id])?;
    by.require_owner(&owner.ok_or_else(|| record::not_found(id))?)
}
