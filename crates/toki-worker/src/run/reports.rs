//! Finds the JUnit reports that a custom command wrote, and never one that was there before it.

use std::collections::BTreeSet;

use toki_evidence::Collector;
use toki_model::Result;
use toki_workspace::{FileVersion, Workspace};

/// The globs of `--junit`, each with the files that it matched before the command started.
pub(super) struct Reports(Vec<(String, BTreeSet<FileVersion>)>);

impl Reports {
    pub(super) fn before_run(globs: &BTreeSet<String>, workspace: &Workspace) -> Result<Self> {
        let with_matches = |glob: &String| Ok((glob.clone(), workspace.file_versions(glob)?));
        globs.iter().map(with_matches).collect::<Result<_>>().map(Self)
    }

    /// Gives the collector each report that is new or was rewritten. Every glob must match one.
    pub(super) fn collect(self, workspace: &Workspace, collector: &mut Collector) {
        let mut written = BTreeSet::new();
        for (glob, earlier) in &self.0 {
            match workspace.file_versions(glob).map(|now| &now - earlier) {
                Ok(new) if new.is_empty() => {
                    collector.add_report(glob, Err("the run wrote no such file"));
                }
                Ok(new) => written.extend(new),
                Err(problem) => collector.add_report(glob, Err(&problem.message)),
            }
        }
        for report in written {
            let mut earlier = self.0.iter().flat_map(|(_, earlier)| earlier);
            let file = match earlier.any(|it| report.may_be_copy_of(it)) {
                true => Err("it has the size and date of a report from before the run"),
                false => Ok(&*report.path),
            };
            collector.add_report(report.name.as_str(), file);
        }
    }
}
