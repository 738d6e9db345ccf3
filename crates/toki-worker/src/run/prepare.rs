//! Prepares an attempt: checks, source, workspace and toolchain. None of it runs the user's code.

use std::time::Instant;

use toki_blob::create_private_folder;
use toki_cargo::environment_as_text;
use toki_evidence::Collector;
use toki_model::{
    Action, Code, Digest, Input, Inputs, Member, Outcome, Problem, RelativePath, Request,
    Requirements, Result, WithOptions, millis,
};
use toki_source::Tree;
use toki_toolchain::MeasuredToolchain;
use toki_wire::read_strictly;
use toki_workspace::{Plan, Workspace};

use super::{context::AttemptContext, fetch, policy, reports::Reports, suites};
use crate::spool::Spool;

/// The variable that holds a digest of a custom command.
const CUSTOM_VARIABLE: &str = "TOKI_CUSTOM_COMMAND";

/// An attempt whose command is ready to spawn.
pub(super) struct Prepared {
    pub(super) request: Request,
    /// The ignored paths that a warm workspace keeps.
    pub(super) keep: Vec<RelativePath>,
    /// The request's job in a sharded run, and the number of shards.
    pub(super) member: Option<(Member, u32)>,
    pub(super) tree: Box<dyn Tree>,
    pub(super) workspace: Workspace,
    pub(super) tools: MeasuredToolchain,
    pub(super) action_key: Digest,
    /// The variables that the worker adds to the declared ones.
    pub(super) observed: Vec<Input>,
    pub(super) collector: Collector,
    pub(super) reports: Reports,
    pub(super) spool: Spool,
    /// The warnings to write at the start of the log.
    pub(super) warnings: Vec<String>,
    /// How long the preparation took.
    pub(super) took_ms: u64,
}

/// Checks the request, places its source in a workspace, and measures its toolchain.
pub(super) fn prepare(context: &AttemptContext) -> Result<Prepared> {
    let AttemptContext { shared, assignment, attempt_folder, control, .. } = context;
    let started = Instant::now();
    let WithOptions::<Request> { base: request, options } =
        read_strictly(assignment.request.get().as_bytes())?;
    policy::check_request(shared, &request, &options)?;
    create_private_folder(&attempt_folder.scratch())?;
    let spool = Spool::create(
        &attempt_folder.log(),
        shared.settings.max_log,
        attempt_folder.log_length.clone(),
    )?;

    let tree = fetch::tree(context, &request.source)?;
    let terminal = assignment.terminal.as_ref();
    let (command_variables, test_variables) = options.split_variables(&request.env);
    // A custom command may build with any variables, so it must share no workspace with another.
    let key = options.allowed_by.map(|_| request.command.custom_build_key().to_string());
    let custom = key.map(|key| (CUSTOM_VARIABLE.into(), key.into()));
    let variables =
        shared.variables.for_command(&command_variables, terminal).with(custom.as_slice());
    let fixed_path = match options.fixed_path {
        Some(false) => Err("the request has --no-fixed-path or `fixed-path = false`"),
        _ => shared.fixed_path.as_ref().copied().map_err(String::as_str),
    };
    let keep = Vec::from_iter(options.keep.iter().cloned());
    let seed_source = context.seed_source();
    let workspace = shared.workspaces.prepare(&Plan {
        project: &request.project,
        tree: &*tree,
        mode: request.workspace,
        command: &request.command,
        directory: &request.directory,
        environment: &variables.to_vec(),
        declared: &command_variables,
        keep: &keep,
        checkout: assignment.checkout,
        fixed_path,
        seeds: seed_source.as_ref().map(|source| source as _),
        on_wait: &|| control.stop_outcome().is_none(),
    })?;
    let mut warnings = Vec::from_iter(policy::check_links(&workspace.links_outside()?)?);
    warnings.extend(workspace.left_out()?.iter().map(|folder| {
        format!("{folder:?} is Cargo's build output, so the worker left it out; remove it from Git")
    }));
    policy::check_in_place(&request, &options, &workspace)?;

    let requirement = toki_toolchain::required_toolchain(workspace.invocation(), workspace.root())?;
    let tools = shared.tools.measure(&requirement, &variables.to_vec())?;
    check_digest(tools.toolchain().digest, assignment.toolchain)?;
    let variables =
        variables.with(workspace.variables()).with(tools.selecting_variables()).to_vec();
    let mut observed = environment_as_text(&variables);
    observed.0.retain(|name, value| request.env.get(name) != Some(value));
    let mut key_environment = environment_as_text(&shared.settings.env);
    key_environment.0.extend(request.env.0.clone());
    let action = Action {
        source: &tree.placed(),
        history: tree.metadata_key(),
        upstream: &[],
        command: &request.command,
        directory: &request.directory,
        environment: &key_environment,
        platform: shared.profile.borrow().platform,
        toolchain: tools.toolchain(),
    };
    let config = workspace.invocation().cargo().and_then(|cargo| cargo.config().ok());
    let settings = config.map(|it| it.machine_settings(&workspace.source_folder()));
    let action_key = Action::key_with_cargo_config(
        action.key_with(&test_variables, &options),
        &settings.unwrap_or_default(),
    );
    let observed = Inputs::of(&observed);

    let suites = suites::plan(context, &request, &options, tools.toolchain(), &mut warnings)?;
    let collector = Collector::start(toki_evidence::Run {
        invocation: workspace.invocation(),
        root: workspace.root(),
        source_folder: &workspace.source_folder(),
        mount: workspace.mount(),
        environment: &variables,
        declared: &request.env,
        test_variables: &test_variables,
        selection: request.selection.as_ref(),
        suites: &suites,
        scratch: &attempt_folder.scratch(),
        cache: &shared.folder.probes(),
        helper: &shared.executable,
        stdout_is_terminal: terminal.is_some_and(|terminal| terminal.stdout),
        stderr_is_terminal: terminal.is_some_and(|terminal| terminal.stderr),
    })?;
    Ok(Prepared {
        reports: Reports::before_run(&options.junit, &workspace)?,
        request,
        keep,
        member: options.member.zip(options.shards),
        tree,
        workspace,
        tools,
        action_key,
        observed,
        collector,
        spool,
        warnings,
        took_ms: millis(started.elapsed()),
    })
}

/// Returns the outcome of an attempt that could not be prepared. If the coordinator chose this
/// worker by an outdated profile, that is [`Outcome::Stopped`], which requeues the request.
pub(super) fn failed_outcome(
    AttemptContext { shared, assignment, .. }: &AttemptContext,
    problem: Problem,
) -> Outcome {
    if !matches!(problem.code, Code::ToolchainUnavailable | Code::CasCorrupt) {
        return problem.into();
    }
    shared.refresh_profile();
    let is_mismatch = |requirements: Requirements| {
        !Requirements { toolchain_digest: assignment.toolchain, ..requirements }
            .is_met_by(&shared.profile.borrow())
    };
    let request = read_strictly::<WithOptions<Request>>(assignment.request.get().as_bytes());
    if request
        .and_then(|request| request.base.admit_with(&request.options))
        .is_ok_and(|it| is_mismatch(it.base))
    {
        Outcome::Stopped
    } else {
        problem.into()
    }
}

/// Checks the measured toolchain's digest against the one that the assignment requires, if any.
fn check_digest(found: Digest, required: Option<Digest>) -> Result<()> {
    if let Some(required) = required
        && required != found
    {
        let message = format!(
            "the worker has the toolchain digest {}, not {}",
            found.short(),
            required.short()
        );
        return Err(Problem::new(
            Code::ToolchainUnavailable,
            message,
            "compare `toki toolchain show` on the workers",
        ));
    }
    Ok(())
}
