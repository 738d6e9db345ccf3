//! Garbage collection of the blob store: expired blobs, and orphaned objects that the ledger does
//! not list. An *object* is the file or S3 object that holds a blob's bytes.

use std::time::Duration;

use toki_ledger::BlobAddress;
use toki_model::Result;
use toki_wire::{BlobTotal, CollectionDetails, FullCollection};

use super::BlobStore;

/// The age at which an unlisted object is an orphan. No upload takes this long to be recorded in
/// the ledger.
pub(crate) const ORPHAN_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// How long after a restore no orphans are deleted. Objects that only the replaced ledger lists
/// look like orphans, and are needed to go back to it.
const KEEP_AFTER_RESTORE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl BlobStore {
    /// Applies the retention budgets, and deletes the objects that expire.
    pub(crate) fn collect(&self, dry_run: bool) -> Result<FullCollection> {
        let retention = &self.ledger.policy().retention;
        let base = self.ledger.collect(retention, dry_run, &mut |name| {
            tracing::debug!(step = "discarding");
            self.objects.remove(name)
        })?;
        Ok(FullCollection {
            base,
            details: CollectionDetails { seeds: self.collect_seeds(dry_run)? },
        })
    }

    /// Deletes this ledger's objects that it does not list, which a killed coordinator can leave
    /// behind, and adds them to `total`.
    pub(crate) fn collect_orphans(&self, dry_run: bool, total: &mut BlobTotal) -> Result<()> {
        if self.ledger.was_restored_within(KEEP_AFTER_RESTORE)? {
            return Ok(());
        }
        let ledger_id = self.ledger_id()?;
        self.objects.list(&mut |object| {
            let is_old = object.written.elapsed().is_ok_and(|age| age > ORPHAN_AFTER);
            let name = object.name;
            if name.ledger_id != ledger_id
                || !is_old
                || self.ledger.locate_blob(&name.digest)? == BlobAddress::Object(name)
                || self.ledger.locate_seed_blob(&name.digest)? == Some(name)
            {
                return Ok(());
            }
            total.add(object.size);
            if dry_run { Ok(()) } else { self.objects.remove(&name) }
        })
    }
}
