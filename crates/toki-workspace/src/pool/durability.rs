//! Makes idle workspaces survive a restart of the machine.
//!
//! Builds sync nothing, so a crash can leave any of their files cut short. A workspace from an earlier
//! boot is trusted only if it has the mark that is written after all of it was flushed, and that is
//! removed, durably, before anything in it changes.

use std::{
    fs,
    io::{self, ErrorKind},
    time::{Duration, SystemTime},
};

use toki_model::{IoContext, Result};
use walkdir::WalkDir;

use super::{index::PoolEntry, shared::Pool};
use crate::files::{Slot, disk, os};

impl Pool {
    /// Flushes and marks the workspaces that have been idle for this long. It keeps no command
    /// waiting: one that is used meanwhile is just not marked.
    pub(super) fn sync_idle(&self, idle_for: Duration) {
        let is_due = |entry: &&mut PoolEntry| {
            !entry.is_busy()
                && !entry.is_synced
                && entry.last_used.elapsed().unwrap_or_default() >= idle_for
        };
        let mut due = Vec::new();
        for entry in self.index.lock().entries.iter_mut().filter(is_due) {
            if entry.record.as_mut().is_none_or(|record| record.save(&entry.slot).is_ok()) {
                let prepared = entry.slot.clock().last_reading();
                due.push((entry.slot.clone(), entry.last_used, entry.synced_until, prepared));
            }
        }
        for (slot, last_used, synced_until, prepared) in due {
            let flushed = flush(&slot, synced_until);
            let mut index = self.index.lock();
            let is_untouched = |it: &&mut PoolEntry| !it.is_busy() && it.last_used == last_used;
            let Some(entry) = index.find(&slot).filter(is_untouched) else { continue };
            match flushed.and_then(|()| fs::write(slot.synced(), "")) {
                Ok(()) => (entry.is_synced, entry.synced_until) = (true, prepared),
                Err(error) => tracing::warn!("a workspace will not outlast this boot: {error}"),
            }
        }
    }
}

/// Removes the mark of a synced workspace.
pub(super) fn unmark(slot: &Slot) -> Result<()> {
    disk::remove(&slot.synced())?;
    os::sync(slot.folder()).at("sync", slot.folder())
}

/// Flushes the slot's files and folders that changed at this time or later.
fn flush(slot: &Slot, since: SystemTime) -> io::Result<()> {
    let flush_entry = |entry: walkdir::Result<walkdir::DirEntry>| {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let is_due = (metadata.is_file() || metadata.is_dir()) && os::changed(&metadata) >= since;
        if is_due { os::sync(entry.path()) } else { Ok(()) }
    };
    // Only a test leaves what cannot be opened, and the next run removes or restores that.
    let is_harmless = |error: &io::Error| error.kind() == ErrorKind::PermissionDenied;
    let errors = WalkDir::new(slot.folder()).into_iter().filter_map(|it| flush_entry(it).err());
    errors.into_iter().find(|error| !is_harmless(error)).map_or(Ok(()), Err)
}
