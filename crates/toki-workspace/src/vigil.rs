//! Moves the work that grows with a large source out of a run's time, into the worker's idle time.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::Result;

#[cfg(target_os = "linux")]
use crate::sentry::Sentry;
use crate::{record::Record, slot::Slot, stored, survey::Survey};

/// Fewer files are surveyed and saved in a few milliseconds.
const LARGE: usize = 2500;

/// What this process knows of a workspace beyond its stored record.
#[derive(Default)]
pub(crate) struct Vigil {
    sentry: Option<Sentry>,
    /// It was taken while idle, and holds until the sentry hears of anything.
    survey: Option<Survey>,
    is_unsaved: bool,
}

pub(crate) struct Stirrings {
    /// Paths that were written, made, removed or re-moded, from the base.
    pub(crate) written: BTreeSet<PathBuf>,
    pub(crate) was_read: bool,
}

#[cfg(not(target_os = "linux"))]
enum Sentry {}

#[cfg(not(target_os = "linux"))]
impl Sentry {
    fn post(_: &Path, _: &Record) -> Option<Self> {
        None
    }

    fn report(&self) -> Option<Stirrings> {
        match *self {}
    }
}

impl Vigil {
    fn listen(&mut self) -> Option<Stirrings> {
        let stirrings = self.sentry.as_ref()?.report();
        self.sentry.take_if(|_| stirrings.is_none());
        stirrings
    }
}

impl Record {
    fn is_large(&self) -> bool {
        self.files.len() >= LARGE
    }

    /// All that has happened to the files since the last preparation.
    pub(crate) fn survey_before_run(&mut self, base: &Path) -> Result<Survey> {
        let is_quiet = self.vigil.listen().is_some_and(|it| it.written.is_empty() && !it.was_read);
        match self.vigil.survey.take().filter(|_| is_quiet) {
            Some(survey) => Ok(survey),
            None => Survey::take(base, self),
        }
    }

    /// Notes that the files are as recorded, and whether the folders may be others than before.
    pub(crate) fn begin_run(&mut self, is_rebuilt: bool) {
        self.vigil.sentry.take_if(|_| is_rebuilt);
        self.vigil.listen();
    }

    /// What the run wrote, to tell its user. What it read may be left out.
    pub(crate) fn survey_after_run(&mut self, base: &Path) -> Result<Survey> {
        let written = self.vigil.listen().map(|stirrings| stirrings.written);
        let is_folder = |path: &PathBuf| self.folders.contains(path.as_path());
        match written.filter(|paths| !paths.iter().any(is_folder)) {
            Some(paths) => Survey::of_paths(base, self, paths),
            None => Survey::take(base, self),
        }
    }

    /// Saves it now if that is quick. Until it is saved, a restarted worker starts empty.
    pub(crate) fn save_soon(&mut self, slot: &Slot) -> Result<()> {
        self.vigil.is_unsaved = true;
        if self.is_large() { Ok(()) } else { self.save(slot) }
    }

    pub(crate) fn save(&mut self, slot: &Slot) -> Result<()> {
        if self.vigil.is_unsaved {
            stored::save(&slot.record(), self)?;
            self.vigil.is_unsaved = false;
        }
        Ok(())
    }

    /// Does what the next run of an idle workspace would otherwise wait for.
    pub(crate) fn rest(&mut self, slot: &Slot) {
        if !self.is_large() || self.vigil.survey.is_some() {
            return;
        }
        _ = self.save(slot);
        let base = slot.base();
        if self.vigil.listen().is_none() {
            self.vigil.sentry = Sentry::post(&base, self);
        }
        if self.vigil.sentry.is_some() {
            self.vigil.survey = Survey::take(&base, self).ok();
        }
    }

    /// At rest: about how many bytes the source takes, and where all else in the slot lies.
    pub(crate) fn extent(&self, slot: &Slot) -> Option<(u64, Vec<PathBuf>)> {
        const BLOCK: u64 = 4096;
        let files = self.files.values().map(|file| file.stamp.size.next_multiple_of(BLOCK));
        let left = self.vigil.survey.as_ref().map(|it| it.strays.iter().chain(&it.touched))?;
        let folders = self.outputs.keys().chain(&self.history.folders).map(|place| &**place);
        let rest = folders.chain(left.map(PathBuf::as_path)).map(|path| slot.base().join(path));
        let source = files.sum::<u64>() + BLOCK * self.folders.len() as u64;
        Some((source, rest.chain([slot.record()]).collect()))
    }
}
