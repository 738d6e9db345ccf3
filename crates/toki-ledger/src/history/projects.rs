//! Answers which projects history knows, and on which platforms and branches they ran.

use std::{cmp::Reverse, collections::HashMap, str::FromStr};

use toki_model::{Project, Result, Timestamp};
use toki_wire::ProjectOverview;

use crate::Ledger;

/// How many of a project's platforms, and of its branches, are named.
const NAMED: usize = 100;

impl Ledger {
    /// The one that ran last comes first.
    pub fn projects(&self) -> Result<Vec<ProjectOverview>> {
        let lanes: Vec<(Project, String, String, u64, Timestamp)> = self.consult(|tx| {
            tx.all(
                "SELECT project, platform, branch, count(*), max(at) FROM history_runs
                 WHERE state = 'kept' GROUP BY project, platform, branch ORDER BY max(at) DESC",
                &[],
            )
        })?;
        let mut projects = HashMap::new();
        for (project, platform, branch, runs, last_run_at) in lanes {
            let known = projects.entry(project.clone()).or_insert_with(|| {
                let (runs, platforms, branches) = Default::default();
                ProjectOverview { project, runs, last_run_at, platforms, branches }
            });
            known.runs += runs;
            mention(&mut known.platforms, &platform);
            mention(&mut known.branches, &branch);
        }
        let mut projects: Vec<_> = projects.into_values().collect();
        projects.sort_by_cached_key(|it| (Reverse(it.last_run_at), it.project.clone()));
        Ok(projects)
    }
}

/// What a run did not state is stored as empty text, which is no name.
fn mention<T: FromStr + PartialEq>(named: &mut Vec<T>, text: &str) {
    if named.len() < NAMED {
        named.extend(text.parse().ok().filter(|name| !named.contains(name)));
    }
}
