//! The state that all users of a pool share, and its eviction of workspaces.

use std::{mem, path::PathBuf};

use parking_lot::{Condvar, Mutex};
use toki_model::Result;

use super::{file_digests::FileDigests, index::PoolIndex};
use crate::{
    files::{
        Slot,
        disk::{self, Trash},
    },
    hooks::BuildHooks,
};

/// The workspaces below one folder.
pub(crate) struct Pool {
    pub(crate) folder: PathBuf,
    /// The bytes that the workspaces may take in all.
    pub(super) budget: u64,
    pub(super) boot: String,
    pub(crate) hooks: BuildHooks,
    pub(crate) trash: Trash,
    pub(crate) digests: FileDigests,
    pub(super) index: Mutex<PoolIndex>,
    /// Notified when a workspace's state or its number of readers changes.
    pub(super) changed: Condvar,
}

impl Pool {
    /// Measures the idle workspaces that may have grown. It keeps a command waiting only for the
    /// scan of a large one, which the command would otherwise make itself.
    pub(super) fn measure(&self) {
        let mut unmeasured = Vec::new();
        for entry in self.index.lock().entries.iter_mut().filter(|entry| !entry.is_busy()) {
            if let Some(record) = &mut entry.record {
                record.use_idle_time(&entry.slot);
            }
            if mem::take(&mut entry.needs_measuring) {
                let known = (entry.record.as_ref())
                    .and_then(|it| it.scan_cache.extent(&entry.slot.base(), &it.source));
                unmeasured.push((entry.slot.clone(), known));
            }
        }
        for (slot, known) in unmeasured {
            let size = match known {
                Some((source, mut rest)) => {
                    rest.extend([slot.record(), slot.hooks()]);
                    source + rest.iter().map(|path| disk::size_of(path)).sum::<u64>()
                }
                None => disk::size_of(slot.folder()),
            };
            if let Some(entry) = self.index.lock().find(&slot) {
                entry.size = size;
            }
        }
    }

    /// Evicts the least recently used idle workspace if the total size meets the condition. Returns
    /// whether one was evicted.
    pub(super) fn evict_if(
        &self,
        condition: impl Fn(u64) -> bool,
        why: &'static str,
    ) -> Result<bool> {
        let mut index = self.index.lock();
        let total = index.entries.iter().map(|entry| entry.size).sum();
        let idle = index.entries.iter().filter(|entry| entry.is_unused());
        let oldest = idle.min_by_key(|entry| entry.last_used).filter(|_| condition(total));
        let Some(slot) = oldest.map(|entry| entry.slot.clone()) else { return Ok(false) };
        index.remove(&slot, Some(why));
        drop(index);
        self.discard(&slot).map(|()| true)
    }

    /// Deletes a workspace that is not in the index.
    pub(crate) fn discard(&self, slot: &Slot) -> Result<()> {
        // Without its label, whatever remains of it is never used again.
        disk::remove(&slot.label())?;
        self.trash.put(slot.folder())
    }
}
