//! Deletes what the budgets no longer cover.

use std::time::Duration;

use toki_ledger::BlobAddress;
use toki_model::Result;
use toki_wire::{BlobTotal, Collection};

use super::Store;

/// No upload takes so long to be noted in the ledger.
pub(crate) const STRAY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// To a restored ledger, all that only the ledger before it lists looks like a stray.
const WAY_BACK: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Store {
    pub(crate) fn collect(&self, dry_run: bool) -> Result<Collection> {
        let retention = &self.ledger.policy().retention;
        self.ledger.collect(retention, dry_run, &mut |name| {
            tracing::debug!(step = "discarding");
            self.objects.remove(name)
        })
    }

    /// Deletes this ledger's objects that it does not list, which a killed coordinator leaves.
    pub(crate) fn collect_strays(&self, dry_run: bool, tally: &mut BlobTotal) -> Result<()> {
        if self.ledger.was_restored_within(WAY_BACK)? {
            return Ok(());
        }
        let owner = self.owner()?;
        self.objects.list(&mut |object| {
            let is_old = object.written.elapsed().is_ok_and(|age| age > STRAY_AFTER);
            let name = object.name;
            if name.owner != owner
                || !is_old
                || self.ledger.locate_blob(&name.digest)? == BlobAddress::Object(name)
            {
                return Ok(());
            }
            tally.add(object.size);
            if dry_run { Ok(()) } else { self.objects.remove(&name) }
        })
    }
}
