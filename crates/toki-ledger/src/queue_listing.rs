//! Lists the queue in the order in which it is expected to start, with what each request waits for.
//!
//! The order comes from applying the rules of dispatch to a copy of the fair queues. It is exact for
//! requests that compete for the same workers, until another request arrives or waits for a warm one.
//!
//! In SQL, `share` is the id of a request's fair queue, and `lap` is its round there.

use std::collections::VecDeque;

use toki_model::{FairQueue, FullProfile, FullRequirements, RequestId, Result, WorkerName};
use toki_wire::{FullWorkerStatus, QueuePage, QueuedRequest, Wait, WaitReason, WorkerState};

use crate::{Ledger, queue, views};

const DEFAULT_LISTED: u32 = 100;
const MAX_LISTED: u32 = 1000;
/// The most workers that a [`Wait`] names.
const MAX_NAMED: usize = 3;

/// A connected or reconnecting worker.
struct Worker {
    name: WorkerName,
    state: WorkerState,
    profile: FullProfile,
}

/// A copy of a fair queue, from which the listing takes requests.
struct QueueCopy<'a> {
    queue: FairQueue,
    /// Its first requests that have not been listed yet.
    requests: VecDeque<RequestId>,
    wait: Wait,
    /// A worker that is expected to take its requests, if there is one.
    worker: Option<&'a Worker>,
}

impl Ledger {
    /// Returns the first `limit` queued requests. Those that no worker is about to take come last.
    pub fn queue(&self, limit: Option<u32>) -> Result<QueuePage> {
        let limit = limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        let workers: Vec<_> = self.workers()?.into_iter().map(Worker::from).collect();
        self.read(|tx| {
            let mut copies = Vec::new();
            for queue::StoredQueue { id, queue, .. } in queue::fair_queues(tx)? {
                let sql = "SELECT id FROM requests WHERE state = 'queued' AND share = $1
                           ORDER BY lap, seq LIMIT $2";
                let requests = tx.all(sql, &[&id, &limit])?.into();
                let (wait, worker) = wait_of(&queue.requirements, &workers);
                copies.push(QueueCopy { queue, requests, wait, worker });
            }
            let mut requests = Vec::new();
            while requests.len() < limit as usize
                && let Some((id, wait)) = take_next(&mut copies)
            {
                requests.push(QueuedRequest { request: views::listed(tx, &id)?, wait });
            }
            Ok(QueuePage { total: copies.iter().map(|it| it.queue.queued).sum(), requests })
        })
    }
}

/// Takes the request that would be dispatched next, and advances the turns as that dispatch would.
fn take_next(copies: &mut [QueueCopy<'_>]) -> Option<(RequestId, Wait)> {
    let next = |has_worker: bool| {
        let open = (copies.iter().enumerate())
            .filter(|(_, it)| !it.requests.is_empty() && it.worker.is_some() == has_worker);
        FairQueue::next(open.map(|(index, it)| (index, &it.queue)))
    };
    let index = next(true).or_else(|| next(false))?;
    if let Some(Worker { name, profile, .. }) = copies[index].worker {
        let turn = copies.iter().map(|it| it.queue.turn).max()? + 1;
        let dispatched_from = copies[index].queue.clone();
        for copy in copies.iter_mut() {
            copy.queue.record_dispatch(&dispatched_from, name, profile, turn);
        }
    }
    Some((copies[index].requests.pop_front()?, copies[index].wait.clone()))
}

/// Returns what requests with these requirements wait for, and a worker that will take them.
fn wait_of<'a>(
    requirements: &FullRequirements,
    workers: &'a [Worker],
) -> (Wait, Option<&'a Worker>) {
    let fitting = |states: &[WorkerState]| -> Vec<&Worker> {
        let in_state = workers.iter().filter(|it| states.contains(&it.state));
        in_state.filter(|it| requirements.fits(&it.name, &it.profile)).collect()
    };
    let (idle, busy) = (fitting(&[WorkerState::Idle]), fitting(&[WorkerState::Busy]));
    let drained = fitting(&[WorkerState::Draining, WorkerState::Drained]);
    let worker = busy.first().or(idle.first()).copied();
    let (reason, awaited) = match (&idle[..], &busy[..], &drained[..]) {
        ([], [], []) => (WaitReason::Disconnected, Vec::new()),
        ([], [], _) => (WaitReason::Drained, drained),
        ([], ..) => (WaitReason::Busy, busy),
        // The idle worker is still clearing up after its last run.
        (_, [], _) => (WaitReason::Busy, idle),
        _ => (WaitReason::Warm, busy),
    };
    let wait = Wait {
        reason,
        workers: awaited.iter().take(MAX_NAMED).map(|it| it.name.clone()).collect(),
        worker_count: awaited.len(),
        selector: requirements.selector.clone(),
        platform: requirements.platform,
        low_priority: requirements.low_priority,
    };
    (wait, worker)
}

impl From<FullWorkerStatus> for Worker {
    fn from(FullWorkerStatus { base, details }: FullWorkerStatus) -> Self {
        Self {
            name: base.name,
            state: base.state,
            profile: FullProfile { base: base.profile, details },
        }
    }
}
