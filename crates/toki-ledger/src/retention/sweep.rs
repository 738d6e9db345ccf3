//! Deletes the blobs that nothing refers to.
//!
//! The order makes it safe: note each candidate's stamp, *then* look at what sources need, then
//! delete if the stamp is unchanged. A reference that the look missed either claimed the blob,
//! which changed the stamp, or came from a row of `packs`, which its maker held and the look saw.

use std::{collections::BTreeMap, time::Duration};

use toki_blob::ObjectName;
use toki_model::{Digest, Result, Timestamp};
use toki_wire::BlobTotal;

use super::{PAGE, Pass};
use crate::sql::{Json, Transaction};

/// How long an upload may wait for the request that it is for.
const CLAIM_WITHIN: Duration = Duration::from_secs(60 * 60);

struct Candidate {
    size: u64,
    stamp: u64,
}

impl Pass<'_> {
    pub(super) fn sweep(
        &self,
        discard: &mut dyn FnMut(&ObjectName) -> Result<()>,
    ) -> Result<BlobTotal> {
        let mut candidates = self.candidates()?;
        self.ledger.read(|tx| each_needed_pack(tx, |pack| _ = candidates.remove(pack)))?;

        let mut tally = BlobTotal::default();
        for batch in Vec::from_iter(candidates).chunks(PAGE as usize) {
            if self.dry_run {
                batch.iter().for_each(|(_, candidate)| tally.add(candidate.size));
                continue;
            }
            let mut objects = Vec::new();
            self.ledger.write(|tx| {
                for (digest, Candidate { size, stamp }) in batch {
                    let sql = "DELETE FROM blobs WHERE digest = $1 AND stamp = $2 RETURNING object";
                    if let Some(object) = tx.first::<Option<ObjectName>>(sql, &[digest, stamp])? {
                        tally.add(*size);
                        objects.extend(object);
                    }
                }
                Ok(())
            })?;
            objects.iter().try_for_each(&mut *discard)?;
        }
        Ok(tally)
    }

    /// The blobs that no log, receipt or upload in flight needs.
    fn candidates(&self) -> Result<BTreeMap<Digest, Candidate>> {
        // However long a worker takes over its files, its receipt finds them all.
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
                page.into_iter().map(|(digest, size, stamp)| (digest, Candidate { size, stamp })),
            );
        }
    }
}

/// The packs of every source that is listed, or that a request may still fetch.
fn each_needed_pack(tx: &mut Transaction<'_>, mut each: impl FnMut(&Digest)) -> Result<()> {
    let active = "SELECT chain FROM requests WHERE state = 'queued'
                  UNION SELECT chain FROM requests WHERE lease_worker IS NOT NULL";
    for Json(chain) in tx.all::<Json<Vec<Digest>>>(active, &[])? {
        chain.iter().for_each(&mut each);
    }
    crate::packs::each(tx, |_, _, chain| {
        chain.iter().for_each(&mut each);
        Ok(())
    })
}
