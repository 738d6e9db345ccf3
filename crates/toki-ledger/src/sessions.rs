//! Tracks which workers are connected, and which process holds each worker's name.

use std::time::Duration;

use toki_model::{
    Code, Digest, FullProfile, Problem, ProcessId, Result, Secret, Subject, Timestamp, WorkerName,
};
use toki_wire::{FullWorkerStatus, Hello, WorkerState, WorkerStatus};

use crate::{
    Ledger, authentication, drains, lifecycle, lost_workers,
    sql::{Json, Presence, Transaction},
    sweep, workspaces,
};

/// How long a worker still counts as connected after its connection closes.
const RECONNECT_WITHIN: Duration = Duration::from_secs(3);

/// One connection of one worker process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    /// The worker's name.
    pub worker: WorkerName,
    /// The id of the worker's process, which holds its leases.
    pub holder: ProcessId,
    /// The id of this connection. A process that reconnects gets a new one.
    pub link: ProcessId,
}

impl Ledger {
    /// Authenticates a worker's connection and opens its session. If this replaces another process
    /// of the same worker, that process's lease is void at once.
    pub fn open_session(&self, token: &Secret, hello: &Hello) -> Result<Session> {
        let Hello { holder, seat, profile, number, .. } = hello;
        let kind = profile.kind();
        self.write(|tx| {
            // With this lock, a concurrent revocation either is seen here or sees the new session.
            tx.run("SELECT 1 FROM credentials WHERE token = $1 FOR UPDATE", &[&token.digest()])?;
            let subject = authentication::identify(tx, &token.digest())?.subject;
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
                lifecycle::void_lease_of(tx, &worker)?;
            }
            let last_kind: Digest = tx.one("SELECT kind FROM sessions WHERE worker = $1", &[&worker])?;
            tx.run(
                "UPDATE sessions SET holder = $2, seat = $3, link = $4, profile = $5, kind = $8,
                     presence = 'attached', seen_at = $6, deadline = $7
                 WHERE worker = $1",
                &[&worker, holder, seat, &link, &Json(profile), &now, &(now + self.policy.lease), &kind],
            )?;
            lost_workers::remove(tx, &worker)?;
            if last_kind != kind {
                sweep::refuse_unplaceable(tx)?;
            }
            Ok(Session { worker, holder: holder.clone(), link })
        })
    }

    /// Replaces the profile that the worker sent when it connected. If it has left service, the
    /// requests that no other worker can run are refused.
    pub fn update_profile(&self, session: &Session, profile: &FullProfile) -> Result<()> {
        let sql = "UPDATE sessions SET profile = $3, kind = $4 WHERE worker = $1 AND link = $2";
        self.write(|tx| {
            tx.run(sql, &[&session.worker, &session.link, &Json(profile), &profile.kind()])?;
            if profile.refusing_fault().is_some() {
                sweep::refuse_unplaceable(tx)?;
            }
            Ok(())
        })
    }

    /// Records that the connection closed. The lease stays valid, since the worker may reconnect in
    /// time.
    pub fn record_disconnect(&self, session: &Session) -> Result<()> {
        self.write(|tx| {
            leave_attached_state(tx, session, Presence::Reconnecting, RECONNECT_WITHIN).map(drop)
        })
    }

    /// Records that the worker left on purpose, and voids its lease.
    pub fn close_session(&self, session: &Session) -> Result<()> {
        self.write(|tx| {
            if leave_attached_state(tx, session, Presence::Gone, self.policy.grace())? {
                lifecycle::void_lease_of(tx, &session.worker)?;
            }
            Ok(())
        })
    }

    /// Returns the status of every connected or reconnecting worker, sorted by name.
    pub fn workers(&self) -> Result<Vec<FullWorkerStatus>> {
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
        let status = |(
            name,
            presence,
            request,
            drained_at,
            Json(FullProfile { base: profile, details }),
        )| {
            let state = match (presence, &request, drained_at) {
                (Presence::Attached, None, None) => WorkerState::Idle,
                (Presence::Attached, Some(_), None) => WorkerState::Busy,
                (Presence::Attached, None, Some(_)) => WorkerState::Drained,
                (Presence::Attached, Some(_), Some(_)) => WorkerState::Draining,
                (Presence::Reconnecting | Presence::Gone, ..) => WorkerState::Reconnecting,
            };
            let warm = warm.get(&WorkerName::subject(&name)).cloned().unwrap_or_default();
            let base = WorkerStatus { name, state, request, drained_at, warm, profile };
            FullWorkerStatus { base, details }
        };
        Ok(rows.into_iter().map(status).collect())
    }
}

/// Locks the session, and returns whether this is still the worker's current connection.
pub(crate) fn lock_if_current(tx: &mut Transaction<'_>, session: &Session) -> Result<bool> {
    let sql = "SELECT 1 FROM sessions WHERE worker = $1 AND link = $2 FOR UPDATE";
    Ok(tx.first::<()>(sql, &[&session.worker, &session.link])?.is_some())
}

/// Locks the session and extends its deadline. Fails if the session has ended; the worker must then
/// reconnect.
pub(crate) fn extend(tx: &mut Transaction<'_>, session: &Session, by: Duration) -> Result<()> {
    let sql = "SELECT presence FROM sessions WHERE worker = $1 AND link = $2 FOR UPDATE";
    let Some(presence) = tx.first::<Presence>(sql, &[&session.worker, &session.link])? else {
        let message = format!("the session of {} has ended", session.worker);
        return Err(Problem::new(Code::WorkerLost, message, "the worker connects again by itself"));
    };
    if presence == Presence::Gone {
        lost_workers::remove(tx, &session.worker)?;
    }
    let now = tx.now()?;
    tx.run(
        "UPDATE sessions SET presence = 'attached', seen_at = $2, deadline = $3 WHERE worker = $1",
        &[&session.worker, &now, &(now + by)],
    )
}

/// Moves an attached session to `presence` for the time `wait`. Returns `false` if it was not
/// attached, or a newer connection has replaced it.
fn leave_attached_state(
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

/// Ends all sessions and leases of a subject. The rows stay for the sweep, which refuses the
/// requests that only these workers could have run.
pub(crate) fn remove_all_of(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    drains::remove(tx, subject)?;
    let no_process = ProcessId::from_bits(0);
    let workers: Vec<WorkerName> = tx.all(
        "UPDATE sessions SET holder = $2, link = $2, presence = 'gone', deadline = 0
         WHERE subject = $1 RETURNING worker",
        &[subject, &no_process],
    )?;
    lost_workers::remove_all_of(tx, subject)?;
    workers.iter().try_for_each(|worker| lifecycle::void_lease_of(tx, worker))
}

fn already_connected(worker: &WorkerName) -> Problem {
    Problem::new(
        Code::WorkerAlreadyConnected,
        format!("another live process is connected as {worker}"),
        "stop it, or give this machine its own name with `toki invite --role worker --name NAME`",
    )
}
