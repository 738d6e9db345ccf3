//! Deletes the blobs that nothing refers to.
//!
//! The order of steps makes this safe: read each candidate's version, *then* read which packs are
//! needed, then delete if the version is unchanged. A concurrent new reference either claimed the
//! blob, which changed the version, or came from a row of `packs`, which its transaction had locked
//! and the second step saw.
//!
//! In SQL, `stamp` is the version. [`crate::blobs`] explains it, claims and `unclaimed`.

use std::{collections::BTreeMap, time::Duration};

use toki_blob::ObjectName;
use toki_model::{Digest, Result, Timestamp};
use toki_wire::BlobTotal;

use super::{Collector, PAGE};
use crate::sql::{Json, Transaction};

/// How long an upload is kept while no request has claimed it.
const CLAIM_WITHIN: Duration = Duration::from_secs(60 * 60);

/// A blob that may be unreferenced, with the version that it had when it was read.
struct Candidate {
    size: u64,
    version: u64,
}

impl Collector<'_> {
    /// Deletes unreferenced blobs, and returns their number and size.
    pub(super) fn delete_unreferenced_blobs(
        &self,
        discard: &mut dyn FnMut(&ObjectName) -> Result<()>,
    ) -> Result<BlobTotal> {
        let mut candidates = self.candidates()?;
        self.ledger.read(|tx| each_needed_pack(tx, |pack| _ = candidates.remove(pack)))?;

        let mut total = BlobTotal::default();
        for batch in Vec::from_iter(candidates).chunks(PAGE as usize) {
            if self.dry_run {
                for (_, candidate) in batch {
                    total.add(candidate.size);
                }
                continue;
            }
            let mut objects = Vec::new();
            self.ledger.write(|tx| {
                for (digest, Candidate { size, version }) in batch {
                    let sql = "DELETE FROM blobs WHERE digest = $1 AND stamp = $2 RETURNING object";
                    if let Some(object) = tx.first::<Option<ObjectName>>(sql, &[digest, version])? {
                        total.add(*size);
                        objects.extend(object);
                    }
                }
                Ok(())
            })?;
            objects.iter().try_for_each(&mut *discard)?;
        }
        Ok(total)
    }

    /// Returns the blobs that no log, receipt or recent upload needs.
    fn candidates(&self) -> Result<BTreeMap<Digest, Candidate>> {
        // Keep every upload since the oldest running attempt started, so that its receipt finds its
        // files however long it takes.
        let sql = "SELECT min(dispatched_at) FROM requests JOIN attempts ON attempts.id = attempt
                   WHERE lease_worker IS NOT NULL";
        let oldest_run: Option<Timestamp> = self.ledger.read(|tx| tx.one(sql, &[]))?;
        let abandoned = self.ago(CLAIM_WITHIN).min(oldest_run.unwrap_or(self.now));

        let mut found = BTreeMap::<Digest, _>::new();
        loop {
            let after = found.last_key_value().map_or(String::new(), |(last, _)| last.to_string());
            let page: Vec<(Digest, u64, u64)> = self.ledger.read(|tx| {
                tx.all(
                    "SELECT digest, size, stamp FROM blobs
                     WHERE digest > $1 AND artifact_at IS NULL AND (unclaimed = 0 OR uploaded_at < $2)
                       AND NOT EXISTS (SELECT 1 FROM log_segments WHERE digest = blobs.digest)
                     ORDER BY digest LIMIT $3",
                    &[&after, &abandoned, &PAGE],
                )
            })?;
            if page.is_empty() {
                return Ok(found);
            }
            found.extend(
                page.into_iter()
                    .map(|(digest, size, version)| (digest, Candidate { size, version })),
            );
        }
    }
}

/// Calls `each` with the packs of every stored source, and of every queued or leased request.
fn each_needed_pack(tx: &mut Transaction<'_>, mut each: impl FnMut(&Digest)) -> Result<()> {
    let active = "SELECT chain FROM requests WHERE state = 'queued'
                  UNION SELECT chain FROM requests WHERE lease_worker IS NOT NULL";
    for Json(chain) in tx.all::<Json<Vec<Digest>>>(active, &[])? {
        for pack in chain.iter() {
            each(pack);
        }
    }
    crate::packs::each_chain(tx, |_, _, chain| {
        for pack in chain.iter() {
            each(pack);
        }
        Ok(())
    })
}
