//! Admits requests to the queue. Submitting the same idempotency key twice gives the same request.

use toki_model::{
    Code, FullRequirements, GitSource, IdempotencyKey, Problem, RequestId, RequestOptions, Result,
    Source, Subject, Timestamp,
};
use toki_wire::Submission;

use crate::{
    Dispatch, Ledger, SharedWorkerIndex, groups,
    insertion::NewRequest,
    lifecycle, packs, placement,
    queue::QueueTotals,
    requests::{StoredRequest, find_by_key},
    sql::Transaction,
};

/// The result of submitting a request.
#[derive(Debug)]
pub enum Admission {
    /// The request is stored, by this submission or by an earlier one with the same key.
    Accepted(RequestId),
    /// The request was not stored, because the ledger lacks its source's Git objects. The client
    /// must submit again with a pack, which may be a delta against one of these sources.
    SourceMissing(Vec<GitSource>),
}

impl Ledger {
    /// Validates and stores a submission. Given the connected `workers`, it also dispatches in the
    /// same commit, and returns the leases that it granted.
    ///
    /// A pack that `submission` names without including its bytes must be stored durably already.
    pub fn admit(
        &self,
        subject: &Subject,
        submission: &Submission,
        options: &RequestOptions,
        workers: Option<&SharedWorkerIndex>,
    ) -> Result<(Admission, Vec<Dispatch>)> {
        let Submission { key, request, origin, pack, attach, silent: _ } = submission;
        let requirements = request.admit_with(options)?;
        if options.member.is_some() {
            let message = "the options name a `member`, which only the coordinator sets";
            return Err(Problem::new(Code::InvalidRequest, message, "give `shards` alone"));
        }
        let store = |tx: &mut Transaction<'_>| {
            if let Some(id) = find_by_key(tx, subject, key, request.digest_with(options))? {
                return Ok(Admission::Accepted(id));
            }
            let mut chain = Vec::new();
            if let Source::Git(source) = &request.source {
                let needed = packs::SourceLookup {
                    project: &request.project,
                    source,
                    checkout: origin.checkout,
                };
                match needed.chain(tx, pack.as_ref())? {
                    Some(found) => chain = found,
                    None => return needed.bases(tx).map(Admission::SourceMissing),
                }
            }
            let (subject, origin, request) = (subject.clone(), origin.clone(), request.clone());
            let stored_request = StoredRequest {
                subject,
                origin,
                chain,
                submitted_at: tx.now()?,
                request,
                options: options.clone(),
            };
            let client_deadline =
                attach.then(|| stored_request.submitted_at + self.policy.heartbeat_timeout());
            self.enqueue(tx, key, &stored_request, requirements, client_deadline)
                .map(Admission::Accepted)
        };
        match workers {
            Some(workers) => self.write_and_dispatch(workers, store),
            None => Ok((self.write(store)?, Vec::new())),
        }
    }

    /// Inserts a new request, and refuses it at once if no worker could run it. If a concurrent
    /// submission took the key first, returns that request's id instead.
    pub(crate) fn enqueue(
        &self,
        tx: &mut Transaction<'_>,
        key: &IdempotencyKey,
        stored_request: &StoredRequest,
        mut requirements: FullRequirements,
        client_deadline: Option<Timestamp>,
    ) -> Result<RequestId> {
        let StoredRequest { subject, submitted_at, request, options, .. } = stored_request;
        let totals = QueueTotals::read(tx, subject)?;
        totals.check_room(&self.policy, subject)?;
        let refusal = self.place(tx, &mut requirements, *submitted_at)?;
        let (stored, requirements) = (stored_request, &requirements);
        let new = NewRequest { key, stored, requirements, client_deadline, group: None };
        let Some(id) = new.insert(tx, &totals)? else {
            return find_by_key(tx, subject, key, request.digest_with(options))?.ok_or_else(|| {
                Problem::internal("an idempotency key is taken, but its request cannot be found")
            });
        };
        match refusal {
            Some(why) => lifecycle::refuse(tx, &id, why)?,
            None if options.is_group() => groups::start(tx, &id)?,
            None => {}
        }
        Ok(id)
    }

    /// Chooses the request's platform and writes it into `requirements`. Returns the reason for
    /// refusing the request if no worker could run it.
    pub(crate) fn place(
        &self,
        tx: &mut Transaction<'_>,
        requirements: &mut FullRequirements,
        queued_at: Timestamp,
    ) -> Result<Option<Problem>> {
        let default = self.policy.default_platform.filter(|_| requirements.selector.is_none());
        let mut with_default = requirements.clone();
        with_default.platform = requirements.platform.or(default);
        let placed = placement::place(tx, &with_default, queued_at)?;
        match placed {
            Ok(platform) => {
                requirements.platform = Some(platform);
                Ok(None)
            }
            Err(why) => Ok(Some(why)),
        }
    }
}
