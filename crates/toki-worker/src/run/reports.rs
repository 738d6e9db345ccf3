//! Finds the JUnit reports that a custom command wrote, and never one that was there before it.

use std::{collections::BTreeSet, path::PathBuf, time::SystemTime};

use toki_evidence::Collector;
use toki_model::{ArtifactFilter, IoContext, RelativePath, Result};
use toki_workspace::Workspace;

/// A file's name, its path on the worker, and when it was last written.
type Report = (RelativePath, PathBuf, SystemTime);

/// The globs of `--junit`, each with the files that it matched before the command started.
pub(super) struct Reports(Vec<(String, BTreeSet<Report>)>);

impl Reports {
    pub(super) fn before_run(globs: &BTreeSet<String>, workspace: &Workspace) -> Result<Self> {
        let with_matches = |glob: &String| Ok((glob.clone(), matches(glob, workspace)?));
        globs.iter().map(with_matches).collect::<Result<_>>().map(Self)
    }

    /// Gives the collector each report that is new or was rewritten. Every glob must match one.
    pub(super) fn collect(self, workspace: &Workspace, collector: &mut Collector) {
        let mut written = BTreeSet::new();
        for (glob, earlier) in self.0 {
            match matches(&glob, workspace).map(|now| &now - &earlier) {
                Ok(new) if new.is_empty() => {
                    collector.add_report(&glob, Err("the run wrote no such file"));
                }
                Ok(new) => written.extend(new),
                Err(problem) => collector.add_report(&glob, Err(&problem.message)),
            }
        }
        for (name, path, _) in written {
            collector.add_report(name.as_str(), Ok(&path));
        }
    }
}

fn matches(glob: &str, workspace: &Workspace) -> Result<BTreeSet<Report>> {
    let found =
        workspace.artifacts(&ArtifactFilter { globs: vec![glob.to_owned()], pull: false })?;
    let with_time = |(name, (path, _)): (_, (PathBuf, _))| {
        let time = path.metadata().and_then(|it| it.modified()).at("inspect", &path)?;
        Ok((name, path, time))
    };
    found.files.into_iter().map(with_time).collect()
}
