//! Lists the projects that have test history, with their platforms and branches.
//!
//! In SQL, a run that queries can see has the state `'kept'`.

use std::{cmp::Reverse, collections::HashMap, str::FromStr};

use toki_model::{Project, Result, Timestamp};
use toki_wire::ProjectOverview;

use crate::Ledger;

/// The most platforms, and the most branches, that are listed for a project.
const MAX_LISTED: usize = 100;

impl Ledger {
    /// Returns the projects that have test history, most recently run first.
    pub fn projects(&self) -> Result<Vec<ProjectOverview>> {
        let groups: Vec<(Project, String, String, u64, Timestamp)> = self.read_history(|tx| {
            tx.all(
                "SELECT project, platform, branch, count(*), max(at) FROM history_runs
                 WHERE state = 'kept' GROUP BY project, platform, branch ORDER BY max(at) DESC",
                &[],
            )
        })?;
        let mut projects = HashMap::new();
        for (project, platform, branch, runs, last_run_at) in groups {
            let known = projects.entry(project.clone()).or_insert_with(|| {
                let (runs, platforms, branches) = Default::default();
                ProjectOverview { project, runs, last_run_at, platforms, branches }
            });
            known.runs += runs;
            add_name(&mut known.platforms, &platform);
            add_name(&mut known.branches, &branch);
        }
        let mut projects: Vec<_> = projects.into_values().collect();
        projects.sort_by_cached_key(|it| (Reverse(it.last_run_at), it.project.clone()));
        Ok(projects)
    }
}

/// Adds `text` to the list unless it is there, the list is full, or it is no valid name. A platform
/// or branch that a run did not state is stored as empty text, and so is skipped.
fn add_name<T: FromStr + PartialEq>(named: &mut Vec<T>, text: &str) {
    if named.len() < MAX_LISTED {
        named.extend(text.parse().ok().filter(|name| !named.contains(name)));
    }
}
