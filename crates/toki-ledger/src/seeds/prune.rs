//! Decides which seeds stay, and which of their blobs are no longer needed.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use toki_blob::ObjectName;
use toki_model::{Digest, Project, Result, Timestamp};
use toki_wire::StorageUsage;

use crate::{
    Budget,
    sql::{Json, Transaction},
};

/// The most seeds of one project, key and command. They differ in their sources.
const PER_COMMAND: usize = 3;
/// The most seeds of one project.
const PER_PROJECT: usize = 24;
/// How long an uploaded blob waits for its seed to be published.
const PUBLISH_WITHIN: Duration = Duration::from_secs(60 * 60);

/// The seeds and blobs to delete.
#[derive(Default)]
pub(super) struct Pruning {
    pub(super) usage: StorageUsage,
    seeds: Vec<Digest>,
    objects: Vec<ObjectName>,
}

impl Pruning {
    /// Keeps the most recently used seeds that have all their blobs and fit every limit.
    pub(super) fn plan(tx: &mut Transaction<'_>, budget: Budget) -> Result<Self> {
        let now = tx.now()?;
        let blobs: Vec<(ObjectName, u64, Option<Timestamp>)> =
            tx.all("SELECT object, size, pending_since FROM seed_blobs", &[])?;
        let sizes: HashMap<_, _> =
            blobs.iter().map(|(name, size, _)| (name.digest, size)).collect();
        let sql = "SELECT id, project, build_key, command, used_at, blobs FROM seeds
                   ORDER BY used_at DESC, published_at DESC, id";
        type Seed = (Digest, Project, Digest, Digest, Timestamp, Json<HashSet<Digest>>);

        let (mut pruning, mut needed) = (Self::default(), HashSet::new());
        let mut kept = HashMap::<Project, Vec<_>>::new();
        for (id, project, key, command, used_at, Json(own)) in tx.all::<Seed>(sql, &[])? {
            let added: Option<u64> = own.difference(&needed).map(|it| sizes.get(it).copied()).sum();
            let siblings = kept.entry(project).or_default();
            let fits = now.since(used_at) < budget.age
                && siblings.len() < PER_PROJECT
                && siblings.iter().filter(|&&it| it == (key, command)).count() < PER_COMMAND;
            match added {
                Some(added) if fits && pruning.usage.kept.bytes + added <= budget.bytes => {
                    pruning.usage.kept.add(added);
                    siblings.push((key, command));
                    needed.extend(own);
                }
                _ => pruning.seeds.push(id),
            }
        }

        pruning.usage.deleted.count = pruning.seeds.len() as u64;
        for &(name, size, pending_since) in &blobs {
            let is_awaited = pending_since.is_some_and(|since| now.since(since) < PUBLISH_WITHIN);
            if !is_awaited && !needed.contains(&name.digest) {
                pruning.usage.deleted.bytes += size;
                pruning.objects.push(name);
            }
        }
        Ok(pruning)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.seeds.is_empty() && self.objects.is_empty()
    }

    /// Deletes the rows of the seeds and blobs, and returns the blobs' objects.
    pub(super) fn apply(self, tx: &mut Transaction<'_>) -> Result<Vec<ObjectName>> {
        self.delete_seeds(tx)?;
        for name in &self.objects {
            tx.run("DELETE FROM seed_blobs WHERE digest = $1", &[&name.digest])?;
        }
        Ok(self.objects)
    }

    pub(super) fn delete_seeds(&self, tx: &mut Transaction<'_>) -> Result<()> {
        self.seeds.iter().try_for_each(|id| tx.run("DELETE FROM seeds WHERE id = $1", &[id]))
    }
}
