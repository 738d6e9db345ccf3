//! Adds a group's members: a build if that saves compiling, and then the shards.

use std::collections::{BTreeMap, BTreeSet};

use toki_model::{
    Digest, FullProfile, FullRequirements, Member, Problem, RequestId, Result, WorkerName,
    WorkspaceMode,
};

use super::partition;
use crate::{
    insertion::NewRequest,
    lifecycle, placement, publication,
    queue::QueueTotals,
    requests::{self, StoredRequest},
    sql::{Json, Transaction},
};

/// A connected worker that could take a shard.
struct Candidate {
    name: WorkerName,
    /// The digest of the toolchain that it would use, if that is known.
    toolchain: Option<Digest>,
    /// Whether its machine has a workspace of the project.
    is_warm: bool,
}

/// Fixes the partition of a group that has no members yet, and queues its first ones.
pub(crate) fn start(tx: &mut Transaction<'_>, group: &RequestId) -> Result<()> {
    let (stored, mut requirements) =
        (StoredRequest::load(tx, group)?, requests::requirements(tx, group)?);
    let partition = partition::of(tx, &stored, requirements.platform)?;
    tx.run("UPDATE requests SET test_partition = $2 WHERE id = $1", &[group, &Json(&partition)])?;

    let mut candidates = candidates(tx, &stored, &requirements)?;
    if let Some(digest) = commonest_toolchain(&candidates) {
        requirements.toolchain_digest = Some(digest);
        candidates.retain(|worker| worker.toolchain.is_none_or(|own| own == digest));
    }
    // A warm machine compiles what has changed sooner than it could wait for another to.
    let machines = |wanted: fn(&&Candidate) -> bool| {
        BTreeSet::from_iter(candidates.iter().filter(wanted).map(|it| it.name.subject())).len()
    };
    let used = machines(|_| true).min(partition.shards() as usize);
    if stored.request.workspace == WorkspaceMode::Warm && machines(|it| it.is_warm) < used.max(1) {
        add(tx, group, Member::Build, &requirements)
    } else {
        add_shards(tx, group, requirements)
    }
}

/// Queues the shards if the group's `build` has succeeded. They must use its toolchain.
pub(super) fn continue_after_build(
    tx: &mut Transaction<'_>,
    group: &RequestId,
    build: &RequestId,
) -> Result<()> {
    if publication::receipt(tx, build)?.is_none_or(|receipt| !receipt.exit.is_success()) {
        return Ok(());
    }
    let requirements = requests::requirements(tx, build)?;
    add_shards(tx, group, requirements)
}

fn add_shards(
    tx: &mut Transaction<'_>,
    group: &RequestId,
    mut requirements: FullRequirements,
) -> Result<()> {
    requirements.details.is_shard = true;
    let mut shards = (1..=requests::partition(tx, group)?.shards()).map(Member::Shard);
    shards.try_for_each(|shard| add(tx, group, shard, &requirements))
}

/// Queues one member. The group was admitted, so the queue's limits do not apply.
fn add(
    tx: &mut Transaction<'_>,
    group: &RequestId,
    member: Member,
    requirements: &FullRequirements,
) -> Result<()> {
    let mut stored = StoredRequest::load(tx, group)?;
    (stored.options.member, stored.submitted_at) = (Some(member), tx.now()?);
    let key = &format!("{member} of {group}").parse().map_err(Problem::internal)?;
    let new = NewRequest {
        key,
        stored: &stored,
        requirements,
        client_deadline: None,
        group: Some(group),
    };
    let totals = QueueTotals::read(tx, &stored.subject)?;
    let id = new.insert(tx, &totals)?;
    let id = id.ok_or_else(|| Problem::internal(format!("the key of {key} is taken")))?;
    if let Err(why) = placement::place(tx, requirements, stored.submitted_at)? {
        lifecycle::refuse(tx, &id, why)?;
    }
    Ok(())
}

fn candidates(
    tx: &mut Transaction<'_>,
    stored: &StoredRequest,
    requirements: &FullRequirements,
) -> Result<Vec<Candidate>> {
    let workers: Vec<(WorkerName, Json<FullProfile>, u64)> = tx.all(
        "SELECT worker, profile,
                (SELECT count(*) FROM workspaces WHERE project = $1 AND subject = sessions.subject)
         FROM sessions
         WHERE presence = 'attached' AND NOT EXISTS (SELECT 1 FROM drains WHERE subject = sessions.subject)",
        &[&stored.request.project],
    )?;
    let fitting =
        workers.into_iter().filter(|(name, profile, _)| requirements.fits(name, &profile.0));
    let candidate = |(name, Json(profile), workspaces): (_, Json<FullProfile>, u64)| Candidate {
        name,
        toolchain: requirements.toolchain_on(&profile),
        is_warm: workspaces > 0,
    };
    Ok(fitting.map(candidate).collect())
}

/// Returns the toolchain that most workers would use, if they would not all use the same.
fn commonest_toolchain(candidates: &[Candidate]) -> Option<Digest> {
    let mut counts = BTreeMap::<_, usize>::new();
    for digest in candidates.iter().filter_map(|worker| worker.toolchain) {
        *counts.entry(digest).or_default() += 1;
    }
    let commonest = counts.iter().max_by_key(|(_, count)| **count);
    commonest.filter(|_| counts.len() > 1).map(|(digest, _)| *digest)
}
