//! Everything before the command may start. None of it runs the user's code.

use std::time::Instant;
use toki_toolchain::Measured;

use toki_blob::create_private_folder;
use toki_evidence::Collector;
use toki_model::{
    Action, Code, Digest, Input, Inputs, Outcome, Problem, Request, Requirements, Result, millis,
};
use toki_source::Tree;
use toki_wire::read_strictly;
use toki_workspace::{Plan, Workspace};

use super::{Context, fetch, policy};
use crate::{environment::as_text, spool::Spool};

pub(super) struct Prepared {
    pub(super) request: Request,
    pub(super) tree: Box<dyn Tree>,
    pub(super) workspace: Workspace,
    pub(super) tools: Measured,
    pub(super) action_key: Digest,
    /// The variables that the worker adds to the declared ones.
    pub(super) observed: Vec<Input>,
    pub(super) collector: Collector,
    pub(super) spool: Spool,
    /// For the start of the log.
    pub(super) warning: Option<String>,
    pub(super) took_ms: u64,
}

pub(super) fn prepare(context: &Context) -> Result<Prepared> {
    let Context { site, assignment, papers, .. } = context;
    let started = Instant::now();
    let request: Request = read_strictly(assignment.request.get().as_bytes())?;
    policy::check_request(site, &request)?;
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
    let warning = policy::check_links(&workspace.links_outside()?)?;
    policy::check_in_place(&request, workspace.directory(), &as_text(&variables.to_vec()))?;

    let ask =
        toki_toolchain::ask(&request.toolchain_command(), workspace.directory(), workspace.root())?;
    let tools = site.tools.measure(&ask, &variables.to_vec())?;
    check_digest(tools.toolchain().digest, assignment.toolchain)?;
    let variables = variables.with(workspace.variables()).with(tools.variables()).to_vec();
    let mut observed = as_text(&variables);
    observed.0.retain(|name, value| request.env.get(name) != Some(value));
    let mut keyed = as_text(&site.settings.env);
    keyed.0.extend(request.env.0.clone());
    let action = Action {
        source: &tree.placed(),
        history: tree.metadata_key(),
        upstream: &[],
        command: &request.command,
        directory: &request.directory,
        environment: &keyed,
        platform: site.profile.borrow().platform,
        toolchain: tools.toolchain(),
    };
    let (action_key, observed) = (action.key(), Inputs::of(&observed));

    let collector = Collector::start(toki_evidence::Run {
        command: &request.command,
        root: workspace.root(),
        directory: workspace.directory(),
        environment: &variables,
        declared: &request.env,
        selection: request.selection.as_ref(),
        scratch: &papers.scratch(),
        cache: &site.probes,
        helper: &site.executable,
        stdout_is_terminal: terminal.is_some_and(|terminal| terminal.stdout),
        stderr_is_terminal: terminal.is_some_and(|terminal| terminal.stderr),
    })?;
    Ok(Prepared {
        request,
        tree,
        workspace,
        tools,
        action_key,
        observed,
        collector,
        spool,
        warning,
        took_ms: millis(started.elapsed()),
    })
}

/// How an attempt ends that could not be prepared. If the coordinator chose this worker by a
/// profile that has turned out wrong, the request goes back to be placed by the right one.
pub(super) fn turn_away(Context { site, assignment, .. }: &Context, problem: Problem) -> Outcome {
    if !matches!(problem.code, Code::ToolchainUnavailable | Code::CasCorrupt) {
        return problem.into();
    }
    site.look_again();
    let misfits = |needs: Requirements| {
        !Requirements { toolchain_digest: assignment.toolchain, ..needs }
            .suit(&site.profile.borrow())
    };
    let request = read_strictly::<Request>(assignment.request.get().as_bytes());
    if request.and_then(|request| request.admit()).is_ok_and(misfits) {
        Outcome::Stopped
    } else {
        problem.into()
    }
}

fn check_digest(found: Digest, required: Option<Digest>) -> Result<()> {
    required.filter(|&required| required != found).map_or(Ok(()), |required| {
        let message = format!(
            "the worker has the toolchain digest {}, not {}",
            found.short(),
            required.short()
        );
        Err(Problem::new(
            Code::ToolchainUnavailable,
            message,
            "compare `toki toolchain show` on the workers",
        ))
    })
}
