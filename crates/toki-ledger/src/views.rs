//! Read-only queries about requests: summaries, listings and progress.
//!
//! A *point read* reads only a few rows, and on SQLite never waits behind a longer read. The column
//! `needs` holds a request's [`Requirements`].

use toki_model::{
    Attempt, AttemptId, Code, Extended, FullSummary, Lifecycle, Member, Problem, RequestId,
    RequestState, Requirements, Result, RunDetails, RunResult, Source, Summary, WorkerName, millis,
};
use toki_wire::{Cursor, ListQuery, ListedRequest, Progress, RequestOverview};

use crate::{
    Ledger,
    groups::follow::MemberCursor,
    lifecycle, logs, queue,
    requests::{self, StoredRequest},
    retries,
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
    /// The request's own latest attempt.
    pub latest_attempt: Option<AttemptId>,
    /// Whether it is a group, so that `progress` names the attempt of one of its members.
    pub is_group: bool,
    /// Whether the follower should ask again as soon as it has read that attempt's log.
    pub has_next_log: bool,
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

    /// Returns a request with its branch, its commit and the requests that retries connect it to.
    pub fn overview(&self, id: &RequestId) -> Result<RequestOverview> {
        self.read(|tx| {
            let request = listed(tx, id)?;
            let latest_retry = retries::latest(tx, &request.summary.subject, id)?;
            Ok(RequestOverview {
                request,
                retry_of: retries::previous(tx, id)?,
                latest_retry: latest_retry.map(|retry| summary(tx, &retry)).transpose()?,
            })
        })
    }

    /// Returns the request's attempts, oldest first.
    pub fn attempts(&self, id: &RequestId) -> Result<Vec<Attempt>> {
        self.read(|tx| requests::attempts(tx, id))
    }

    /// Returns a group's members, its build first. Any other request has none.
    pub fn members(&self, id: &RequestId) -> Result<Vec<(Member, RequestId)>> {
        self.read(|tx| requests::members(tx, id))
    }

    /// Returns the summaries of the requests that match the query, newest first. A group's members
    /// are left out.
    pub fn list(
        &self,
        ListQuery { limit, state, checkout }: &ListQuery,
    ) -> Result<Vec<FullSummary>> {
        let limit = limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        self.read(|tx| {
            let ids: Vec<RequestId> = match (checkout, state) {
                (None, None) => {
                    tx.all("SELECT id FROM requests WHERE parent IS NULL ORDER BY seq DESC LIMIT $1", &[&limit])
                }
                (None, Some(RequestState::Completed)) => tx.all(
                    "SELECT id FROM requests WHERE state = 'completed' AND parent IS NULL ORDER BY seq DESC LIMIT $1",
                    &[&limit],
                ),
                (None, Some(state)) => tx.all(
                    "SELECT id FROM requests WHERE state = $1 AND state <> 'completed' AND parent IS NULL
                     ORDER BY seq DESC LIMIT $2",
                    &[state, &limit],
                ),
                (Some(checkout), _) => tx.all(
                    "SELECT id FROM requests WHERE checkout = $3 AND state = coalesce($1, state) AND parent IS NULL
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

    /// Returns the request's current progress, for a follower that has read up to `cursor`. This is
    /// a point read.
    pub fn follow_state(&self, id: &RequestId, cursor: &Cursor) -> Result<FollowState> {
        self.point_read(|tx| {
            let (lifecycle, now) = (lifecycle::load(tx, id)?, tx.now()?);
            let is_settled = |it: &Lifecycle| it.is_settled(self.policy.follower_timeout, now);
            let latest_attempt = lifecycle.attempt.as_ref().map(|attempt| attempt.id.clone());
            let (state, is_group) = (lifecycle.state, requests::is_group(tx, id)?);
            let MemberCursor { members, attempt, has_next } = if is_group {
                MemberCursor::find(tx, id, cursor, is_settled)?
            } else {
                // A queued request's last attempt was abandoned, and so was its log.
                let attempt = latest_attempt.clone().filter(|_| state != RequestState::Queued);
                MemberCursor { members: vec![(id.clone(), lifecycle)], attempt, has_next: false }
            };

            let queued = members.iter().find(|(_, it)| it.state == RequestState::Queued);
            let position = match queued.filter(|_| state == RequestState::Queued) {
                Some((first, _)) => queue::position(tx, first)?,
                None => None,
            };
            let leased = members.iter().filter(|(_, it)| it.lease.is_some());
            let mut leased = leased.filter_map(|(_, it)| it.attempt.as_ref());
            let worker =
                leased.find(|it| Some(&it.id) == attempt.as_ref()).map(|it| it.worker.clone());
            Ok(FollowState {
                log_length: attempt.as_ref().map_or(Ok(0), |attempt| logs::length(tx, attempt))?,
                settled: !has_next && members.iter().all(|(_, it)| is_settled(it)),
                latest_attempt,
                is_group,
                has_next_log: has_next,
                progress: Progress {
                    request: id.clone(),
                    state,
                    position,
                    attempt,
                    worker,
                    attend_every_ms: millis(self.policy.heartbeat_interval()),
                },
            })
        })
    }
}

fn summary(tx: &mut Transaction<'_>, id: &RequestId) -> Result<FullSummary> {
    Ok(listed(tx, id)?.summary)
}

/// Returns a request's summary, with where its source came from and when it was last queued.
pub(crate) fn listed(tx: &mut Transaction<'_>, id: &RequestId) -> Result<ListedRequest> {
    let lifecycle = lifecycle::load(tx, id)?;
    let (Json(Requirements { platform, .. }), attempts, result, queued_at, stored_request): (
        _,
        _,
        Option<Json<Extended<RunResult, RunDetails>>>,
        _,
        StoredRequest,
    ) = tx.one(
        "SELECT needs, (SELECT count(*) FROM attempts WHERE request = $1), result, queued_at,
                subject, origin, chain, submitted_at, body
         FROM requests WHERE id = $1",
        &[id],
    )?;
    let problem = lifecycle.problem.as_ref();
    let Extended { base: result, mut details } = match result {
        Some(Json(result)) => result,
        None => {
            RunResult { source: stored_request.request.source.identity(), ..RunResult::default() }
                .into()
        }
    };
    let allow_no_tests = stored_request.allows_no_tests(&details);
    let commit = stored_request.commit().cloned();
    let StoredRequest { subject, submitted_at, request, origin, options, .. } = stored_request;
    let uncommitted = matches!(&request.source, Source::Git(source) if source.uncommitted);
    details.probe = options.probe;
    if options.is_group() {
        let members = requests::members(tx, id)?.into_iter();
        details.shards = members.filter(|it| it.0 != Member::Build).map(|it| it.1).collect();
    } else if options.member.is_some() {
        details.group = Some(requests::whole_run(tx, id)?);
    }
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
        allow_no_tests,
    };
    let summary = FullSummary { base, details };
    Ok(ListedRequest { summary, branch: origin.branch, commit, uncommitted, queued_at })
}
