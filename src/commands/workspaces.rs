//! `toki workspaces`: lists the warm workspaces of every machine, or drops the idle ones.

use bytesize::ByteSize;
use toki_model::{Digest, Problem, Project, Result};
use toki_run::checkout_key;
use toki_wire::{DropOptions, DroppedWorkspaces, WorkerFailure, WorkspaceStatus};

use super::{CHECK_FAILED, Context};
use crate::{
    cli::WorkspacesCommand,
    console::{age, count, table},
    project::{self, LocalProject},
};

impl Context {
    /// Lists workspaces, and returns the exit status, which fails if a machine did not answer.
    pub(super) async fn workspaces(&self) -> Result<i32> {
        let list = self.connection.call(async |client| client.workspaces().await).await?;
        if list.workspaces.is_empty() && list.failures.is_empty() {
            self.console.done(&list.workspaces, "no connected worker has a workspace");
            return Ok(0);
        }
        let state =
            |workspace: &WorkspaceStatus| if workspace.entry.busy { "busy" } else { "idle" };
        self.console.report(&list.workspaces, || {
            workspace_table(list.workspaces.iter().map(|workspace| (workspace, state(workspace))))
        });
        self.warn_of("not listed", &list.failures);
        Ok(if list.failures.is_empty() { 0 } else { CHECK_FAILED })
    }

    /// Drops workspaces, and returns the exit status, which fails if a machine may still have some.
    pub(super) async fn drop_workspaces(&self, command: WorkspacesCommand) -> Result<i32> {
        let WorkspacesCommand::Drop { mut project, all, seeds } = command;
        if project.is_none() && !all {
            project = Some(current_project()?);
        }
        let options = DropOptions { project, all, seeds };
        let result =
            self.connection.call(async |client| client.drop_workspaces(&options).await).await?;
        let DroppedWorkspaces { dropped, busy, failures, .. } = &result;
        if dropped.is_empty() && busy.is_empty() {
            self.console.done(&result, summary(&options, &result));
        } else {
            let rows = dropped.iter().map(|it| (it, "dropped"));
            let rows = rows.chain(busy.iter().map(|it| (it, "busy")));
            self.console.report(&result, || workspace_table(rows));
            self.console.note(summary(&options, &result));
        }
        self.warn_of("not dropped", failures);
        Ok(if failures.is_empty() { 0 } else { CHECK_FAILED })
    }

    fn warn_of(&self, consequence: &str, failures: &[WorkerFailure]) {
        for WorkerFailure { worker, error: Problem { message, hint, .. } } in failures {
            self.console.warn(format_args!(
                "the workspaces of {worker} are {consequence}: {message}; {hint}"
            ));
        }
    }
}

fn current_project() -> Result<Project> {
    let checkout = project::discover().map_err(|problem| Problem {
        hint: "run this in a checkout of the project, or pass --project NAME or --all".to_owned(),
        ..problem
    })?;
    LocalProject::open(checkout.root())?.project()
}

/// Says in one line what was dropped, and what was not.
fn summary(options: &DropOptions, result: &DroppedWorkspaces) -> String {
    let size = ByteSize(result.dropped.iter().map(|it| it.entry.size_bytes).sum());
    let mut text = match result.dropped.len() {
        0 => "dropped no workspace".to_owned(),
        dropped => format!("dropped {} ({size})", count(dropped, "workspace")),
    };
    if options.seeds {
        text += &format!(" and {}", count(result.seeds as usize, "seed"));
    }
    if let Some(project) = &options.project {
        text += &format!(" of {project}");
    }
    if !result.busy.is_empty() {
        text += &format!("; kept {}", count(result.busy.len(), "busy workspace"));
    }
    text
}

/// Formats workspaces, each with the word for its state.
fn workspace_table<'a>(rows: impl Iterator<Item = (&'a WorkspaceStatus, &'a str)>) -> String {
    let here = project::discover().ok().map(|checkout| checkout_key(checkout.root()));
    let header = ["WORKER", "PROJECT", "STATE", "SIZE", "LAST USED", "LAST CHECKOUT"];
    let rows = rows.map(|(workspace, state)| {
        let WorkspaceStatus { worker, entry, .. } = workspace;
        [
            worker.to_string(),
            entry.project.to_string(),
            state.to_owned(),
            ByteSize(entry.size_bytes).to_string(),
            if entry.busy { "now".to_owned() } else { format!("{} ago", age(entry.last_used)) },
            last_checkout(workspace, here),
        ]
    });
    table([header.map(String::from)].into_iter().chain(rows))
}

/// Names a checkout by its user and branch. Its path is never sent, so only the current one, `here`,
/// can be recognised.
fn last_checkout(workspace: &WorkspaceStatus, here: Option<Digest>) -> String {
    let Some(checkout) = workspace.entry.checkout else { return "-".to_owned() };
    let name = match &workspace.latest_request {
        Some(request) => match &request.branch {
            Some(branch) => format!("{} on {branch}", request.subject),
            None => format!("{}, last {}", request.subject, request.id),
        },
        None => checkout.short(),
    };
    if here == Some(checkout) { format!("{name} (this checkout)") } else { name }
}
