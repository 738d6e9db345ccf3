//! Accepts a request, once for each idempotency key.

use toki_model::{
    Code, Digest, GitSource, IdempotencyKey, Problem, Request, RequestId, Requirements, Result,
    Source, Subject, Timestamp,
};
use toki_wire::{Origin, Submission};

use crate::{
    Dispatch, Ledger, Roster, fleet, packs,
    queue::{self, Tally},
    record,
    sql::{FromRow, Json, Row, Transaction},
};

#[derive(Debug)]
pub enum Admission {
    /// The request is stored, now or by an earlier submission with its key.
    Accepted(RequestId),
    /// The client must send objects first, and may build on one of these sources.
    SourceMissing(Vec<GitSource>),
}

/// All that never changes about a request.
pub(crate) struct Filed {
    pub(crate) subject: Subject,
    pub(crate) origin: Origin,
    pub(crate) chain: Vec<Digest>,
    pub(crate) submitted_at: Timestamp,
    pub(crate) request: Request,
}

impl Ledger {
    /// Stores the request. Given a `roster`, it dispatches in the same commit.
    /// The blob that `submission` offers must be durable already.
    pub fn admit(
        &self,
        subject: &Subject,
        submission: &Submission,
        roster: Option<&Roster>,
    ) -> Result<(Admission, Vec<Dispatch>)> {
        let Submission { key, request, origin, pack, attach, silent: _ } = submission;
        let needs = request.admit()?;
        let store = |tx: &mut Transaction<'_>| {
            if let Some(id) = filed_under(tx, subject, key, request)? {
                return Ok(Admission::Accepted(id));
            }
            let mut chain = Vec::new();
            if let Source::Git(source) = &request.source {
                let wanted = packs::ArtifactFilter {
                    project: &request.project,
                    source,
                    checkout: origin.checkout,
                };
                match wanted.chain(tx, pack.as_ref())? {
                    Some(found) => chain = found,
                    None => return wanted.bases(tx).map(Admission::SourceMissing),
                }
            }
            let (subject, origin, request) = (subject.clone(), origin.clone(), request.clone());
            let filed = Filed { subject, origin, chain, submitted_at: tx.now()?, request };
            let attended_until = attach.then(|| filed.submitted_at + self.policy.attendance());
            self.file(tx, key, &filed, needs, attended_until).map(Admission::Accepted)
        };
        match roster {
            Some(roster) => self.write_and_dispatch(roster, store),
            None => Ok((self.write(store)?, Vec::new())),
        }
    }

    /// Queues or refuses a new request, unless a simultaneous one took its key.
    pub(crate) fn file(
        &self,
        tx: &mut Transaction<'_>,
        key: &IdempotencyKey,
        filed: &Filed,
        mut needs: Requirements,
        attended_until: Option<Timestamp>,
    ) -> Result<RequestId> {
        let Filed { subject, origin, chain, submitted_at, request } = filed;
        let tally = Tally::take(tx, subject)?;
        tally.check_room(&self.policy, subject)?;
        let refusal = self.place(tx, &mut needs, *submitted_at)?;
        let spot = tally.enter(tx, subject, &needs, origin.checkout)?;
        let id = RequestId::from_bits(tx.random());
        let inserted = tx.first::<()>(
            "INSERT INTO requests (id, subject, idempotency, digest, checkout, origin, chain, submitted_at,
                                   needs, queued_at, state, queue_deadline, body, share, lap, attended_until)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $8, 'queued', $10, $11, $12, $13, $14)
             ON CONFLICT (subject, idempotency) DO NOTHING RETURNING 1",
            &[
                &id,
                subject,
                key,
                &request.digest(),
                &origin.checkout,
                &Json(origin),
                &Json(chain),
                submitted_at,
                &Json(&needs),
                &(*submitted_at + request.queue_timeout()),
                &Json(request),
                &spot.share,
                &spot.lap,
                &attended_until,
            ],
        )?;
        if inserted.is_none() {
            queue::leave(tx, &spot.share)?;
            let winner = filed_under(tx, subject, key, request)?;
            return winner.ok_or_else(|| Problem::internal("a key is both taken and free"));
        }
        refusal.map_or(Ok(()), |why| record::refuse(tx, &id, why)).map(|()| id)
    }

    /// Fixes a request's platform, or gives the reason why no worker could ever take it.
    pub(crate) fn place(
        &self,
        tx: &mut Transaction<'_>,
        needs: &mut Requirements,
        queued_at: Timestamp,
    ) -> Result<Option<Problem>> {
        let default = self.policy.default_platform.filter(|_| needs.selector.is_none());
        let asked = Requirements { platform: needs.platform.or(default), ..needs.clone() };
        let placed = fleet::place(tx, &asked, queued_at)?;
        Ok(placed.map(|platform| needs.platform = Some(platform)).err())
    }
}

pub(crate) fn filed_under(
    tx: &mut Transaction<'_>,
    subject: &Subject,
    key: &IdempotencyKey,
    request: &Request,
) -> Result<Option<RequestId>> {
    let sql = "SELECT id, digest FROM requests WHERE subject = $1 AND idempotency = $2";
    match tx.first::<(RequestId, Digest)>(sql, &[subject, key])? {
        Some((id, digest)) if digest != request.digest() => Err(Problem::new(
            Code::IdempotencyConflict,
            format!(
                "the key {:?} belongs to {id}, which has another command, source or option",
                key.as_str()
            ),
            "use a new --key for a new request",
        )),
        found => Ok(found.map(|(id, _)| id)),
    }
}

impl Filed {
    pub(crate) fn load(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Self> {
        tx.first(
            "SELECT subject, origin, chain, submitted_at, body FROM requests WHERE id = $1",
            &[id],
        )?
        .ok_or_else(|| record::not_found(id))
    }
}

impl FromRow for Filed {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (subject, Json(origin), Json(chain), submitted_at, Json(request)) =
            FromRow::from_row(row)?;
        Ok(Self { subject, origin, chain, submitted_at, request })
    }
}
