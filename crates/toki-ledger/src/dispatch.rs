//! Leases queued requests to idle workers.
//!
//! [`FairQueue`] decides which request is next, [`toki_model::WorkerIndex`] which worker takes it,
//! and [`DelayQueue`] whether the request should wait for a warm worker instead. A *pass* is one
//! transaction that leases as many requests as it can. [`queue`] explains turns and rounds.
//!
//! In SQL, `shares` has a row for each fair queue, `share` is its id, `needs` is the requirements,
//! `lap` is a round, and `served` is [`FairQueue::last_dispatch_turn`].

use std::collections::BTreeMap;

use parking_lot::Mutex;
use toki_model::{
    Affinity, AttemptState, DelayQueue, Digest, FairQueue, Fence, FullProfile, FullRequirements,
    LeaseId, LeaseTerms, Problem, Project, ProjectCosts, Request, RequestId, Result, RunCosts,
    Timestamp, WarmWorkspace, WithOptions, WorkerChoice, WorkerName,
};
use toki_wire::Assignment;

use crate::{
    Ledger, LedgerEvent, Session, drains, lifecycle, queue,
    requests::{self, StoredRequest},
    sessions,
    sql::{Json, Transaction},
    workspaces,
};

/// The most leases that one dispatch grants. After a full batch, dispatch again.
pub const DISPATCH_BATCH: usize = 256;

/// The most requests that one pass may skip because they wait for a warm worker. It bounds the cost
/// of a pass.
const MAX_SKIPPED: usize = 64;

/// The workers that are connected to one coordinator. The lock is never held across an SQL
/// statement.
pub type SharedWorkerIndex = Mutex<toki_model::WorkerIndex<Session>>;

/// A lease that has been committed, and that the coordinator must send to its worker.
#[derive(Debug)]
pub struct Dispatch {
    /// The connection to send the assignment to.
    pub session: Session,
    /// The request and the lease.
    pub assignment: Assignment,
}

impl Ledger {
    /// Leases queued requests to idle `workers` in one commit, up to [`DISPATCH_BATCH`], and marks
    /// those workers as busy.
    pub fn dispatch(&self, workers: &SharedWorkerIndex) -> Result<Vec<Dispatch>> {
        let has_work = |tx: &mut Transaction<'_>| {
            let fair_queues = queue::fair_queues(tx)?;
            if !fair_queues.is_empty() {
                load_drains(tx, workers)?;
            }
            let workers = workers.lock();
            Ok(fair_queues
                .iter()
                .any(|stored| workers.best_idle_worker(&stored.queue.requirements, None).is_some()))
        };
        if !workers.lock().may_have_idle() || !self.read(has_work)? {
            return Ok(Vec::new());
        }
        Ok(self.write_and_dispatch(workers, |_| Ok(()))?.1)
    }

    /// Returns the assignment that this session holds and has not begun, so that it can be sent
    /// again in case the first message was lost.
    pub fn pending_assignment(&self, session: &Session) -> Result<Option<Assignment>> {
        self.read(|tx| {
            let Some(id) = lifecycle::leased_to(tx, &session.worker)? else { return Ok(None) };
            let lifecycle = lifecycle::load(tx, &id)?;
            let leased =
                lifecycle.attempt.as_ref().filter(|attempt| attempt.state == AttemptState::Leased);
            match leased.map(|attempt| attempt.grant()) {
                Some(fence) if lifecycle.check(&fence, &session.holder).is_ok() => {
                    let toolchain = requests::requirements(tx, &id)?.toolchain_digest;
                    let sql = "SELECT profile FROM sessions WHERE worker = $1";
                    let Some(Json(profile)) = tx.first(sql, &[&session.worker])? else {
                        return Ok(None);
                    };
                    assignment(StoredRequest::load(tx, &id)?, id, fence, toolchain, &profile)
                        .map(Some)
                }
                _ => Ok(None),
            }
        })
    }

    /// Runs `work` and then dispatches, in one transaction.
    pub(crate) fn write_and_dispatch<T>(
        &self,
        workers: &SharedWorkerIndex,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<(T, Vec<Dispatch>)> {
        let mut pass = DispatchPass::new(self, workers);
        let written = self.write(|tx| {
            tx.lock_dispatch()?;
            let value = work(tx)?;
            pass.run(tx).map(|()| value)
        });
        if written.is_err() {
            // If the commit succeeded after all, the next pass finds these workers leased.
            for dispatch in &pass.dispatches {
                set_idle(workers, &dispatch.session, true);
            }
        }
        written.map(|value| (value, pass.dispatches))
    }

    /// Returns the terms of a new lease for this session.
    pub(crate) fn terms(&self, tx: &Transaction<'_>, session: &Session) -> LeaseTerms {
        LeaseTerms {
            id: LeaseId::from_bits(tx.random()),
            holder: session.holder.clone(),
            duration: self.policy.lease,
        }
    }
}

/// The state of one dispatch transaction.
struct DispatchPass<'a> {
    ledger: &'a Ledger,
    workers: &'a SharedWorkerIndex,
    /// The leases granted so far.
    dispatches: Vec<Dispatch>,
    /// A cache of each project's build costs.
    costs: BTreeMap<Project, ProjectCosts>,
    /// The requests that wait for a warm worker, by project and requirements.
    delay_queues: Vec<(Project, FullRequirements, DelayQueue)>,
    /// The number of requests left waiting for a warm worker.
    skipped: usize,
}

/// A fair queue, and how far the pass has read in it.
struct QueueCursor {
    stored: queue::StoredQueue,
    /// The round and sequence number of the last request that the pass considered.
    after: (u64, u64),
    /// Whether the queue may still hold a request that an idle worker can take.
    may_have_work: bool,
    has_changed: bool,
}

/// The next request of a fair queue.
struct NextRequest {
    id: RequestId,
    /// Its round and sequence number.
    sort_key: (u64, u64),
    queued_at: Timestamp,
    deadline: Timestamp,
    stored: StoredRequest,
}

/// The result of looking for a worker for one request.
enum OfferResult {
    Leased(WorkerName, Box<FullProfile>),
    /// The request waits for a warm worker, or has left the queue.
    Skipped,
    /// No idle worker meets the request's requirements.
    NoWorker,
}

impl<'a> DispatchPass<'a> {
    fn new(ledger: &'a Ledger, workers: &'a SharedWorkerIndex) -> Self {
        let (dispatches, costs, delay_queues) = Default::default();
        Self { ledger, workers, dispatches, costs, delay_queues, skipped: 0 }
    }

    fn run(&mut self, tx: &mut Transaction<'_>) -> Result<()> {
        load_drains(tx, self.workers)?;
        let mut cursors: Vec<_> =
            queue::fair_queues(tx)?.into_iter().map(|it| self.cursor(it)).collect();
        let mut turn = cursors.iter().map(|cursor| cursor.stored.queue.turn).max().unwrap_or(0);
        while self.dispatches.len() < DISPATCH_BATCH
            && self.workers.lock().may_have_idle()
            && let Some(cursor) = QueueCursor::next(&mut cursors)
        {
            let Some(head) = cursor.head(tx)? else {
                cursor.may_have_work = false;
                continue;
            };
            cursor.after = head.sort_key;
            match self.offer(tx, head, &cursor.stored.queue.requirements)? {
                OfferResult::NoWorker => cursor.may_have_work = false,
                OfferResult::Skipped => {}
                OfferResult::Leased(worker, profile) => {
                    let dispatched_from = cursor.record_lease();
                    turn += 1;
                    for QueueCursor { stored, has_changed, .. } in &mut cursors {
                        stored.queue.record_dispatch(&dispatched_from, &worker, &profile, turn);
                        *has_changed |= stored.queue.turn == turn;
                    }
                }
            }
        }
        cursors.iter().try_for_each(|cursor| cursor.save(tx))
    }

    fn cursor(&self, stored: queue::StoredQueue) -> QueueCursor {
        let may_have_work =
            self.workers.lock().best_idle_worker(&stored.queue.requirements, None).is_some();
        QueueCursor { stored, after: (0, 0), may_have_work, has_changed: false }
    }

    /// Leases the request to the idle worker with the best affinity, unless it should wait for a
    /// warm one.
    fn offer(
        &mut self,
        tx: &mut Transaction<'_>,
        head: NextRequest,
        requirements: &FullRequirements,
    ) -> Result<OfferResult> {
        let ideal = WarmWorkspace::ideal_for(&head.stored.request, head.stored.origin.checkout);
        loop {
            let Some(choice) = self.workers.lock().best_idle_worker(requirements, ideal.as_ref())
            else {
                return Ok(OfferResult::NoWorker);
            };
            if choice.affinity == Affinity::Cold
                && ideal.is_some()
                && !requirements.details.is_shard
                && self.should_wait(tx, &head, requirements)?
            {
                self.skipped += 1;
                return Ok(OfferResult::Skipped);
            }
            if sessions::lock_if_current(tx, &choice.handle)?
                && lifecycle::leased_to(tx, &choice.worker)?.is_none()
            {
                return self.lease(tx, head, requirements, ideal.as_ref(), choice);
            }
            set_idle(self.workers, &choice.handle, false);
        }
    }

    /// Returns whether waiting for a warm worker is cheaper than a cold build on an idle one.
    fn should_wait(
        &mut self,
        tx: &mut Transaction<'_>,
        head: &NextRequest,
        requirements: &FullRequirements,
    ) -> Result<bool> {
        let project = &head.stored.request.project;
        let costs = self.costs(tx, &head.stored.request)?;
        if costs.rebuild_time().is_zero() || self.skipped >= MAX_SKIPPED {
            return Ok(false);
        }
        let now = tx.now()?;
        let known = self
            .delay_queues
            .iter()
            .position(|delay_queue| (&delay_queue.0, &delay_queue.1) == (project, requirements));
        let at = known.unwrap_or(self.delay_queues.len());
        if known.is_none() {
            let mut warm_workers = workspaces::warm_workers(tx, project)?;
            let workers = self.workers.lock();
            warm_workers.retain(|(name, profile, _)| {
                requirements.fits(name, &profile.0) && !workers.is_idle(name)
            });
            let delay_queue = DelayQueue::new(warm_workers.into_iter().map(|(.., due)| due), now);
            self.delay_queues.push((project.clone(), requirements.clone(), delay_queue));
        }
        Ok(self.delay_queues[at].2.try_keep_waiting(
            costs,
            now.since(head.queued_at),
            head.deadline.since(head.queued_at),
        ))
    }

    /// Starts an attempt on the chosen worker, and records the workspace that the attempt will warm.
    fn lease(
        &mut self,
        tx: &mut Transaction<'_>,
        NextRequest { id, stored, queued_at, .. }: NextRequest,
        requirements: &FullRequirements,
        ideal: Option<&WarmWorkspace>,
        WorkerChoice { worker, handle: session, profile, affinity }: WorkerChoice<Session>,
    ) -> Result<OfferResult> {
        let (random, terms) = (tx.random(), self.ledger.terms(tx, &session));
        let granted = lifecycle::update(tx, &id, |lifecycle, now| {
            Some((
                lifecycle.dispatch(
                    lifecycle::attempt_id(now, random),
                    worker.clone(),
                    terms,
                    now,
                )?,
                now,
            ))
        })?;
        let Some((fence, now)) = granted else { return Ok(OfferResult::Skipped) };
        let waited = now.since(queued_at);
        tx.events.push(LedgerEvent::Dispatched { waited, affinity: ideal.map(|_| affinity) });

        let project = stored.request.project.clone();
        let due_at = now + self.costs(tx, &stored.request)?.run_time(affinity > Affinity::Cold);
        let mut pinned = requirements.clone();
        pinned.toolchain_digest =
            requirements.toolchain_on(&profile).or(requirements.toolchain_digest);
        tx.run(
            "UPDATE requests SET needs = $2, due_at = $3 WHERE id = $1",
            &[&id, &Json(pinned), &due_at],
        )?;

        let assignment = assignment(stored, id, fence, requirements.toolchain_digest, &profile)?;
        self.dispatches.push(Dispatch { session, assignment });
        let machine = worker.subject();
        let warm = {
            let mut workers = self.workers.lock();
            workers.take(&worker, ideal);
            ideal.map(|_| workers.warm(&machine).to_vec())
        };
        if let Some(warm) = warm {
            workspaces::store_for_project(tx, &machine, &project, &warm)?;
        }
        Ok(OfferResult::Leased(worker, Box::new(profile)))
    }

    /// Returns the estimates for the request's project and kind of command.
    fn costs(&mut self, tx: &mut Transaction<'_>, request: &Request) -> Result<RunCosts> {
        let project = &request.project;
        if !self.costs.contains_key(project) {
            self.costs.insert(project.clone(), workspaces::costs(tx, project)?);
        }
        Ok(self.costs[project].of(&request.command))
    }
}

impl QueueCursor {
    /// Returns the open queue whose turn it is.
    fn next(cursors: &mut [Self]) -> Option<&mut Self> {
        let open = cursors.iter().enumerate().filter(|(_, cursor)| cursor.may_have_work);
        let next = FairQueue::next(open.map(|(index, cursor)| (index, &cursor.stored.queue)))?;
        cursors.get_mut(next)
    }

    fn head(&self, tx: &mut Transaction<'_>) -> Result<Option<NextRequest>> {
        let found = tx.first(
            "SELECT id, lap, seq, queued_at, queue_deadline, subject, origin, chain, submitted_at, body
             FROM requests WHERE state = 'queued' AND share = $1 AND (lap, seq) > ($2, $3)
             ORDER BY lap, seq LIMIT 1",
            &[&self.stored.id, &self.after.0, &self.after.1],
        )?;
        Ok(found.map(|(id, sort_key, queued_at, deadline, stored)| NextRequest {
            id,
            sort_key,
            queued_at,
            deadline,
            stored,
        }))
    }

    /// Records that the last request considered was leased, and returns the updated queue.
    fn record_lease(&mut self) -> FairQueue {
        let queue::StoredQueue { round, queue, .. } = &mut self.stored;
        (*round, queue.queued) = (self.after.0.max(*round), queue.queued.saturating_sub(1));
        self.may_have_work = queue.queued > 0;
        queue.clone()
    }

    fn save(&self, tx: &mut Transaction<'_>) -> Result<()> {
        let queue::StoredQueue { id, round, queue } = &self.stored;
        if !self.has_changed || queue.queued == 0 {
            return Ok(());
        }
        let sql = "UPDATE shares SET turn = $2, served = $3, lap = $4 WHERE share = $1";
        tx.run(sql, &[id, &queue.turn, &queue.last_dispatch_turn, round])
    }
}

/// Copies the set of drained subjects from the ledger into the worker index.
fn load_drains(tx: &mut Transaction<'_>, workers: &SharedWorkerIndex) -> Result<()> {
    let drained = drains::all(tx)?.into_iter().collect();
    workers.lock().set_drained(drained);
    Ok(())
}

/// Marks the worker as idle or busy, unless a newer connection has replaced this session.
fn set_idle(workers: &SharedWorkerIndex, session: &Session, is_idle: bool) {
    let mut workers = workers.lock();
    if workers.handle(&session.worker) == Some(session) {
        workers.set_idle(&session.worker, is_idle);
    }
}

/// Pins the request's toolchain, so that every later attempt must use the same one. The caller
/// holds the request's lock.
pub(crate) fn pin_toolchain(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    digest: Digest,
) -> Result<()> {
    let mut requirements = requests::requirements(tx, id)?;
    if requirements.toolchain_digest == Some(digest) {
        return Ok(());
    }
    requirements.toolchain_digest = Some(digest);
    tx.run("UPDATE requests SET needs = $2 WHERE id = $1", &[id, &Json(requirements)])
}

/// Builds the assignment for a `worker` that meets the request's requirements.
fn assignment(
    stored: StoredRequest,
    id: RequestId,
    fence: Fence,
    toolchain: Option<Digest>,
    worker: &FullProfile,
) -> Result<Assignment> {
    let knows_all = worker.details.protocol >= stored.options.protocol();
    let options = if knows_all { stored.options } else { stored.options.essential() };
    let request = serde_json::value::to_raw_value(&WithOptions { base: stored.request, options })
        .map_err(Problem::internal)?;
    Ok(Assignment {
        id,
        grant: fence,
        request,
        terminal: stored.origin.terminal,
        toolchain,
        packs: stored.chain,
        checkout: stored.origin.checkout,
    })
}
