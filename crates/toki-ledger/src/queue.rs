//! Keeps each queued request in its [`FairQueue`], so that no operation has to read every queued
//! request.
//!
//! A fair queue holds one subject's requests that have the same requirements. *Turns* decide which
//! fair queue is next: the subject with the lowest turn goes first. *Rounds* order the requests
//! within one fair queue: each checkout gets one request into each round.
//!
//! In SQL, `shares` has a row for each fair queue, `share` is its id, `needs` is the requirements,
//! `lap` is a round, and `last_dispatch_turn` is [`FairQueue::last_dispatch_turn`].

use toki_model::{Code, Digest, FairQueue, FullRequirements, Problem, RequestId, Result, Subject};

use crate::{
    Policy,
    sql::{FromRow, Json, Row, Transaction},
};

/// A fair queue as the ledger stores it.
pub(crate) struct StoredQueue {
    pub(crate) id: Digest,
    /// The latest round from which a request was dispatched.
    pub(crate) round: u64,
    pub(crate) queue: FairQueue,
}

/// A request's fair queue, and its round there.
#[derive(Clone, Copy)]
pub(crate) struct QueueSlot {
    pub(crate) queue_id: Digest,
    pub(crate) round: u64,
}

/// The totals over all fair queues that are needed to add a request of one subject.
pub(crate) struct QueueTotals {
    /// The number of queued requests.
    queued: u64,
    /// The number of those that are the subject's.
    subject_queued: u64,
    /// The turn for a new fair queue, after all existing ones.
    turn: u64,
}

impl QueueTotals {
    pub(crate) fn read(tx: &mut Transaction<'_>, subject: &Subject) -> Result<Self> {
        let (queued, subject_queued, turn) = tx.one(
            "SELECT CAST(coalesce(sum(queued), 0) AS BIGINT),
                    CAST(coalesce(sum(queued) FILTER (WHERE subject = $1), 0) AS BIGINT),
                    coalesce(max(turn) + 1, 0)
             FROM shares",
            &[subject],
        )?;
        Ok(Self { queued, subject_queued, turn })
    }

    /// Fails if the coordinator, or the subject alone, has reached its limit of queued requests.
    pub(crate) fn check_room(&self, policy: &Policy, subject: &Subject) -> Result<()> {
        let Self { queued, subject_queued, .. } = *self;
        let (message, hint) = if queued >= policy.max_queued {
            (
                format!("{queued} requests are queued, which is this coordinator's limit"),
                "try again later, or raise `toki coordinator --max-queued`",
            )
        } else if subject_queued >= policy.max_queued_per_subject {
            (
                format!(
                    "{subject} has {subject_queued} requests queued, which is the limit for one subject"
                ),
                "wait for some or cancel them, or raise `toki coordinator --max-queued-per-subject`",
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::QueueFull, message, hint))
    }

    /// Counts one more request in its fair queue, and returns a slot behind the checkout's other
    /// requests.
    pub(crate) fn enter(
        &self,
        tx: &mut Transaction<'_>,
        subject: &Subject,
        requirements: &FullRequirements,
        checkout: Option<Digest>,
    ) -> Result<QueueSlot> {
        let queue_id = FairQueue::id(subject, requirements);
        tx.run(
            "INSERT INTO shares (share, subject, needs, queued, turn, served, lap)
             VALUES ($1, $2, $3, 1, $4, $4, 0)
             ON CONFLICT (share) DO UPDATE SET queued = shares.queued + 1",
            &[&queue_id, subject, &Json(requirements), &self.turn],
        )?;
        let (current, previous) = tx.one(
            "SELECT lap, (SELECT max(lap) FROM requests
                          WHERE state = 'queued' AND share = $1 AND coalesce(checkout, '') = coalesce($2, ''))
             FROM shares WHERE share = $1",
            &[&queue_id, &checkout],
        )?;
        Ok(QueueSlot { queue_id, round: FairQueue::round(current, previous) })
    }
}

/// Puts a stored request back in its fair queue, like a new request or, with `at_front`, ahead of
/// the others. A request goes to the front if its worker was lost before the command started.
pub(crate) fn reenter(tx: &mut Transaction<'_>, id: &RequestId, at_front: bool) -> Result<()> {
    let (subject, Json(requirements), checkout) =
        tx.one("SELECT subject, needs, checkout FROM requests WHERE id = $1", &[id])?;
    let QueueSlot { queue_id, round } =
        QueueTotals::read(tx, &subject)?.enter(tx, &subject, &requirements, checkout)?;
    let sql = "UPDATE requests SET share = $2, lap = $3 WHERE id = $1";
    tx.run(sql, &[id, &queue_id, &if at_front { 0 } else { round }])
}

/// Counts one request fewer in the fair queue, and deletes the fair queue if it is then empty.
pub(crate) fn leave(tx: &mut Transaction<'_>, queue_id: &Digest) -> Result<()> {
    tx.run("UPDATE shares SET queued = queued - 1 WHERE share = $1", &[queue_id])?;
    tx.run("DELETE FROM shares WHERE share = $1 AND queued <= 0", &[queue_id])
}

/// Returns every fair queue.
pub(crate) fn fair_queues(tx: &mut Transaction<'_>) -> Result<Vec<StoredQueue>> {
    tx.all(
        "SELECT share, lap, subject, needs, queued, turn, served FROM shares ORDER BY share",
        &[],
    )
}

/// Returns a queued request's position, from 1, among the requests with the same requirements.
pub(crate) fn position(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<u64>> {
    /// Within this distance of the end, where new requests are, the position is counted from the
    /// end. Otherwise it is counted from the start.
    const NEAR: u64 = 100;
    let (round, seq, queue_id): (u64, u64, Option<Digest>) =
        tx.one("SELECT lap, seq, share FROM requests WHERE id = $1", &[id])?;
    let fair_queues = fair_queues(tx)?;
    let Some(own) = fair_queues.iter().find(|stored| Some(stored.id) == queue_id) else {
        return Ok(None);
    };
    // The query has two parts because SQLite would otherwise scan the whole round.
    let behind = "SELECT count(*) FROM (
                      SELECT 1 FROM requests WHERE state = 'queued' AND share = $1 AND lap = $2 AND seq > $3
                      UNION ALL SELECT 1 FROM requests WHERE state = 'queued' AND share = $1 AND lap > $2
                      LIMIT $4) AS behind";
    let up_to = "SELECT count(*) FROM requests
                 WHERE state = 'queued' AND share = $1 AND (lap, seq) <= ($2, $3)";
    let nth = match tx.one(behind, &[&queue_id, &round, &seq, &NEAR])? {
        behind @ ..NEAR => own.queue.queued.saturating_sub(behind),
        _ => tx.one(up_to, &[&queue_id, &round, &seq])?,
    };
    Ok(Some(own.queue.position(nth, fair_queues.iter().map(|stored| &stored.queue))))
}

impl FromRow for StoredQueue {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, round, subject, Json(requirements), queued, turn, last_dispatch_turn) =
            FromRow::from_row(row)?;
        Ok(Self {
            id,
            round,
            queue: FairQueue { subject, requirements, queued, turn, last_dispatch_turn },
        })
    }
}
