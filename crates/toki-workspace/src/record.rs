//! The stored state of a workspace.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, Result};

use crate::{
    files::{Slot, StoredPath, storage},
    hooks::HookSettings,
    source::{Packages, ScanCache, SourceRecord},
    staleness::BuildInputs,
};

/// What Toki put in a workspace, and what the builds there have used.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkspaceRecord {
    pub(crate) source: SourceRecord,
    pub(crate) packages: Packages,
    pub(crate) inputs: BuildInputs,
    /// The latest moment of any build that the record accounts for.
    pub(crate) built_until: SystemTime,
    /// When the output of those builds was checked. A build that was killed wrote after its start,
    /// which is the last time that Cargo noted.
    pub(crate) checked_at: SystemTime,
    /// The path at which those builds saw the base; none in a new or fresh workspace.
    pub(crate) seen_base: Option<StoredPath>,
    /// The time that those builds took in all, with those of the workspace's origins.
    pub(crate) build_time: Duration,
    /// The seed that the workspace or one of its origins started from.
    pub(crate) seed: Option<Digest>,
    #[serde(skip)]
    pub(crate) scan_cache: ScanCache,
    /// The settings that this process last gave the workspace's hooks.
    #[serde(skip)]
    pub(crate) hook_settings: Option<HookSettings>,
    #[serde(skip)]
    is_unsaved: bool,
}

impl Default for WorkspaceRecord {
    fn default() -> Self {
        Self {
            source: SourceRecord::default(),
            packages: Packages::default(),
            inputs: BuildInputs::default(),
            built_until: SystemTime::UNIX_EPOCH,
            checked_at: SystemTime::UNIX_EPOCH,
            seen_base: None,
            build_time: Duration::ZERO,
            seed: None,
            scan_cache: ScanCache::default(),
            hook_settings: None,
            is_unsaved: false,
        }
    }
}

impl WorkspaceRecord {
    /// Saves the record if that is quick, and otherwise leaves it to [`WorkspaceRecord::save`].
    /// Until it is saved, a restarted worker empties the workspace.
    pub(crate) fn save_if_small(&mut self, slot: &Slot) -> Result<()> {
        self.is_unsaved = true;
        if self.source.is_large() { Ok(()) } else { self.save(slot) }
    }

    /// Saves the record if it has unsaved changes.
    pub(crate) fn save(&mut self, slot: &Slot) -> Result<()> {
        if self.is_unsaved {
            storage::save(&slot.record(), self)?;
            self.is_unsaved = false;
        }
        Ok(())
    }

    pub(crate) fn is_saved(&self) -> bool {
        !self.is_unsaved
    }

    /// Saves and scans a large, idle workspace, which its next run would otherwise wait for.
    pub(crate) fn use_idle_time(&mut self, slot: &Slot) {
        if self.source.is_large() {
            _ = self.save(slot);
            self.scan_cache.fill(&slot.base(), &self.source);
        }
    }
}
