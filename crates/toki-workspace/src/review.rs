//! Works out what the last run built in a workspace, and what else it left in the output folders.
//! It changes no file, so it serves for the origin of a clone too.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use toki_model::Result;

use crate::{
    files::Slot,
    hooks::{self, Trace},
    output::{Activity, BuildOutput, Leftovers, Preserved},
    record::WorkspaceRecord,
    source::Scan,
    staleness::LastRun,
};

/// The output folders and the traces, as the last run left them.
pub(crate) struct Review {
    base: PathBuf,
    pub(crate) output: BuildOutput,
    traces: Vec<(Trace, SystemTime)>,
}

/// What does not belong in the output folders. Paths are relative to the base.
pub(crate) struct Unwanted {
    /// What Cargo did not make. Parts of these may be preserved.
    pub(crate) strays: Vec<PathBuf>,
    /// What Cargo makes again if it is wanted.
    pub(crate) disposable: Vec<PathBuf>,
}

impl Review {
    /// Reads a workspace, and adds its profiles and the last run's side outputs to `preserved`.
    pub(crate) fn read(
        slot: &Slot,
        record: &WorkspaceRecord,
        preserved: &mut Preserved,
    ) -> Result<Self> {
        let (base, traces) = (slot.base(), hooks::read_traces(slot)?);
        let written = traces.iter().flat_map(|(trace, _)| trace.written());
        preserved.side_outputs.extend(written.map(Path::to_owned));
        let output = BuildOutput::read(&base, &record.source, preserved)?;
        preserved.profiles = relative(&base, &output.profiles, &[]);
        Ok(Self { base, output, traces })
    }

    /// Finds the work that the record does not account for.
    pub(crate) fn activity(&self, record: &WorkspaceRecord) -> Activity<'_> {
        Activity::after(record.built_until, record.checked_at, &self.output)
    }

    pub(crate) fn unwanted(&self, activity: &Activity) -> Result<Unwanted> {
        let leftovers = Leftovers::of(&self.output, activity)?;
        Ok(Unwanted {
            strays: relative(&self.base, &self.output.strays, &leftovers.strays),
            disposable: relative(&self.base, &self.output.disposable, &leftovers.disposable),
        })
    }

    /// Whether the last run built anything.
    pub(crate) fn has_builds(&self, activity: &Activity) -> bool {
        !activity.jobs.is_empty() || !self.traces.is_empty()
    }

    /// Adds the last run's builds to the record, with what they used. `preserved` is as
    /// [`Review::read`] left it.
    pub(crate) fn add_builds(
        &self,
        record: &mut WorkspaceRecord,
        scan: &Scan,
        activity: &Activity,
        unwanted: &Unwanted,
        preserved: &Preserved,
    ) {
        let WorkspaceRecord { source, packages, inputs, .. } = record;
        let (Self { base, output, traces }, output_strays) = (self, &unwanted.strays);
        LastRun {
            base,
            source,
            packages,
            scan,
            output,
            output_strays,
            preserved,
            activity,
            traces,
        }
        .update(inputs);
        record.built_until = activity.end;
        record.build_time += activity.duration();
    }
}

fn relative(base: &Path, some: &[PathBuf], more: &[PathBuf]) -> Vec<PathBuf> {
    some.iter().chain(more).filter_map(|path| Some(path.strip_prefix(base).ok()?.into())).collect()
}
