//! Which machines have a project warm, and what its runs cost. All of it only steers placement.

use std::{collections::BTreeMap, time::Duration};

use toki_model::{
    Costs, Ending, Execution, Project, Result, Subject, Timestamp, WarmWorkspace, WorkerName,
    WorkerProfile,
};

use crate::{
    Ledger,
    sql::{Json, Transaction},
};

impl Ledger {
    /// The machine's workspaces, as far as the ledger has been told.
    pub fn workspaces(&self, subject: &Subject) -> Result<Vec<WarmWorkspace>> {
        self.read(|tx| of(tx, subject))
    }

    /// Replaces them. Each dispatch notes the workspace that it will leave, so this is needed only
    /// when the worker reports something else, as after an eviction.
    pub fn note_workspaces(&self, subject: &Subject, warm: &[WarmWorkspace]) -> Result<()> {
        let mut projects: Vec<_> = warm.iter().map(|warm| &warm.project).collect();
        projects.sort();
        projects.dedup();
        self.write(|tx| {
            tx.run("DELETE FROM workspaces WHERE subject = $1", &[subject])?;
            projects.iter().try_for_each(|project| note(tx, subject, project, warm))
        })
    }
}

pub(crate) fn of(tx: &mut Transaction<'_>, subject: &Subject) -> Result<Vec<WarmWorkspace>> {
    let sql = "SELECT kept FROM workspaces WHERE subject = $1 ORDER BY project";
    Ok(tx
        .all::<Json<Vec<WarmWorkspace>>>(sql, &[subject])?
        .into_iter()
        .flat_map(|kept| kept.0)
        .collect())
}

pub(crate) fn by_machine(
    tx: &mut Transaction<'_>,
) -> Result<BTreeMap<Subject, Vec<WarmWorkspace>>> {
    let mut machines = BTreeMap::<_, Vec<_>>::new();
    let sql = "SELECT subject, kept FROM workspaces ORDER BY project";
    for (subject, Json(kept)) in tx.all::<(Subject, Json<Vec<WarmWorkspace>>)>(sql, &[])? {
        machines.entry(subject).or_default().extend(kept);
    }
    Ok(machines)
}

/// Stores those of the machine's workspaces that are the project's.
pub(crate) fn note(
    tx: &mut Transaction<'_>,
    subject: &Subject,
    project: &Project,
    warm: &[WarmWorkspace],
) -> Result<()> {
    let own = warm.iter().filter(|warm| warm.project == *project);
    let kept: Vec<_> = own.map(|warm| WarmWorkspace { busy: false, ..warm.clone() }).collect();
    tx.run(
        "INSERT INTO workspaces (project, subject, kept) VALUES ($1, $2, $3)
         ON CONFLICT (project, subject) DO UPDATE SET kept = $3",
        &[project, subject, &Json(kept)],
    )
}

/// Forgets a machine's workspaces once it has no session left.
pub(crate) fn forget_if_gone(tx: &mut Transaction<'_>, subject: &Subject) -> Result<()> {
    let sql = "DELETE FROM workspaces
               WHERE subject = $1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE subject = $1)";
    tx.run(sql, &[subject])
}

/// A worker, and the time at which its run should end, if it has one.
pub(crate) type Holder = (WorkerName, Json<WorkerProfile>, Option<Timestamp>);

/// Some of the workers in service that have the project warm, on any coordinator.
pub(crate) fn holders(tx: &mut Transaction<'_>, project: &Project) -> Result<Vec<Holder>> {
    tx.all(
        "SELECT worker, profile, due_at FROM workspaces
         CROSS JOIN sessions LEFT JOIN requests ON lease_worker = worker
         WHERE project = $1 AND sessions.subject = workspaces.subject AND presence = 'attached'
           AND NOT EXISTS (SELECT 1 FROM drains WHERE drains.subject = workspaces.subject)
         LIMIT 64",
        &[project],
    )
}

pub(crate) fn costs(tx: &mut Transaction<'_>, project: &Project) -> Result<Costs> {
    let stored = tx.first("SELECT costs FROM project_costs WHERE project = $1", &[project])?;
    Ok(stored.map(|Json(costs)| costs).unwrap_or_default())
}

/// Of two runs that end together one may go unlearnt, which spares every other a lock.
pub(crate) fn learn(tx: &mut Transaction<'_>, project: &Project, run: &Execution) -> Result<()> {
    let (Ending::Exited, Some(compiled), Some(command_ms)) =
        (run.exit.ending, run.compiled, run.containment.usage.wall_ms.value)
    else {
        return Ok(());
    };
    let known = costs(tx, project)?;
    let mut learnt = known;
    learnt.learn(compiled, Duration::from_millis(run.prepare_ms.saturating_add(command_ms)));
    if learnt == known {
        return Ok(());
    }
    let sql = "INSERT INTO project_costs (project, costs) VALUES ($1, $2)
               ON CONFLICT (project) DO UPDATE SET costs = $2";
    tx.run(sql, &[project, &Json(learnt)])
}
