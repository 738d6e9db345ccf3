//! Which workers are connected, and which process speaks for each.

use std::{fmt, str::FromStr, time::Duration};

use toki_model::{
    Code, Digest, Problem, ProcessId, Result, Secret, Subject, Timestamp, WorkerName, WorkerProfile,
};
use toki_wire::{Hello, WorkerState, WorkerStatus};

use crate::{
    Ledger, credentials, drains, record,
    sql::{Json, Transaction},
    sweep, workspaces,
};

/// How long a worker whose connection closed still counts as connected.
const RECONNECT_WITHIN: Duration = Duration::from_secs(3);

/// One connection of one worker process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub worker: WorkerName,
    pub holder: ProcessId,
    pub link: ProcessId,
}

/// A session passes down this list as its deadlines do, and then is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Attached,
    Reconnecting,
    /// New requests do not count on it, but those that it could see go on waiting for it.
    Gone,
}

impl Ledger {
    /// Lets a process speak for a worker. The lease of a process that it replaces is void at once.
    pub fn open_session(&self, token: &Secret, hello: &Hello) -> Result<Session> {
        let Hello { holder, seat, profile, number, .. } = hello;
        let kind = profile.kind();
        self.write(|tx| {
            // With this lock a revocation either is seen here or sees the session.
            tx.run("SELECT 1 FROM credentials WHERE token = $1 FOR UPDATE", &[&token.digest()])?;
            let subject = credentials::identify(tx, &token.digest())?.subject;
            let worker = WorkerName::new(&subject, *number);
            let link = ProcessId::from_bits(tx.random());
            tx.run(
                "INSERT INTO sessions (worker, subject, holder, seat, link, profile, kind, presence, seen_at, deadline)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, 'gone', 0, 0) ON CONFLICT DO NOTHING",
                &[&worker, &subject, holder, seat, &link, &Json(profile), &kind],
            )?;
            let (last_holder, last_seat, presence, deadline): (ProcessId, Digest, Presence, Timestamp) = tx.one(
                "SELECT holder, seat, presence, deadline FROM sessions WHERE worker = $1 FOR UPDATE",
                &[&worker],
            )?;
            let now = tx.now()?;
            if last_holder != *holder {
                if last_seat != *seat && presence == Presence::Attached && now < deadline {
                    return Err(already_connected(&worker));
                }
                record::orphan_lease_of(tx, &worker)?;
            }
            let last_kind: Digest = tx.one("SELECT kind FROM sessions WHERE worker = $1", &[&worker])?;
            tx.run(
                "UPDATE sessions SET holder = $2, seat = $3, link = $4, profile = $5, kind = $8,
                     presence = 'attached', seen_at = $6, deadline = $7
                 WHERE worker = $1",
                &[&worker, holder, seat, &link, &Json(profile), &now, &(now + self.policy.lease), &kind],
            )?;
            if last_kind != kind {
                sweep::refuse_hopeless(tx)?;
            }
            Ok(Session { worker, holder: holder.clone(), link })
        })
    }

    /// Replaces what the worker's hello said of it.
    pub fn describe(&self, session: &Session, profile: &WorkerProfile) -> Result<()> {
        let sql = "UPDATE sessions SET profile = $3, kind = $4 WHERE worker = $1 AND link = $2";
        self.write(|tx| {
            tx.run(sql, &[&session.worker, &session.link, &Json(profile), &profile.kind()])
        })
    }

    /// Notes that the connection closed. The lease stands: the worker may be back in time.
    pub fn detach(&self, session: &Session) -> Result<()> {
        self.write(|tx| leave(tx, session, Presence::Reconnecting, RECONNECT_WITHIN).map(drop))
    }

    /// Notes that the worker left on purpose.
    pub fn close_session(&self, session: &Session) -> Result<()> {
        self.write(|tx| {
            if leave(tx, session, Presence::Gone, self.policy.grace())? {
                record::orphan_lease_of(tx, &session.worker)?;
            }
            Ok(())
        })
    }

    pub fn workers(&self) -> Result<Vec<WorkerStatus>> {
        let (rows, warm) = self.read(|tx| {
            let rows = tx.all(
                "SELECT worker, presence, id, since, profile FROM sessions
                 LEFT JOIN requests ON lease_worker = worker
                 LEFT JOIN drains ON drains.subject = sessions.subject
                 WHERE presence <> 'gone' ORDER BY worker",
                &[],
            )?;
            Ok((rows, workspaces::by_machine(tx)?))
        })?;
        let status = |(name, presence, request, drained_at, Json(profile))| {
            let state = match (presence, &request, drained_at) {
                (Presence::Attached, None, None) => WorkerState::Idle,
                (Presence::Attached, Some(_), None) => WorkerState::Busy,
                (Presence::Attached, None, Some(_)) => WorkerState::Drained,
                (Presence::Attached, Some(_), Some(_)) => WorkerState::Draining,
                (Presence::Reconnecting | Presence::Gone, ..) => WorkerState::Reconnecting,
            };
            let warm = warm.get(&WorkerName::subject(&name)).cloned().unwrap_or_default();
            WorkerStatus { name, state, request, drained_at, warm, profile }
        };
        Ok(rows.into_iter().map(status).collect())
    }
}

/// Locks the session, and says whether this connection still speaks for the worker.
pub(crate) fn lock(tx: &mut Transaction<'_>, session: &Session) -> Result<bool> {
    let sql = "SELECT 1 FROM sessions WHERE worker = $1 AND link = $2 FOR UPDATE";
    Ok(tx.first::<()>(sql, &[&session.worker, &session.link])?.is_some())
}

/// Locks the session and moves its deadline on. If it has ended, the worker must say hello again.
pub(crate) fn extend(tx: &mut Transaction<'_>, session: &Session, by: Duration) -> Result<()> {
    if !lock(tx, session)? {
        let message = format!("the session of {} has ended", session.worker);
        return Err(Problem::new(Code::WorkerLost, message, "the worker connects again by itself"));
    }
    let now = tx.now()?;
    tx.run(
        "UPDATE sessions SET presence = 'attached', seen_at = $2, deadline = $3 WHERE worker = $1",
        &[&session.worker, &now, &(now + by)],
    )
}

/// Whether this connection was still the worker's, and attached.
fn leave(
    tx: &mut Transaction<'_>,
    session: &Session,
    presence: Presence,
    wait: Duration,
) -> Result<bool> {
    let now = tx.now()?;
    let left = tx.first::<()>(
        "UPDATE sessions SET presence = $3, seen_at = $4, deadline = $5
         WHERE worker = $1 AND link = $2 AND presence = 'attached' RETURNING 1",
        &[&session.worker, &session.link, &presence, &now, &(now + wait)],
    )?;
    Ok(left.is_some())
}

/// Leaves the rows for the sweep, which refuses what only these workers could have run.
pub(crate) fn remove_all_of(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    drains::lift(tx, subject)?;
    let nobody = ProcessId::from_bits(0);
    let workers: Vec<WorkerName> = tx.all(
        "UPDATE sessions SET holder = $2, link = $2, presence = 'gone', deadline = 0
         WHERE subject = $1 RETURNING worker",
        &[subject, &nobody],
    )?;
    workers.iter().try_for_each(|worker| record::orphan_lease_of(tx, worker))
}

fn already_connected(worker: &WorkerName) -> Problem {
    Problem::new(
        Code::WorkerAlreadyConnected,
        format!("another live process is connected as {worker}"),
        "stop it, or give this machine its own name with `toki invite --role worker --name NAME`",
    )
}

impl Presence {
    const WORDS: [(Self, &str); 3] =
        [(Self::Attached, "attached"), (Self::Reconnecting, "reconnecting"), (Self::Gone, "gone")];
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::WORDS[*self as usize].1)
    }
}

impl FromStr for Presence {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        Self::WORDS.iter().find(|(_, word)| *word == text).map(|(presence, _)| *presence).ok_or(())
    }
}
