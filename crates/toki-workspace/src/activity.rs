//! What Cargo did in the last run, and when: the means to tell a build's doing from a test's.

use std::{collections::BTreeSet, time::SystemTime};

use toki_cargo::{Tool, Unit, Work};

use crate::packages::Packages;

pub(crate) struct Activity<'a> {
    since: SystemTime,
    jobs: Vec<Job<'a>>,
}

pub(crate) struct Job<'a> {
    pub(crate) unit: &'a Unit,
    pub(crate) work: Work,
}

impl Job<'_> {
    pub(crate) fn is_script(&self) -> bool {
        self.work.tool == Tool::BuildScript
    }

    /// Neither rustdoc nor a compiler that stops at a syntax error says what it read.
    pub(crate) fn lists_inputs(&self) -> bool {
        self.work.finished.is_some() && self.work.tool != Tool::Rustdoc
    }

    pub(crate) fn covers(&self, time: SystemTime) -> bool {
        self.work.started <= time && self.lasted_until(time)
    }

    fn lasted_until(&self, time: SystemTime) -> bool {
        // A script may use a file in its last tick. A compiler is long done with its inputs by
        // then, whereas a test may have started, unless ticks are whole seconds.
        (self.work.finished)
            .is_none_or(|end| time < end || time == end && (self.is_script() || is_coarse(time)))
    }
}

fn is_coarse(time: SystemTime) -> bool {
    time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0)
}

impl<'a> Activity<'a> {
    pub(crate) fn after(time: SystemTime, units: &'a [Unit]) -> Self {
        let job = |unit: &'a Unit| Some(Job { unit, work: unit.work_after(time)? });
        Self { since: time, jobs: units.iter().filter_map(job).collect() }
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &Job<'a>> {
        self.jobs.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(crate) fn packages(&self) -> BTreeSet<&str> {
        self.jobs().map(|job| job.unit.package()).collect()
    }

    /// The latest moment that Cargo noted, in this run or before.
    pub(crate) fn until(&self) -> SystemTime {
        let ends = self.jobs().map(|job| job.work.finished.unwrap_or(job.work.started));
        ends.fold(self.since, SystemTime::max)
    }

    /// Whether no build can have done anything by this time. A script can within its first tick,
    /// and a compiler cannot, unless ticks are whole seconds.
    pub(crate) fn began_after(&self, time: SystemTime) -> bool {
        self.jobs().all(|job| {
            time < job.work.started
                || time == job.work.started && !job.is_script() && !is_coarse(time)
        })
    }

    /// Whether any building was going on, or still to come, at this time.
    pub(crate) fn lasted_until(&self, time: SystemTime) -> bool {
        self.jobs().any(|job| job.lasted_until(time))
    }

    /// The packages whose builds may have written a file at these times. A dependency's compiler
    /// writes nothing but its products.
    pub(crate) fn writers(
        &self,
        times: &[SystemTime],
        packages: &Packages,
    ) -> impl Iterator<Item = &str> {
        (self.jobs().filter(|job| times.iter().any(|time| job.covers(*time))))
            .filter(|job| job.is_script() || packages.is_local(job.unit.package()))
            .map(|job| job.unit.package())
    }

    /// The runs of this package's build script.
    pub(crate) fn scripts_of(&self, package: &str) -> impl Iterator<Item = &Job<'a>> {
        self.jobs().filter(move |job| job.is_script() && job.unit.package() == package)
    }
}
