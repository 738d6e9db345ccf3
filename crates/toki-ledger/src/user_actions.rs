//! What a user can do to a submitted request: cancel it, retry it, and stay attached to it.
//!
//! In SQL, `needs` is a request's requirements, `share` is the id of its fair queue, and
//! `attended_until` is the deadline for its client's next heartbeat.

use std::time::Duration;

use toki_model::{
    Code, Identity, Problem, RequestId, RequestState, Result, Retry, Subject, Timestamp,
};
use toki_wire::RetryOptions;

use crate::{
    Ledger, audit, groups, lifecycle, packs, publication, queue,
    requests::{self, StoredRequest, find_by_key},
    retries, settings,
    sql::{Json, Transaction},
};

impl Ledger {
    /// Cancels the request, unless it has ended. Only its owner or an administrator may. A
    /// sharded run is cancelled whole, whichever of its requests is named.
    pub fn cancel(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.write(|tx| {
            let id = &requests::whole_run(tx, id)?;
            groups::lock_members(tx, id)?;
            let message = if lock_as_owner(tx, by, id)? == by.subject {
                "cancelled".to_owned()
            } else {
                format!("cancelled by {}", by.subject)
            };
            let hint = format!("`toki retry {id}` runs it again");
            let why = Problem::new(Code::CancelledByUser, message, hint);
            audit::cancellation(tx, Some(&by.subject), id, |lifecycle| lifecycle.cancel(why))
        })
    }

    /// Runs the request again, unless it has changed since the user saw it as `options` describes.
    ///
    /// Returns the request that will carry the result: the same one, or a new one if this one may
    /// have published a payload. A group that stays the same repeats only its unfinished members.
    pub fn retry(
        &self,
        by: &Identity,
        id: &RequestId,
        options: &RetryOptions,
    ) -> Result<RequestId> {
        self.write(|tx| {
            groups::lock_members(tx, id)?;
            lock_as_owner(tx, by, id)?;
            let stored_request = StoredRequest::load(tx, id)?;
            if let Some(member) = stored_request.options.member {
                let group = requests::whole_run(tx, id)?;
                let message = format!("{id} is {member} of {group}, and is not retried alone");
                let hint = format!("`toki retry {group}` repeats the shards that have no result");
                return Err(Problem::new(Code::InvalidRequest, message, hint));
            }
            let is_group = stored_request.options.is_group();
            // Apply passed deadlines first, since that may publish a payload.
            lifecycle::update(tx, id, |_, _| ())?;
            // Even a request that had ended may have been retried in the time that a restore lost.
            let exported = publication::is_exported(tx, id)?
                || settings::last_restore(tx)?
                    .is_some_and(|then| stored_request.submitted_at <= then);
            let (retry, now) = lifecycle::update(tx, id, |lifecycle, now| {
                let seen = (options.state, options.attempt.as_ref());
                let timeout =
                    if is_group { Duration::MAX } else { stored_request.request.queue_timeout() };
                lifecycle.retry(seen, exported, timeout, now).map(|retry| (retry, now))
            })??;
            match retry {
                Retry::Overtaken => Ok(id.clone()),
                Retry::Requeued => {
                    packs::claim_again(tx, &stored_request.chain)?;
                    match is_group {
                        true => {
                            self.requeue_group(tx, id, stored_request.request.queue_timeout(), now)?
                        }
                        false => self.requeue(tx, id, now)?,
                    }
                    Ok(id.clone())
                }
                Retry::Exported => {
                    let key = retries::key(id)?;
                    let digest = stored_request.request.digest_with(&stored_request.options);
                    if let Some(successor) = find_by_key(tx, &stored_request.subject, &key, digest)?
                    {
                        return Ok(successor);
                    }
                    packs::claim_again(tx, &stored_request.chain)?;
                    // The new request keeps the platform, but not the pinned toolchain.
                    let mut requirements = requests::requirements(tx, id)?;
                    requirements.toolchain_digest = stored_request.request.toolchain_digest;
                    self.enqueue(
                        tx,
                        &key,
                        &StoredRequest { submitted_at: now, ..stored_request },
                        requirements,
                        None,
                    )
                }
            }
        })
    }

    /// Records a heartbeat from the request's attached client, which postpones its cancellation.
    pub fn heartbeat(&self, by: &Identity, id: &RequestId) -> Result<()> {
        self.write(|tx| {
            lock_as_owner(tx, by, id)?;
            let until = tx.now()? + self.policy.heartbeat_timeout();
            let sql =
                "UPDATE requests SET attended_until = $2 WHERE id = $1 AND attended_until IS NOT NULL";
            tx.run(sql, &[id, &until])
        })
    }

    /// Stops expecting heartbeats for the request. Used once its client has been told that the
    /// outcome is unknown, and so will leave.
    pub fn detach_client(&self, id: &RequestId) -> Result<()> {
        self.write(|tx| tx.run("UPDATE requests SET attended_until = NULL WHERE id = $1", &[id]))
    }

    /// Puts a retried group's members that have no receipt back in the queue.
    fn requeue_group(
        &self,
        tx: &mut Transaction<'_>,
        id: &RequestId,
        queue_timeout: Duration,
        now: Timestamp,
    ) -> Result<()> {
        let members = requests::members(tx, id)?;
        for (_, member) in &members {
            let retry = lifecycle::update(tx, member, |lifecycle, now| {
                let attempt = lifecycle.attempt.as_ref().map(|attempt| attempt.id.clone());
                let has_receipt = lifecycle.state == RequestState::Completed;
                lifecycle.retry(
                    (lifecycle.state, attempt.as_ref()),
                    has_receipt,
                    queue_timeout,
                    now,
                )
            })??;
            if retry == Retry::Requeued {
                self.requeue(tx, member, now)?;
            }
        }
        // A group that was refused at once has no members yet.
        match self.place_again(tx, id, now)? {
            Some(why) if members.is_empty() => lifecycle::refuse(tx, id, why),
            None if members.is_empty() => groups::start(tx, id),
            _ => Ok(()),
        }
    }

    /// Places a retried request as if it were new, behind the other requests of its checkout.
    fn requeue(&self, tx: &mut Transaction<'_>, id: &RequestId, now: Timestamp) -> Result<()> {
        let queue_id = tx.one("SELECT share FROM requests WHERE id = $1", &[id])?;
        let refusal = self.place_again(tx, id, now)?;
        queue::reenter(tx, id, false)?;
        queue::leave(tx, &queue_id)?;
        if let Some(why) = refusal {
            lifecycle::refuse(tx, id, why)?;
        }
        Ok(())
    }

    /// Restarts a retried request's wait, with no client attached. Returns the reason for refusing it
    /// if no worker could run it.
    fn place_again(
        &self,
        tx: &mut Transaction<'_>,
        id: &RequestId,
        now: Timestamp,
    ) -> Result<Option<Problem>> {
        let mut requirements = requests::requirements(tx, id)?;
        let refusal = self.place(tx, &mut requirements, now)?;
        let sql =
            "UPDATE requests SET needs = $2, queued_at = $3, attended_until = NULL WHERE id = $1";
        tx.run(sql, &[id, &Json(requirements), &now]).map(|()| refusal)
    }
}

/// Locks the request and returns its owner. Fails unless `by` is the owner or an administrator.
fn lock_as_owner(tx: &mut Transaction<'_>, by: &Identity, id: &RequestId) -> Result<Subject> {
    let owner: Option<Subject> =
        tx.first("SELECT subject FROM requests WHERE id = $1 FOR UPDATE", &[id])?;
    let owner = owner.ok_or_else(|| requests::not_found(id))?;
    by.require_owner(&owner)?;
    Ok(owner)
}
