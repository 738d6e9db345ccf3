//! The work that Cargo did in the last run, and when.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use toki_cargo::{Tool, Unit, Work};

use super::contents::BuildOutput;

/// The units that Cargo started after some time.
pub(crate) struct Activity<'a> {
    pub(crate) jobs: Vec<Job<'a>>,
    /// The latest time that Cargo noted before these jobs.
    since: SystemTime,
    /// When the output of the builds before these was checked.
    checked_at: SystemTime,
    /// The latest time that Cargo noted, in this run or before.
    pub(crate) end: SystemTime,
}

impl<'a> Activity<'a> {
    /// Finds the jobs that started after `time`.
    pub(crate) fn after(time: SystemTime, checked_at: SystemTime, output: &'a BuildOutput) -> Self {
        let job = |unit: &'a Unit| {
            let work = unit.work_after(time)?;
            Some(Job { unit, work, is_nested: output.is_nested(unit.profile()) })
        };
        let jobs: Vec<_> = output.units.iter().filter_map(job).collect();
        let end_of = |job: &Job| job.work.finished.unwrap_or(job.work.started);
        let end = jobs.iter().map(end_of).fold(time, SystemTime::max);
        Self { jobs, since: time, checked_at, end }
    }

    /// Whether a job that succeeded may have written a file at this time. The end of one that failed
    /// is unknown, so a test may have run since.
    pub(crate) fn accounts_for(&self, time: SystemTime) -> bool {
        let covers = |job: &Job| job.work.finished.is_some() && job.covers(time);
        self.is_checked(time) || self.jobs.iter().any(covers)
    }

    /// Whether what was written at this time belongs to builds that were checked before.
    pub(crate) fn is_checked(&self, time: SystemTime) -> bool {
        time <= self.since || time < self.checked_at
    }

    /// Returns when the first of the command's own jobs started.
    pub(crate) fn start(&self) -> Option<SystemTime> {
        self.own_jobs().map(|job| job.work.started).min()
    }

    /// Returns the time from then to the last end among those jobs.
    pub(crate) fn duration(&self) -> Duration {
        let end = self.own_jobs().map(|job| job.work.finished.unwrap_or(job.work.started)).max();
        let span = self.start().zip(end);
        span.and_then(|(start, end)| end.duration_since(start).ok()).unwrap_or_default()
    }

    fn own_jobs(&self) -> impl Iterator<Item = &Job<'a>> {
        self.jobs.iter().filter(|job| !job.is_nested)
    }

    /// Whether a job ended in this tick of the file system's clock.
    pub(crate) fn has_job_ending_at(&self, time: SystemTime) -> bool {
        self.jobs.iter().any(|job| job.work.finished == Some(time))
    }

    /// Counts the packages that the command's own Cargo worked on.
    pub(crate) fn package_count(&self) -> usize {
        self.own_jobs().map(|job| job.unit.package()).collect::<BTreeSet<_>>().len()
    }
}

/// Cargo's work on one unit.
pub(crate) struct Job<'a> {
    pub(crate) unit: &'a Unit,
    pub(crate) work: Work,
    /// Whether the unit is in a nested target folder.
    pub(crate) is_nested: bool,
}

impl Job<'_> {
    pub(crate) fn is_script(&self) -> bool {
        self.work.tool == Tool::BuildScript
    }

    /// Whether the job was running at this time of the file system's clock.
    pub(crate) fn covers(&self, time: SystemTime) -> bool {
        self.work.started <= time && self.lasted_until(time)
    }

    /// Whether the job had yet to end at this time of the file system's clock.
    pub(crate) fn lasted_until(&self, time: SystemTime) -> bool {
        // A script may use a file in its last tick. A compiler is long done with its inputs by
        // then, whereas a test may have started, unless ticks are whole seconds.
        (self.work.finished)
            .is_none_or(|end| time < end || time == end && (self.is_script() || is_coarse(time)))
    }
}

fn is_coarse(time: SystemTime) -> bool {
    time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0)
}
