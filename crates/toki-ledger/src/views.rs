//! Read-only queries about requests: summaries, listings and progress.
//!
//! A *point read* reads only a few rows, and on SQLite never waits behind a longer read. The column
//! `needs` holds a request's [`Requirements`].

use toki_model::{
    Attempt, AttemptId, Code, Extended, FullSummary, Problem, RequestId, RequestState,
    Requirements, Result, RunDetails, RunResult, Summary, WorkerName, millis,
};
use toki_wire::{ListQuery, Progress};

use crate::{
    Ledger, lifecycle, logs, queue,
    requests::{self, StoredRequest},
    sql::{Json, Transaction},
};

const DEFAULT_LISTED: u32 = 100;
const MAX_LISTED: u32 = 10_000;

/// A request's current state, for a *follower*: a client that streams its progress and log.
#[derive(Clone, Debug, PartialEq)]
pub struct FollowState {
    /// The state, queue position and attempt to report to the client.
    pub progress: Progress,
    /// The number of bytes stored of the latest attempt's log.
    pub log_length: u64,
    /// Whether the follower can stop, because there is nothing more to wait for.
    pub settled: bool,
}

impl Ledger {
    /// Returns the one request whose id starts with `prefix`, in which `req-` is optional. Fails if
    /// none or several match.
    pub fn resolve(&self, prefix: &str) -> Result<RequestId> {
        let digits = prefix.strip_prefix(RequestId::PREFIX).unwrap_or(prefix);
        if prefix.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(requests::not_found(&prefix));
        }
        let from = format!("{}{digits}", RequestId::PREFIX);
        let sql = "SELECT id FROM requests WHERE id >= $1 AND id < $2 ORDER BY id LIMIT 2";
        match &self.read(|tx| tx.all::<RequestId>(sql, &[&from, &format!("{from}~")]))?[..] {
            [] => Err(requests::not_found(&prefix)),
            [only] => Ok(only.clone()),
            [one, another, ..] => Err(Problem::new(
                Code::AmbiguousRequest,
                format!("both {one} and {another} start with {prefix}"),
                "give more of the id",
            )),
        }
    }

    /// Returns the current summary of a request. This is a point read.
    pub fn summary(&self, id: &RequestId) -> Result<FullSummary> {
        self.point_read(|tx| summary(tx, id))
    }

    /// Returns the request's attempts, oldest first.
    pub fn attempts(&self, id: &RequestId) -> Result<Vec<Attempt>> {
        self.read(|tx| requests::attempts(tx, id))
    }

    /// Returns the summaries of the requests that match the query, newest first.
    pub fn list(
        &self,
        ListQuery { limit, state, checkout }: &ListQuery,
    ) -> Result<Vec<FullSummary>> {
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

    /// Returns the requests that are queued or leased.
    pub fn active(&self) -> Result<Vec<RequestId>> {
        let sql = "SELECT id FROM requests WHERE state = 'queued'
                   UNION ALL SELECT id FROM requests WHERE lease_worker IS NOT NULL";
        self.read(|tx| tx.all(sql, &[]))
    }

    /// Returns the cancelled attempts that their workers have not stopped yet.
    pub fn stopping(&self) -> Result<Vec<(WorkerName, AttemptId)>> {
        let sql = "SELECT lease_worker, attempt FROM requests WHERE lease_worker IS NOT NULL AND state = 'cancelled'";
        self.read(|tx| tx.all(sql, &[]))
    }

    /// Returns the request's current progress, for a follower. This is a point read.
    pub fn follow_state(&self, id: &RequestId) -> Result<FollowState> {
        self.point_read(|tx| {
            let lifecycle = lifecycle::load(tx, id)?;
            let queued = lifecycle.state == RequestState::Queued;
            // A queued request's last attempt was abandoned, and so was its log.
            let attempt = lifecycle.attempt.as_ref().filter(|_| !queued);
            Ok(FollowState {
                progress: Progress {
                    request: id.clone(),
                    state: lifecycle.state,
                    position: if queued { queue::position(tx, id)? } else { None },
                    attempt: attempt.map(|attempt| attempt.id.clone()),
                    worker: lifecycle
                        .lease
                        .as_ref()
                        .and(attempt)
                        .map(|attempt| attempt.worker.clone()),
                    attend_every_ms: millis(self.policy.heartbeat_interval()),
                },
                log_length: attempt.map_or(Ok(0), |attempt| logs::length(tx, &attempt.id))?,
                settled: lifecycle.is_settled(self.policy.follower_timeout, tx.now()?),
            })
        })
    }
}

fn summary(tx: &mut Transaction<'_>, id: &RequestId) -> Result<FullSummary> {
    let lifecycle = lifecycle::load(tx, id)?;
    let (Json(Requirements { platform, .. }), attempts, result, stored_request): (
        _,
        _,
        Option<Json<Extended<RunResult, RunDetails>>>,
        _,
    ) = tx.one(
        "SELECT needs, (SELECT count(*) FROM attempts WHERE request = $1), result,
                subject, origin, chain, submitted_at, body
         FROM requests WHERE id = $1",
        &[id],
    )?;
    let StoredRequest { subject, submitted_at, request, origin, .. } = stored_request;
    let problem = lifecycle.problem.as_ref();
    let Extended { base: result, details } = match result {
        Some(Json(result)) => result,
        None => RunResult { source: request.source.identity(), ..RunResult::default() }.into(),
    };
    let base = Summary {
        request: id.clone(),
        state: lifecycle.state,
        code: problem.map(|problem| problem.code.clone()),
        message: problem.map(|problem| problem.message.clone()),
        hint: problem.map(|problem| problem.hint.clone()),
        result,
        worker: lifecycle.attempt.as_ref().map(|attempt| attempt.worker.clone()),
        platform,
        workspace: request.workspace,
        attempts,
        attempt: lifecycle.attempt.map(|attempt| attempt.id),
        command: request.command,
        project: request.project,
        subject,
        submitted_at,
        allow_no_tests: origin.allow_no_tests || details.has_left_out_passes(),
    };
    Ok(FullSummary { base, details })
}
