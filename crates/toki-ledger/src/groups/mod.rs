//! Sharded runs. A *group* is a request that no worker takes, and whose *members* do its work.
//!
//! A transaction that changes a member *settles* its group just before it commits, so the two always
//! agree. To change both, lock the members first.

pub(crate) mod follow;
mod members;
mod partition;

use toki_model::{
    FullReceipt, GroupReceipts, LeaseId, Lifecycle, Member, Problem, RequestId, RequestState,
    Result, Timestamp, millis,
};

pub(crate) use self::members::start;
use crate::{
    Ledger, lifecycle, publication,
    requests::{self, StoredRequest},
    sql::Transaction,
};

impl Ledger {
    /// Brings each group that the transaction has touched up to date with its members.
    pub(crate) fn settle_groups(tx: &mut Transaction<'_>) -> Result<()> {
        while let Some(group) = tx.changed_groups.pop_first() {
            settle(tx, &group)?;
        }
        Ok(())
    }
}

/// Locks the members of the request, if it is a group.
pub(crate) fn lock_members(tx: &mut Transaction<'_>, id: &RequestId) -> Result<()> {
    tx.run("SELECT 1 FROM requests WHERE parent = $1 ORDER BY seq FOR UPDATE", &[id])
}

/// Passes a cancellation on to the members, adds the shards once their build has ended, and ends the
/// group with its last member.
fn settle(tx: &mut Transaction<'_>, group: &RequestId) -> Result<()> {
    tx.run("SELECT 1 FROM requests WHERE id = $1 FOR UPDATE", &[group])?;
    let Lifecycle { state: before, problem, .. } = lifecycle::load(tx, group)?;
    let members = requests::members(tx, group)?;
    match (before, problem, &members[..]) {
        (RequestState::Cancelled, Some(why), _) => {
            for (_, member) in &members {
                // Only the transaction that cancels finds one, and it holds their locks already.
                if !lifecycle::load(tx, member)?.state.is_final() {
                    lifecycle::update(tx, member, |lifecycle, _| lifecycle.cancel(why.clone()))?;
                }
            }
        }
        (_, _, [(Member::Build, build)]) if !before.is_final() => {
            members::continue_after_build(tx, group, build)?;
        }
        _ => {}
    }

    let members = requests::members(tx, group)?;
    let load = |(member, id): (Member, RequestId)| Ok((member, lifecycle::load(tx, &id)?));
    let lifecycles = members.iter().cloned().map(load).collect::<Result<Vec<_>>>()?;
    let (random, lease) = (tx.random(), LeaseId::from_bits(tx.random()));
    let (after, began_at, now) = lifecycle::update(tx, group, |lifecycle, now| {
        lifecycle.follow_members(&lifecycles, (lifecycle::attempt_id(now, random), lease), now);
        (lifecycle.state, lifecycle.attempt.as_ref().and_then(|attempt| attempt.began_at), now)
    })?;
    if after == RequestState::Completed && before != after {
        publish(tx, group, &members, millis(now.since(began_at.unwrap_or(now))), now)?;
    }
    Ok(())
}

/// Merges the members' receipts, and publishes the group's.
fn publish(
    tx: &mut Transaction<'_>,
    group: &RequestId,
    members: &[(Member, RequestId)],
    wall_ms: u64,
    now: Timestamp,
) -> Result<()> {
    let (mut build, mut shards) = (None, Vec::<FullReceipt>::new());
    for (member, id) in members {
        match member {
            Member::Build => build = publication::receipt(tx, id)?,
            _ => shards.extend(publication::receipt(tx, id)?),
        }
    }
    let (partition, stored) = (requests::partition(tx, group)?, StoredRequest::load(tx, group)?);
    let receipts = GroupReceipts {
        build: build.as_ref(),
        shards: &shards,
        partition: &partition,
        selection: stored.request.selection.as_ref(),
        wall_ms,
    };
    let merged = receipts.merge();
    let merged =
        merged.ok_or_else(|| Problem::internal(format!("{group} completed with no receipt")))?;
    publication::export_execution(tx, group, &merged, now)
}
