//! Carries `toki workspaces` and `toki fetch` to one worker of each machine, and its answer back, whichever
//! coordinator that worker is connected to.
//!
//! Workers are asked each time, so the answer is current and no run pays for a write. A call is
//! sent at most once, on the connection that it was made for.

use std::{collections::BTreeMap, time::Duration};

use toki_model::{
    Code, Digest, FullProfile, Problem, ProcessId, RequestId, Result, Subject, Timestamp,
    WithOptions, WorkerName, millis,
};
use toki_wire::{
    CheckoutRequest, Origin, WORKSPACES_PROTOCOL, WorkspaceAction, WorkspaceCallId, WorkspaceReport,
};

use crate::{
    Ledger, Session,
    sql::{Json, Presence},
};

/// How long a call may wait for its answer. An older one was left by a coordinator that stopped.
pub const WORKSPACE_CALL_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The calls that one command made, and their answers so far.
pub struct WorkspaceCalls {
    batch: u64,
    /// The answer of each machine, or `None` while it is awaited.
    answers: BTreeMap<Subject, Option<Result<WorkspaceReport>>>,
}

impl Ledger {
    /// Makes a call to one worker of each connected machine, or of `only` this one. The caller must end
    /// the calls.
    pub fn start_workspace_calls(
        &self,
        action: &WorkspaceAction,
        only: Option<&Subject>,
    ) -> Result<WorkspaceCalls> {
        self.write(|tx| {
            let now = tx.now()?;
            let abandoned = Timestamp(now.0.saturating_sub_unsigned(millis(WORKSPACE_CALL_LIMIT)));
            tx.run("DELETE FROM workspace_calls WHERE made_at < $1", &[&abandoned])?;
            let sql = "SELECT worker, link, presence, profile FROM sessions
                       WHERE presence <> 'gone' ORDER BY worker";
            let sessions: Vec<(WorkerName, ProcessId, Presence, Json<FullProfile>)> =
                tx.all(sql, &[])?;
            let (batch, mut answers) = (tx.random() as u64 >> 1, BTreeMap::new());
            for (worker, link, presence, Json(profile)) in sessions {
                if only.is_some_and(|only| *only != worker.subject()) {
                    continue;
                }
                let answer = answers.entry(worker.subject()).or_insert(Some(Err(no_answer())));
                if answer.is_none() || presence != Presence::Attached {
                    continue;
                }
                if profile.details.protocol < Some(WORKSPACES_PROTOCOL) {
                    *answer = Some(Err(too_old()));
                    continue;
                }
                tx.run(
                    "INSERT INTO workspace_calls (id, batch, worker, link, action, made_at)
                     VALUES ($1, $2, $3, $4, $5, $6)",
                    &[&(tx.random() as u64 >> 1), &batch, &worker, &link, &Json(action), &now],
                )?;
                *answer = None;
            }
            Ok(WorkspaceCalls { batch, answers })
        })
    }

    /// Marks as sent the calls for which `is_connected` accepts the worker and its connection's id,
    /// and returns them for the caller to send.
    pub fn take_workspace_calls(
        &self,
        is_connected: impl Fn(&WorkerName, &ProcessId) -> bool,
    ) -> Result<Vec<(WorkerName, WorkspaceCallId, WorkspaceAction)>> {
        let sql = "SELECT id, worker, link FROM workspace_calls WHERE sent_at IS NULL ORDER BY id";
        let mut unsent: Vec<(u64, WorkerName, ProcessId)> = self.read(|tx| tx.all(sql, &[]))?;
        unsent.retain(|(_, worker, link)| is_connected(worker, link));
        if unsent.is_empty() {
            return Ok(Vec::new());
        }
        self.write(|tx| {
            let sql = "UPDATE workspace_calls SET sent_at = $2 WHERE id = $1 AND sent_at IS NULL
                       RETURNING action";
            let (now, mut taken) = (tx.now()?, Vec::new());
            for (id, worker, _) in unsent {
                if let Some(Json(action)) = tx.first(sql, &[&id, &now])? {
                    taken.push((worker, WorkspaceCallId(id), action));
                }
            }
            Ok(taken)
        })
    }

    /// Records a worker's answer to a call that was made to it.
    pub fn answer_workspace_call(
        &self,
        session: &Session,
        call: WorkspaceCallId,
        answer: &Result<WorkspaceReport>,
    ) -> Result<()> {
        let sql = "UPDATE workspace_calls SET answer = $3 WHERE id = $1 AND worker = $2";
        self.write(|tx| tx.run(sql, &[&call.0, &session.worker, &Json(answer)]))
    }

    /// Reads the answers that have arrived, and returns whether that is all of them. A worker whose
    /// connection has closed gives none.
    pub fn poll_workspace_calls(&self, calls: &mut WorkspaceCalls) -> Result<bool> {
        let sql = "SELECT calls.worker, answer FROM workspace_calls AS calls
                   LEFT JOIN sessions ON sessions.worker = calls.worker
                       AND sessions.link = calls.link AND presence = 'attached'
                   WHERE batch = $1 AND (answer IS NOT NULL OR sessions.worker IS NULL)";
        let ended: Vec<(WorkerName, Option<Json<_>>)> =
            self.read(|tx| tx.all(sql, &[&calls.batch]))?;
        for (worker, answer) in ended {
            let answer = answer.map_or_else(|| Err(no_answer()), |Json(answer)| answer);
            calls.answers.insert(worker.subject(), Some(answer));
        }
        Ok(calls.answers.values().all(Option::is_some))
    }

    /// Deletes the calls, and returns each machine's answer.
    pub fn end_workspace_calls(
        &self,
        calls: WorkspaceCalls,
    ) -> Result<Vec<(Subject, Result<WorkspaceReport>)>> {
        self.write(|tx| tx.run("DELETE FROM workspace_calls WHERE batch = $1", &[&calls.batch]))?;
        let answers = calls.answers.into_iter();
        Ok(answers.map(|(machine, it)| (machine, it.unwrap_or_else(|| Err(no_answer())))).collect())
    }

    /// Returns the latest request from a checkout, if the ledger still has one.
    pub fn latest_request_from(&self, checkout: &Digest) -> Result<Option<CheckoutRequest>> {
        let sql = "SELECT id, subject, origin FROM requests WHERE checkout = $1
                   ORDER BY seq DESC LIMIT 1";
        let latest: Option<(RequestId, Subject, Json<WithOptions<Origin>>)> =
            self.read(|tx| tx.first(sql, &[checkout]))?;
        Ok(latest.map(|(id, subject, Json(origin))| CheckoutRequest {
            id,
            subject,
            branch: origin.base.branch,
        }))
    }
}

fn no_answer() -> Problem {
    Problem::new(Code::WorkerLost, "it did not answer", "see `toki workers`, and try again")
}

fn too_old() -> Problem {
    let message = "its Toki is too old to list, drop or read workspaces";
    Problem::new(Code::VersionUnsupported, message, "upgrade Toki on the worker")
}
