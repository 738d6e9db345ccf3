//! Reads requests as users see them.

use toki_model::{
    Attempt, AttemptId, Code, Problem, RequestId, RequestState, Requirements, Result, RunResult,
    Summary, WorkerName, millis,
};
use toki_wire::{ListQuery, Progress};

use crate::{
    Ledger,
    admission::Filed,
    logs, queue, record,
    sql::{Json, Transaction},
};

const DEFAULT_LISTED: u32 = 100;
const MAX_LISTED: u32 = 10_000;

/// What a follower needs to know of a request at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct FollowState {
    pub progress: Progress,
    /// How much of the latest attempt's log is stored.
    pub log_length: u64,
    /// Whether there is nothing more to wait for.
    pub settled: bool,
}

impl Ledger {
    /// The one request whose id starts with `prefix`, in which `req-` may be left out.
    pub fn resolve(&self, prefix: &str) -> Result<RequestId> {
        let digits = prefix.strip_prefix(RequestId::PREFIX).unwrap_or(prefix);
        if prefix.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(record::not_found(&prefix));
        }
        let from = format!("{}{digits}", RequestId::PREFIX);
        let sql = "SELECT id FROM requests WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 2";
        match &self.read(|tx| tx.all::<RequestId>(sql, &[&from, &format!("{from}~")]))?[..] {
            [] => Err(record::not_found(&prefix)),
            [only] => Ok(only.clone()),
            [one, another, ..] => Err(Problem::new(
                Code::AmbiguousRequest,
                format!("both {one} and {another} start with {prefix}"),
                "give more of the id",
            )),
        }
    }

    /// A glance.
    pub fn summary(&self, id: &RequestId) -> Result<Summary> {
        self.glance(|tx| summary(tx, id))
    }

    /// Oldest first.
    pub fn attempts(&self, id: &RequestId) -> Result<Vec<Attempt>> {
        self.read(|tx| record::attempts(tx, id))
    }

    pub fn list(&self, ListQuery { limit, state, checkout }: &ListQuery) -> Result<Vec<Summary>> {
        let limit = limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        self.read(|tx| {
            let ids: Vec<RequestId> = match (checkout, state) {
                (None, None) => {
                    tx.all("SELECT id FROM requests ORDER BY seq DESC LIMIT $1", &[&limit])
                }
                (None, Some(RequestState::Completed)) => tx.all(
                    "SELECT id FROM requests WHERE state = 'completed' ORDER BY seq DESC LIMIT $1",
                    &[&limit],
                ),
                (None, Some(state)) => tx.all(
                    "SELECT id FROM requests WHERE state = $1 AND state <> 'completed'
                     ORDER BY seq DESC LIMIT $2",
                    &[state, &limit],
                ),
                (Some(checkout), _) => tx.all(
                    "SELECT id FROM requests WHERE checkout = $3 AND state = coalesce($1, state)
                     ORDER BY seq DESC LIMIT $2",
                    &[state, &limit, checkout],
                ),
            }?;
            ids.iter().map(|id| summary(tx, id)).collect()
        })
    }

    /// The requests that are queued or hold a lease.
    pub fn active(&self) -> Result<Vec<RequestId>> {
        let sql = "SELECT id FROM requests WHERE state = 'queued'
                   UNION ALL SELECT id FROM requests WHERE lease_worker IS NOT NULL";
        self.read(|tx| tx.all(sql, &[]))
    }

    /// The attempts that were cancelled and that a worker has yet to stop.
    pub fn stopping(&self) -> Result<Vec<(WorkerName, AttemptId)>> {
        let sql = "SELECT lease_worker, attempt FROM requests WHERE lease_worker IS NOT NULL AND state = 'cancelled'";
        self.read(|tx| tx.all(sql, &[]))
    }

    /// A glance.
    pub fn sight(&self, id: &RequestId) -> Result<FollowState> {
        self.glance(|tx| {
            let standing = record::load(tx, id)?;
            let queued = standing.state == RequestState::Queued;
            // A queued request's last attempt has been given up, and so has its log.
            let attempt = standing.attempt.as_ref().filter(|_| !queued);
            Ok(FollowState {
                progress: Progress {
                    request: id.clone(),
                    state: standing.state,
                    position: if queued { queue::position(tx, id)? } else { None },
                    attempt: attempt.map(|attempt| attempt.id.clone()),
                    worker: standing
                        .lease
                        .as_ref()
                        .and(attempt)
                        .map(|attempt| attempt.worker.clone()),
                    attend_every_ms: millis(self.policy.attend_every()),
                },
                log_length: attempt.map_or(Ok(0), |attempt| logs::length(tx, &attempt.id))?,
                settled: standing.is_settled(self.policy.follower_patience, tx.now()?),
            })
        })
    }
}

fn summary(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Summary> {
    let standing = record::load(tx, id)?;
    let (Json(Requirements { platform, .. }), attempts, result, filed): (
        _,
        _,
        Option<Json<RunResult>>,
        _,
    ) = tx.one(
        "SELECT needs, (SELECT count(*) FROM attempts WHERE request = $1), result,
                subject, origin, chain, submitted_at, body
         FROM requests WHERE id = $1",
        &[id],
    )?;
    let Filed { subject, submitted_at, request, origin, .. } = filed;
    let problem = standing.problem.as_ref();
    Ok(Summary {
        request: id.clone(),
        state: standing.state,
        code: problem.map(|problem| problem.code.clone()),
        message: problem.map(|problem| problem.message.clone()),
        hint: problem.map(|problem| problem.hint.clone()),
        result: match result {
            Some(Json(result)) => result,
            None => RunResult { source: request.source.identity(), ..RunResult::default() },
        },
        worker: standing.attempt.as_ref().map(|attempt| attempt.worker.clone()),
        platform,
        workspace: request.workspace,
        attempts,
        attempt: standing.attempt.map(|attempt| attempt.id),
        command: request.command,
        project: request.project,
        subject,
        submitted_at,
        allow_no_tests: origin.allow_no_tests,
    })
}
