//! Everything before the command may start. None of it runs the user's code.

use std::{fs, path::Path, time::Instant};

use toki_blob::create_private_folder;
use toki_evidence::Collector;
use toki_model::{
    Code, Command, Operation, Problem, Request, Result, check_rustc_arguments, millis,
};
use toki_source::Tree;
use toki_wire::read_strictly;
use toki_workspace::{Plan, Workspace};

use super::{Context, fetch};
use crate::{site::Site, spool::Spool};

pub(super) struct Prepared {
    pub(super) request: Request,
    pub(super) tree: Box<dyn Tree>,
    pub(super) workspace: Workspace,
    pub(super) collector: Collector,
    pub(super) spool: Spool,
    pub(super) took_ms: u64,
}

pub(super) fn prepare(context: &Context) -> Result<Prepared> {
    let Context { site, assignment, papers, .. } = context;
    let started = Instant::now();
    let request: Request = read_strictly(assignment.request.get().as_bytes())?;
    check_policy(site, &request)?;
    create_private_folder(&papers.scratch())?;
    let spool = Spool::create(&papers.log(), site.settings.max_log, papers.log_length.clone())?;

    let tree = fetch::tree(context, &request.source)?;
    let terminal = assignment.terminal.as_ref();
    let variables = site.variables.for_command(&request.env, terminal);
    let workspace = site.workspaces.prepare(&Plan {
        project: &request.project,
        tree: &*tree,
        mode: request.workspace,
        command: &request.command,
        directory: &request.directory,
        environment: &variables.to_vec(),
    })?;
    check_argument_files(&request.command, workspace.directory())?;

    let collector = Collector::start(toki_evidence::Run {
        command: &request.command,
        root: workspace.root(),
        directory: workspace.directory(),
        environment: &variables.with(workspace.variables()).to_vec(),
        declared: &request.env,
        selection: request.selection.as_ref(),
        scratch: &papers.scratch(),
        cache: &site.probes,
        helper: &site.executable,
        stdout_is_terminal: terminal.is_some_and(|terminal| terminal.stdout),
        stderr_is_terminal: terminal.is_some_and(|terminal| terminal.stderr),
    })?;
    Ok(Prepared { request, tree, workspace, collector, spool, took_ms: millis(started.elapsed()) })
}

/// The worker does not rely on the coordinator for what may run here.
fn check_policy(site: &Site, request: &Request) -> Result<()> {
    let needs = request.admit()?;
    if let Some(capability) =
        needs.capabilities.iter().find(|needed| !site.profile.capabilities.contains(needed))
    {
        let hint = format!("start it with `toki worker --allow {capability}`");
        return Err(Problem::new(
            Code::CommandNotAllowed,
            format!("the worker does not offer {capability}"),
            hint,
        ));
    }
    if let Some(limit) = needs.limits.iter().find(|needed| !site.profile.limits.contains(needed)) {
        let message = format!("the worker cannot enforce --{limit}");
        return Err(Problem::new(Code::LimitUnsupported, message, format!("leave out --{limit}")));
    }
    Ok(())
}

/// rustc reads more arguments from each `@file`, one to a line, and those were not there to check
/// at admission.
fn check_argument_files(command: &Command, directory: &Path) -> Result<()> {
    if command.operation()? != Operation::Rustc {
        return Ok(());
    }
    let refuse = |why: String| {
        Problem::new(
            Code::CommandNotAllowed,
            why,
            "give rustc a plain file of arguments from the source",
        )
    };
    for name in command.args.iter().filter_map(|argument| argument.strip_prefix('@')) {
        if name.starts_with("shell:") {
            return Err(refuse(format!(
                "the arguments in @{} cannot be checked",
                name.escape_debug()
            )));
        }
        let path = directory.join(name);
        let text = (path.is_file().then(|| fs::read_to_string(&path).ok()).flatten()).ok_or_else(
            || refuse(format!("@{} is not a text file on the worker", name.escape_debug())),
        )?;
        check_rustc_arguments(&text.lines().collect::<Vec<_>>())?;
    }
    Ok(())
}
