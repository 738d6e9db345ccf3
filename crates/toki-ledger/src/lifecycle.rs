//! Loads and stores a request's [`Lifecycle`]. Every change of a request's state passes through
//! here.
//!
//! In SQL, `share` is the id of a request's fair queue, which a group lacks, and `parent` is a
//! member's group.

use toki_model::{
    Attempt, AttemptId, Digest, Lease, Lifecycle, Problem, RequestId, RequestState, Result,
    Timestamp, WorkerName,
};

use crate::{
    LedgerEvent, publication, queue,
    requests::{StoredRequest, not_found},
    sql::{FromRow, Json, Row, Transaction},
};

macro_rules! select_lifecycle {
    ($lock:literal) => {
        concat!(
            "SELECT attempt, state, problem, epoch, queue_deadline, false_starts, retries,
                    lease, lease_epoch, lease_holder, lease_deadline
             FROM requests WHERE id = $1",
            $lock
        )
    };
}

/// Locks the request, reads the clock, applies any deadlines that have passed, applies `rule`, and
/// stores the changes.
pub(crate) fn update<T>(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    rule: impl FnOnce(&mut Lifecycle, Timestamp) -> T,
) -> Result<T> {
    let stored = load_by(tx, select_lifecycle!(" FOR UPDATE"), id)?;
    let now = tx.now()?;

    let mut lifecycle = stored.clone();
    if lifecycle.state == RequestState::Queued && now >= lifecycle.queue_deadline {
        lifecycle.queue_deadline = lifecycle.queue_deadline.max(member_deadline(tx, id, now)?);
    }
    lifecycle.catch_up(now);
    let caught_up = lifecycle.clone();
    let value = rule(&mut lifecycle, now);
    // Stored in two steps, because the rule may replace the attempt that a deadline just ended.
    store(tx, id, &stored, &caught_up, now)?;
    store(tx, id, &caught_up, &lifecycle, now)?;
    Ok(value)
}

/// Returns the earliest time at which a group's member may expire. Its wait counts from when the
/// other members last had a worker, since it may be waiting for that very worker.
fn member_deadline(tx: &mut Transaction<'_>, id: &RequestId, now: Timestamp) -> Result<Timestamp> {
    let last_served: Option<Timestamp> = tx.one(
        "SELECT max(coalesce(ended_at, $2)) FROM requests JOIN attempts ON attempts.id = attempt
         WHERE parent = (SELECT parent FROM requests WHERE id = $1) AND requests.id <> $1",
        &[id, &now],
    )?;
    let Some(last_served) = last_served else { return Ok(Timestamp::default()) };
    Ok(last_served + StoredRequest::load(tx, id)?.request.queue_timeout())
}

/// Makes an attempt id from the current second and 64 random bits.
///
/// The time comes first so that the indexes of attempts, logs and receipts grow at their ends, and
/// writes do not get slower as history grows.
pub(crate) fn attempt_id(now: Timestamp, random: u128) -> AttemptId {
    let second = u128::from(now.0.unsigned_abs() / 1000);
    AttemptId::from_bits(second << 64 | random >> 64)
}

/// Ends the request as refused, for the reason `why`.
pub(crate) fn refuse(tx: &mut Transaction<'_>, id: &RequestId, why: Problem) -> Result<()> {
    update(tx, id, |lifecycle, _| lifecycle.refuse(why))
}

/// Reads the request's lifecycle without locking it or applying deadlines.
pub(crate) fn load(tx: &mut Transaction<'_>, id: &RequestId) -> Result<Lifecycle> {
    load_by(tx, select_lifecycle!(""), id)
}

fn load_by(tx: &mut Transaction<'_>, sql: &'static str, id: &RequestId) -> Result<Lifecycle> {
    let (latest, mut lifecycle): (Option<AttemptId>, Lifecycle) =
        tx.first(sql, &[id])?.ok_or_else(|| not_found(id))?;
    if let Some(latest) = latest {
        lifecycle.attempt = Some(tx.one(
            "SELECT id, worker, lease, epoch, state, dispatched_at, began_at, ended_at
             FROM attempts WHERE id = $1",
            &[&latest],
        )?);
    }
    Ok(lifecycle)
}

/// Returns the request whose lease the worker holds, if any.
pub(crate) fn leased_to(
    tx: &mut Transaction<'_>,
    worker: &WorkerName,
) -> Result<Option<RequestId>> {
    tx.first("SELECT id FROM requests WHERE lease_worker = $1", &[worker])
}

/// Voids the worker's lease, if it holds one.
pub(crate) fn void_lease_of(tx: &mut Transaction<'_>, worker: &WorkerName) -> Result<()> {
    let Some(id) = leased_to(tx, worker)? else { return Ok(()) };
    update(tx, &id, |lifecycle, now| {
        // The lease may have passed to another worker before the row was locked.
        if lifecycle.attempt.as_ref().is_some_and(|attempt| attempt.worker == *worker) {
            lifecycle.orphan(now);
        }
    })
}

/// Writes the difference between two lifecycles, keeps the queue in step, and publishes a terminal
/// payload if the request has just ended without a result.
fn store(
    tx: &mut Transaction<'_>,
    id: &RequestId,
    before: &Lifecycle,
    after: &Lifecycle,
    now: Timestamp,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let Lifecycle { state, problem, epoch, queue_deadline, false_starts, retries, attempt, lease } =
        after;
    let (attempt, lease) = (attempt.as_ref(), lease.as_ref());
    if let Some(attempt) = attempt.filter(|&attempt| before.attempt.as_ref() != Some(attempt)) {
        let Attempt { id: name, worker, lease, epoch, state, dispatched_at, began_at, ended_at } =
            attempt;
        tx.run(
            "INSERT INTO attempts (id, request, worker, lease, epoch, state, dispatched_at, began_at, ended_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
             ON CONFLICT (id) DO UPDATE SET state = $6, began_at = $8, ended_at = $9",
            &[name, id, worker, lease, epoch, state, dispatched_at, began_at, ended_at],
        )?;
    }
    if let Some(deadline) = deadline_if_only_change(before, after) {
        if before.lease == after.lease {
            return Ok(());
        }
        return tx.run("UPDATE requests SET lease_deadline = $2 WHERE id = $1", &[id, &deadline]);
    }
    let (queue_id, group): (Option<Digest>, Option<RequestId>) = tx.one(
        "UPDATE requests SET state = $2, problem = $3, epoch = $4, queue_deadline = $5,
             false_starts = $6, retries = $7, attempt = $8, lease = $9, lease_epoch = $10,
             lease_holder = $11, lease_deadline = $12, lease_worker = $13,
             attended_until = CASE WHEN $2 IN ('queued', 'running', 'indeterminate') THEN attended_until END
         WHERE id = $1 RETURNING share, parent",
        &[
            id,
            state,
            &problem.as_ref().map(Json),
            epoch,
            queue_deadline,
            false_starts,
            retries,
            &attempt.map(|attempt| &attempt.id),
            &lease.map(|lease| &lease.id),
            &lease.map(|lease| lease.epoch),
            &lease.map(|lease| &lease.holder),
            &lease.map(|lease| lease.deadline),
            &lease.and(attempt).map(|attempt| &attempt.worker),
        ],
    )?;
    match (queue_id, [before.state, *state].map(|state| state == RequestState::Queued)) {
        (Some(_), [false, true]) => queue::reenter(tx, id, true)?,
        (Some(queue_id), [true, false]) => queue::leave(tx, &queue_id)?,
        _ => {}
    }
    let (is_group, is_member) = (queue_id.is_none(), group.is_some());
    tx.changed_requests.push(id.clone());
    tx.changed_requests.extend(group.clone());
    tx.changed_groups.extend(group.or_else(|| is_group.then(|| id.clone())));
    // A sharded run ends once, and its leases are its members'.
    tx.events.extend(LedgerEvent::between(before, after).filter(|event| match event {
        LedgerEvent::Ended(_) => !is_member,
        _ => !is_group,
    }));
    match problem {
        Some(problem) if state.is_final() && !before.state.is_final() && !is_member => {
            publication::export_terminal(tx, id, *state, problem, now)
        }
        _ => Ok(()),
    }
}

/// Returns the lease's deadline if no other column of a running request's row changes. That is the
/// case for a begin and a renewal, which therefore update no index and wake no follower.
fn deadline_if_only_change(before: &Lifecycle, after: &Lifecycle) -> Option<Timestamp> {
    let deadline = after.lease.as_ref()?.deadline;
    let lease = Some(Lease { deadline, ..before.lease.clone()? });
    let renewed = Lifecycle { lease, attempt: after.attempt.clone(), ..before.clone() };
    (after.state == RequestState::Running && renewed == *after).then_some(deadline)
}

impl FromRow for Lifecycle {
    /// Reads a lifecycle without its attempt, which is in another table.
    fn from_row(row: &mut Row) -> Result<Self> {
        let (state, problem, epoch, queue_deadline, false_starts, retries, lease) =
            FromRow::from_row(row)?;
        let problem = Option::map(problem, |Json(problem)| problem);
        let lease = Option::map(lease, |(id, epoch, holder, deadline)| Lease {
            id,
            epoch,
            holder,
            deadline,
        });
        Ok(Self {
            state,
            problem,
            epoch,
            queue_deadline,
            false_starts,
            retries,
            attempt: None,
            lease,
        })
    }
}
