//! Accepts a request, once for each idempotency key.

use toki_model::{
    Code, Digest, GitSource, IdempotencyKey, Needs, Problem, Request, RequestId, Result, Source,
    Subject, Timestamp,
};
use toki_wire::{Origin, Submission};

use crate::{
    Dispatch, Idle, Ledger, packs, record, sessions,
    sql::{FromRow, Json, Row, Transaction},
};

#[derive(Debug)]
pub enum Admission {
    /// The request is stored, now or by an earlier submission with its key.
    Accepted(RequestId, Option<Box<Dispatch>>),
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
    /// Stores the request and, in the same commit, leases it to one of the `idle` if any fits.
    /// The blob that `submission` offers must be durable already.
    pub fn admit(
        &self,
        subject: &Subject,
        submission: &Submission,
        idle: &[Idle<'_>],
    ) -> Result<Admission> {
        let Submission { key, request, origin, pack, attach, silent: _ } = submission;
        let needs = request.admit()?;
        self.write(|tx| {
            if let Some(id) = filed_under(tx, subject, key, request)? {
                return Ok(Admission::Accepted(id, None));
            }
            let mut chain = Vec::new();
            if let Source::Git(source) = &request.source {
                let wanted =
                    packs::Wanted { project: &request.project, source, checkout: origin.checkout };
                match wanted.chain(tx, pack.as_ref())? {
                    Some(found) => chain = found,
                    None => return wanted.bases(tx).map(Admission::SourceMissing),
                }
            }
            let (subject, origin, request) = (subject.clone(), origin.clone(), request.clone());
            let filed = Filed { subject, origin, chain, submitted_at: tx.now()?, request };
            let id = self.file(tx, key, &filed, needs)?;
            if *attach {
                self.attend_in(tx, &id)?;
            }
            Ok(Admission::Accepted(id, self.dispatch_in(tx, idle)?.map(Box::new)))
        })
    }

    /// Queues a new request, unless a simultaneous one took its key.
    pub(crate) fn file(
        &self,
        tx: &mut Transaction<'_>,
        key: &IdempotencyKey,
        filed: &Filed,
        needs: Needs,
    ) -> Result<RequestId> {
        let Filed { subject, origin, chain, submitted_at, request } = filed;
        self.check_room(tx, subject)?;
        let id = RequestId::from_bits(tx.random());
        let inserted = tx.first::<()>(
            "INSERT INTO requests (id, subject, idempotency, digest, checkout, origin, chain, submitted_at,
                                   needs, queued_at, state, queue_deadline, body)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $8, 'queued', $10, $11)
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
            ],
        )?;
        if inserted.is_none() {
            let winner = filed_under(tx, subject, key, request)?;
            return winner.ok_or_else(|| Problem::internal("a key is both taken and free"));
        }
        self.place(tx, &id, needs, *submitted_at)?;
        Ok(id)
    }

    /// Fixes a queued request's platform, or refuses it if no worker could ever take it.
    pub(crate) fn place(
        &self,
        tx: &mut Transaction<'_>,
        id: &RequestId,
        mut needs: Needs,
        queued_at: Timestamp,
    ) -> Result<()> {
        if needs.selector.is_none() {
            needs.platform = needs.platform.or(self.policy.default_platform);
        }
        let fleet = sessions::fleet(tx, queued_at)?;
        match needs.place(fleet.iter().map(|(name, profile)| (name, profile))) {
            Ok(platform) => {
                needs.platform = Some(platform);
                let sql = "UPDATE requests SET needs = $2, queued_at = $3 WHERE id = $1";
                tx.run(sql, &[id, &Json(needs), &queued_at])
            }
            Err(why) => record::amend(tx, id, |standing, _| standing.refuse(why)),
        }
    }

    fn check_room(&self, tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
        let own = "SELECT count(*) FROM requests WHERE state = 'queued' AND subject = $1";
        let own: u64 = tx.one(own, &[subject])?;
        if own >= self.policy.max_queued_per_subject {
            return Err(Problem::new(
                Code::QueueFull,
                format!("{subject} has {own} requests queued, which is the limit for one name"),
                "wait for some or cancel them, or raise `toki coordinator --max-queued-per-subject`",
            ));
        }
        let queued: u64 = tx.one("SELECT count(*) FROM requests WHERE state = 'queued'", &[])?;
        if queued < self.policy.max_queued {
            return Ok(());
        }
        Err(Problem::new(
            Code::QueueFull,
            format!("{queued} requests are queued, which is this coordinator's limit"),
            "try again later, or raise `toki coordinator --max-queued`",
        ))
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
