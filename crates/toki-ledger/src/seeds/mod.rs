//! The index of seeds and of their blobs.
//!
//! Seeds are a cache, and few, so one lock serialises all changes to them. Each change ends by
//! [pruning](prune), and returns the objects that the caller must then delete from the store.

mod prune;

use std::time::Duration;

use toki_blob::ObjectName;
use toki_model::{Code, Digest, ObjectId, Problem, Project, Result, Timestamp, millis};
use toki_wire::{NearestSeed, NewSeed, SeedQuery, SeedTerms, StorageUsage};

use self::prune::Pruning;
use crate::{
    Budget, Ledger,
    sql::{Json, Transaction},
};

/// How old the record of a seed's last use may be. Most look-ups then write nothing.
const USE_PRECISION: Duration = Duration::from_secs(60);

impl Ledger {
    /// Returns the terms on which workers publish seeds, or `None` if seeds are turned off.
    pub fn seed_terms(&self) -> Option<SeedTerms> {
        let retention = &self.policy.retention;
        let (min_build_ms, budget_bytes) = (millis(retention.seed_after), retention.seeds.bytes);
        (budget_bytes > 0).then_some(SeedTerms { min_build_ms, budget_bytes })
    }

    /// Returns the nearest seed of the wanted project and key, and records that it is in use. It
    /// prefers an equal command, then source, then commit, and then the newest.
    pub fn nearest_seed(&self, wanted: &SeedQuery) -> Result<Option<NearestSeed>> {
        type Candidate = (Digest, Digest, Digest, Option<ObjectId>, u64, Timestamp, Timestamp);
        let sql = "SELECT id, command, source, head, build_ms, published_at, used_at FROM seeds
                   WHERE project = $1 AND build_key = $2 ORDER BY id";
        let (candidates, now): (Vec<Candidate>, _) =
            self.read(|tx| Ok((tx.all(sql, &[&wanted.project, &wanted.key])?, tx.now()?)))?;
        let nearest =
            candidates.into_iter().max_by_key(|(_, command, source, commit, _, at, _)| {
                let same_commit = commit.is_some() && *commit == wanted.commit;
                (*command == wanted.command, *source == wanted.source, same_commit, *at)
            });
        let Some((id, command, source, _, build_ms, published_at, used_at)) = nearest else {
            return Ok(None);
        };
        if now.since(used_at) >= USE_PRECISION {
            self.write(|tx| tx.run("UPDATE seeds SET used_at = $2 WHERE id = $1", &[&id, &now]))?;
        }
        Ok(Some(NearestSeed {
            id,
            same_command: command == wanted.command,
            same_source: source == wanted.source,
            build_ms,
            age_ms: millis(now.since(published_at)),
        }))
    }

    /// Returns the object that holds a seed's blob, if there is one.
    pub fn locate_seed_blob(&self, digest: &Digest) -> Result<Option<ObjectName>> {
        self.read(|tx| locate(tx, digest))
    }

    /// Records an object that has been stored durably, for a seed that is about to be published.
    /// It replaces any earlier upload of the same blob, whose name is returned for deletion.
    ///
    /// It fails if the blobs that await their seeds would exceed the whole budget.
    pub fn record_seed_blob(&self, name: &ObjectName, size: u64) -> Result<Option<ObjectName>> {
        self.write(|tx| {
            lock(tx)?;
            let sql = "SELECT size FROM seed_blobs WHERE pending_since IS NOT NULL AND digest <> $1";
            let pending: u64 = tx.all::<u64>(sql, &[&name.digest])?.iter().sum();
            if pending + size > self.policy.retention.seeds.bytes {
                return Err(over_budget());
            }
            let (earlier, now) = (locate(tx, &name.digest)?, tx.now()?);
            tx.run(
                "INSERT INTO seed_blobs (digest, size, object, pending_since) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (digest) DO UPDATE SET object = $3, pending_since = $4",
                &[&name.digest, &size, name, &now],
            )?;
            Ok(earlier.filter(|earlier| earlier != name))
        })
    }

    /// Adds a seed whose blobs are all recorded, and removes those that it replaces or that then
    /// exceed the budget. Returns the objects to delete.
    pub fn publish_seed(&self, seed: &NewSeed) -> Result<Vec<ObjectName>> {
        let NewSeed { id, label, packs, build_ms } = seed;
        let SeedQuery { project, key, command, source, commit } = label;
        let blobs = Vec::from_iter([id].into_iter().chain(packs));
        self.change_seeds(|tx| {
            let claim = "UPDATE seed_blobs SET pending_since = NULL WHERE digest = $1 RETURNING size";
            let mut size = 0;
            for blob in &blobs {
                size += tx.first::<u64>(claim, &[blob])?.ok_or_else(|| no_such_blob(blob))?;
            }
            if size > self.policy.retention.seeds.bytes {
                return Err(over_budget());
            }
            tx.run(
                "DELETE FROM seeds
                 WHERE id = $1 OR project = $2 AND build_key = $3 AND command = $4 AND source = $5",
                &[id, project, key, command, source],
            )?;
            let now = tx.now()?;
            tx.run(
                "INSERT INTO seeds (id, project, build_key, command, source, head, blobs, build_ms, published_at, used_at)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9)",
                &[id, project, key, command, source, commit, &Json(&blobs), build_ms, &now],
            )
        })
        .map(|((), objects)| objects)
    }

    /// Gives up the blobs of a seed that will not be published. Those that another seed needs stay.
    /// Returns the objects to delete.
    pub fn abandon_seed_blobs(&self, digests: &[Digest]) -> Result<Vec<ObjectName>> {
        let sql = "UPDATE seed_blobs SET pending_since = NULL WHERE digest = $1";
        self.change_seeds(|tx| digests.iter().try_for_each(|digest| tx.run(sql, &[digest])))
            .map(|((), objects)| objects)
    }

    /// Removes a blob, and so every seed that needs it. Returns the objects to delete.
    pub fn discard_seed_blob(&self, digest: &Digest) -> Result<Vec<ObjectName>> {
        let sql = "DELETE FROM seed_blobs WHERE digest = $1 RETURNING object";
        let (own, others) = self.change_seeds(|tx| tx.all(sql, &[digest]))?;
        Ok([own, others].concat())
    }

    /// Removes the seeds of one project, or of all. Returns their number, and the objects to delete.
    pub fn drop_seeds(&self, project: Option<&Project>) -> Result<(u64, Vec<ObjectName>)> {
        let sql = "DELETE FROM seeds WHERE project = coalesce($1, project) RETURNING 1";
        self.change_seeds(|tx| Ok(tx.all::<()>(sql, &[&project])?.len() as u64))
    }

    /// Removes the seeds that are past `budget` or, with `dry_run`, only counts them. Also returns
    /// the objects to delete.
    pub fn collect_seeds(
        &self,
        budget: Budget,
        dry_run: bool,
    ) -> Result<(StorageUsage, Vec<ObjectName>)> {
        let planned = self.read(|tx| Pruning::plan(tx, budget))?;
        if dry_run || planned.is_empty() {
            return Ok((planned.usage, Vec::new()));
        }
        self.write(|tx| {
            lock(tx)?;
            let pruning = Pruning::plan(tx, budget)?;
            Ok((pruning.usage, pruning.apply(tx)?))
        })
    }

    /// Runs `change` under the lock, and prunes. Also returns the objects to delete.
    fn change_seeds<T>(
        &self,
        change: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<(T, Vec<ObjectName>)> {
        self.write(|tx| {
            lock(tx)?;
            let changed = change(tx)?;
            Ok((changed, Pruning::plan(tx, self.policy.retention.seeds)?.apply(tx)?))
        })
    }
}

/// Removes the blobs whose objects do not exist, and the seeds that need them, after a restore.
pub(crate) fn forget_missing(
    tx: &mut Transaction<'_>,
    exists: impl Fn(&ObjectName) -> bool,
) -> Result<()> {
    let objects: Vec<ObjectName> = tx.all("SELECT object FROM seed_blobs", &[])?;
    for name in objects.iter().filter(|name| !exists(name)) {
        tx.run("DELETE FROM seed_blobs WHERE digest = $1", &[&name.digest])?;
    }
    // The remaining blobs are left to the next collection, which can delete their objects.
    Pruning::plan(tx, crate::Retention::default().seeds)?.delete_seeds(tx)
}

/// Keeps every other transaction from changing seeds until this one ends.
fn lock(tx: &mut Transaction<'_>) -> Result<()> {
    let sql = "INSERT INTO settings (name, value) VALUES ('seeds lock', '')
               ON CONFLICT (name) DO UPDATE SET value = ''";
    tx.run(sql, &[])
}

fn locate(tx: &mut Transaction<'_>, digest: &Digest) -> Result<Option<ObjectName>> {
    tx.first("SELECT object FROM seed_blobs WHERE digest = $1", &[digest])
}

fn no_such_blob(digest: &Digest) -> Problem {
    let message = format!("the seed needs the blob {digest}, which the coordinator does not have");
    Problem::new(Code::NotFound, message, "a later build publishes another seed")
}

fn over_budget() -> Problem {
    Problem::new(
        Code::RequestTooLarge,
        "the seed does not fit in the coordinator's budget for seeds",
        "raise `toki coordinator --seeds-budget`",
    )
}
