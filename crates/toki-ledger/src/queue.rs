//! Keeps each queued request in its [`FairQueue`], so that no operation has to read the whole queue.

use toki_model::{Code, Digest, FairQueue, Problem, RequestId, Requirements, Result, Subject};

use crate::{
    Policy,
    sql::{FromRow, Json, Row, Transaction},
};

/// A share, with what only the ledger needs of it.
pub(crate) struct Stored {
    pub(crate) id: Digest,
    /// The latest lap that it has served.
    pub(crate) lap: u64,
    pub(crate) share: FairQueue,
}

/// Where a request stands in the queue.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub(crate) share: Digest,
    pub(crate) lap: u64,
}

/// What one subject finds in the queue.
pub(crate) struct Tally {
    queued: u64,
    own: u64,
    /// The turn that a new share gets, which is the last.
    turn: u64,
}

impl Tally {
    pub(crate) fn take(tx: &mut Transaction<'_>, subject: &Subject) -> Result<Self> {
        let (queued, own, turn) = tx.one(
            "SELECT CAST(coalesce(sum(queued), 0) AS BIGINT),
                    CAST(coalesce(sum(queued) FILTER (WHERE subject = $1), 0) AS BIGINT),
                    coalesce(max(turn) + 1, 0)
             FROM shares",
            &[subject],
        )?;
        Ok(Self { queued, own, turn })
    }

    pub(crate) fn check_room(&self, policy: &Policy, subject: &Subject) -> Result<()> {
        let Self { queued, own, .. } = *self;
        let (message, hint) = if queued >= policy.max_queued {
            (
                format!("{queued} requests are queued, which is this coordinator's limit"),
                "try again later, or raise `toki coordinator --max-queued`",
            )
        } else if own >= policy.max_queued_per_subject {
            (
                format!("{subject} has {own} requests queued, which is the limit for one name"),
                "wait for some or cancel them, or raise `toki coordinator --max-queued-per-subject`",
            )
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::QueueFull, message, hint))
    }

    /// Counts one more request in its share, and gives the spot behind the checkout's others.
    pub(crate) fn enter(
        &self,
        tx: &mut Transaction<'_>,
        subject: &Subject,
        needs: &Requirements,
        checkout: Option<Digest>,
    ) -> Result<Spot> {
        let share = FairQueue::id(subject, needs);
        tx.run(
            "INSERT INTO shares (share, subject, needs, queued, turn, served, lap)
             VALUES ($1, $2, $3, 1, $4, $4, 0)
             ON CONFLICT (share) DO UPDATE SET queued = shares.queued + 1",
            &[&share, subject, &Json(needs), &self.turn],
        )?;
        let (current, previous) = tx.one(
            "SELECT lap, (SELECT max(lap) FROM requests
                          WHERE state = 'queued' AND share = $1 AND coalesce(checkout, '') = coalesce($2, ''))
             FROM shares WHERE share = $1",
            &[&share, &checkout],
        )?;
        Ok(Spot { share, lap: FairQueue::lap(current, previous) })
    }
}

/// Gives a stored request that is queued again its spot: the first of its share if it only lost
/// an attempt that never began, and otherwise that of a new one.
pub(crate) fn enter_again(tx: &mut Transaction<'_>, id: &RequestId, is_first: bool) -> Result<()> {
    let (subject, Json(needs), checkout) =
        tx.one("SELECT subject, needs, checkout FROM requests WHERE id = $1", &[id])?;
    let Spot { share, lap } = Tally::take(tx, &subject)?.enter(tx, &subject, &needs, checkout)?;
    let sql = "UPDATE requests SET share = $2, lap = $3 WHERE id = $1";
    tx.run(sql, &[id, &share, &if is_first { 0 } else { lap }])
}

/// Counts one request less in the share, which goes with its last.
pub(crate) fn leave(tx: &mut Transaction<'_>, share: &Digest) -> Result<()> {
    tx.run("UPDATE shares SET queued = queued - 1 WHERE share = $1", &[share])?;
    tx.run("DELETE FROM shares WHERE share = $1 AND queued <= 0", &[share])
}

pub(crate) fn shares(tx: &mut Transaction<'_>) -> Result<Vec<Stored>> {
    tx.all(
        "SELECT share, lap, subject, needs, queued, turn, served FROM shares ORDER BY share",
        &[],
    )
}

/// A queued request's place, from 1, among those that need the same of a worker.
pub(crate) fn position(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Option<u64>> {
    /// A request that is new is this near the end of its share, or else near the start.
    const NEAR: u64 = 100;
    let (lap, seq, share): (u64, u64, Option<Digest>) =
        tx.one("SELECT lap, seq, share FROM requests WHERE id = $1", &[id])?;
    let shares = shares(tx)?;
    let Some(own) = shares.iter().find(|stored| Some(stored.id) == share) else { return Ok(None) };
    // In two parts, or SQLite would walk the whole lap.
    let behind = "SELECT count(*) FROM (
                      SELECT 1 FROM requests WHERE state = 'queued' AND share = $1 AND lap = $2 AND seq > $3
                      UNION ALL SELECT 1 FROM requests WHERE state = 'queued' AND share = $1 AND lap > $2
                      LIMIT $4) AS behind";
    let up_to = "SELECT count(*) FROM requests
                 WHERE state = 'queued' AND share = $1 AND (lap, seq) <= ($2, $3)";
    let nth = match tx.one(behind, &[&share, &lap, &seq, &NEAR])? {
        behind @ ..NEAR => own.share.queued.saturating_sub(behind),
        _ => tx.one(up_to, &[&share, &lap, &seq])?,
    };
    Ok(Some(own.share.position(nth, shares.iter().map(|stored| &stored.share))))
}

impl FromRow for Stored {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (id, lap, subject, Json(needs), queued, turn, served) = FromRow::from_row(row)?;
        Ok(Self { id, lap, share: FairQueue { subject, needs, queued, turn, served } })
    }
}
