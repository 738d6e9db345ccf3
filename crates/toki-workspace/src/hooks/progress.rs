//! Tells from outside how far a command's build has come.

use std::{
    fs::{self, File, TryLockError},
    path::Path,
    time::SystemTime,
};

use toki_cargo::PROFILE_LOCKS;

use super::{settings::HookFolder, trace::Trace};
use crate::files::{Slot, modified, storage};

/// The state of the build in a workspace whose command is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BuildProgress {
    /// No unit has been built.
    NotBegun,
    /// Cargo is building, and last finished a unit at this time.
    Building(SystemTime),
    Ended,
}

impl BuildProgress {
    pub(crate) fn of(slot: &Slot) -> Self {
        let traces = HookFolder(slot.hooks()).traces();
        let mut files = fs::read_dir(&traces).into_iter().flatten().flatten();
        // Once there is a trace Cargo has its locks, so trying them cannot make it wait.
        let Some(trace) = files.find_map(|file| storage::load::<Trace>(&file.path())) else {
            return Self::NotBegun;
        };
        let base = slot.base();
        let folders = trace.unit.out_dir.ancestors().map(|folder| base.join(folder));
        if !folders
            .flat_map(|it| PROFILE_LOCKS.map(|name| it.join(name)))
            .any(|lock| is_held(&lock))
        {
            return Self::Ended;
        }
        fs::metadata(traces).map_or(Self::NotBegun, |folder| Self::Building(modified(&folder)))
    }
}

fn is_held(lock: &Path) -> bool {
    File::open(lock).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
