//! Records which machines have a warm workspace for each project, and what the project's builds
//! cost. This affects only which worker is chosen.
//!
//! A *machine* is the workers of one subject, which share their workspaces, so the subject identifies
//! the machine. In SQL, `kept` is a machine's list of [`WarmWorkspace`]s for one project.

use std::collections::BTreeMap;

use toki_model::{
    Execution, FullProfile, Project, ProjectCosts, Request, Result, Subject, Timestamp,
    WarmWorkspace, WorkerName, WorkspaceMode,
};

use crate::{
    Ledger,
    sql::{Json, Transaction},
};

impl Ledger {
    /// Returns the machine's warm workspaces, as last recorded.
    pub fn workspaces(&self, subject: &Subject) -> Result<Vec<WarmWorkspace>> {
        self.read(|tx| load(tx, subject))
    }

    /// Replaces the machine's recorded workspaces. Each dispatch already records the workspace that
    /// its attempt will warm, so this is needed only when the worker reports a different list, for
    /// example after an eviction.
    pub fn set_workspaces(&self, subject: &Subject, warm: &[WarmWorkspace]) -> Result<()> {
        let mut projects: Vec<_> = warm.iter().map(|warm| &warm.project).collect();
        projects.sort();
        projects.dedup();
        self.write(|tx| {
            tx.run("DELETE FROM workspaces WHERE subject = $1", &[subject])?;
            projects.iter().try_for_each(|project| store_for_project(tx, subject, project, warm))
        })
    }
}

/// Returns the recorded workspaces of the machine `subject`.
pub(crate) fn load(tx: &mut Transaction<'_>, subject: &Subject) -> Result<Vec<WarmWorkspace>> {
    let sql = "SELECT kept FROM workspaces WHERE subject = $1 ORDER BY project";
    Ok(tx
        .all::<Json<Vec<WarmWorkspace>>>(sql, &[subject])?
        .into_iter()
        .flat_map(|stored| stored.0)
        .collect())
}

/// Returns the recorded workspaces of every machine.
pub(crate) fn by_machine(
    tx: &mut Transaction<'_>,
) -> Result<BTreeMap<Subject, Vec<WarmWorkspace>>> {
    let mut machines = BTreeMap::<_, Vec<_>>::new();
    let sql = "SELECT subject, kept FROM workspaces ORDER BY project";
    for (subject, Json(stored)) in tx.all::<(Subject, Json<Vec<WarmWorkspace>>)>(sql, &[])? {
        machines.entry(subject).or_default().extend(stored);
    }
    Ok(machines)
}

/// Stores those of the machine's workspaces that belong to `project`.
pub(crate) fn store_for_project(
    tx: &mut Transaction<'_>,
    subject: &Subject,
    project: &Project,
    warm: &[WarmWorkspace],
) -> Result<()> {
    let own = warm.iter().filter(|warm| warm.project == *project);
    let stored: Vec<_> = own.map(|warm| WarmWorkspace { busy: false, ..warm.clone() }).collect();
    tx.run(
        "INSERT INTO workspaces (project, subject, kept) VALUES ($1, $2, $3)
         ON CONFLICT (project, subject) DO UPDATE SET kept = $3",
        &[project, subject, &Json(stored)],
    )
}

/// Forgets a machine's workspaces once it has no session left.
pub(crate) fn forget_if_gone(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    let sql = "DELETE FROM workspaces
               WHERE subject = $1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE subject = $1)";
    tx.run(sql, &[subject])
}

/// A worker with a warm workspace, and when its current run is expected to end, if it has one.
pub(crate) type WarmWorker = (WorkerName, Json<FullProfile>, Option<Timestamp>);

/// Returns up to 64 connected, undrained workers that have the project warm, on any coordinator.
pub(crate) fn warm_workers(tx: &mut Transaction<'_>, project: &Project) -> Result<Vec<WarmWorker>> {
    tx.all(
        "SELECT worker, profile, due_at FROM workspaces
         CROSS JOIN sessions LEFT JOIN requests ON lease_worker = worker
         WHERE project = $1 AND sessions.subject = workspaces.subject AND presence = 'attached'
           AND NOT EXISTS (SELECT 1 FROM drains WHERE drains.subject = workspaces.subject)
         LIMIT 64",
        &[project],
    )
}

/// Returns the estimated costs of the project's commands.
pub(crate) fn costs(tx: &mut Transaction<'_>, project: &Project) -> Result<ProjectCosts> {
    let stored = tx.first("SELECT costs FROM project_costs WHERE project = $1", &[project])?;
    Ok(stored.map(|Json(costs)| costs).unwrap_or_default())
}

/// Updates the project's cost estimates from a finished run. It takes no lock, so of two runs that
/// end together, one update may be lost.
pub(crate) fn update_costs(
    tx: &mut Transaction<'_>,
    request: &Request,
    run: &Execution,
) -> Result<()> {
    // A fresh workspace takes no seed, so it does not show what a cold machine would cost.
    if request.workspace == WorkspaceMode::Fresh {
        return Ok(());
    }
    let known = costs(tx, &request.project)?;
    let mut updated = known.clone();
    updated.update_from_run(&request.command, run);
    if updated == known {
        return Ok(());
    }
    let sql = "INSERT INTO project_costs (project, costs) VALUES ($1, $2)
               ON CONFLICT (project) DO UPDATE SET costs = $2";
    tx.run(sql, &[&request.project, &Json(updated)])
}
