//! Turns a command, a source and options into requests that are ready to submit.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use globset::Glob;
use toki_model::{
    AllowedBy, CommitPrefix, Digest, IdempotencyKey, Operation, Platform, Problem, Request,
    RequestOptions, Result, Source, SourceId, WorkspaceMode, millis,
};
use toki_source::{Checkout, SentFile, Snapshot, join_thread};
use toki_wire::{Origin, Submission};

use crate::{
    artifacts::ArtifactFolder,
    command::{LocalCommand, allowed_by, check_command, may_run_tests},
    event::Warning,
    inputs::{PlanInputs, PlanOptions},
    source::{LocalSource, SourceSpec, checkout_key},
    variables,
};

/// One request that is ready to submit, with what is needed to send its source and fetch its files.
///
/// Its source is fixed: later edits to the checkout do not change it. Clones share the snapshot.
#[derive(Clone, Debug)]
pub struct RunPlan {
    /// What is posted to the coordinator. A caller may adjust it, to lower the priority, say.
    pub submission: Submission,
    /// The request's later options, which are posted with it.
    pub options: RequestOptions,
    /// Absent if the worker fetches the source itself.
    pub(crate) local: Option<Arc<LocalSnapshot>>,
    pub(crate) artifact_folder: ArtifactFolder,
    /// Whether the files that the run changed or left are brought back at once.
    pub(crate) applies: bool,
    /// For the background worker: the file that has its `PATH`, and the user's own `PATH`.
    pub(crate) search_paths: Option<(PathBuf, String)>,
    /// What building it warned of.
    pub(crate) warnings: Vec<Warning>,
    /// The variables that were not sent and that the source may name. Absent if the run is not to
    /// look for differences, as when another plan for the same source does.
    pub(crate) unsent_variables: Option<Vec<String>>,
}

/// A local source and the snapshot that was taken of it.
#[derive(Debug)]
pub(crate) struct LocalSnapshot {
    pub(crate) source: LocalSource,
    /// Locked because packing writes to the snapshot's scratch folder.
    snapshot: Mutex<Snapshot>,
}

impl LocalSnapshot {
    /// Calls `read` with the snapshot, once no other thread is using it.
    pub(crate) fn with_snapshot<T>(&self, read: impl FnOnce(&Snapshot) -> T) -> T {
        read(&self.snapshot.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl RunPlan {
    /// Builds one plan for each platform that the options name, or a single plan if they name none.
    ///
    /// This blocks while it snapshots a local source. It does not contact the coordinator.
    pub fn build(inputs: PlanInputs, mut on_warning: impl FnMut(Warning)) -> Result<Vec<Self>> {
        let mut warnings = Vec::new();
        let mut warn = |warning: Warning| {
            warnings.push(warning.clone());
            on_warning(warning);
        };
        let Draft { request, allowed_by, ancestors, local } = match &inputs.source {
            SourceSpec::Local(source) => local_request(&inputs, source, &mut warn)?,
            SourceSpec::Repo { name, commit } => {
                let source = Source::Repo { name: name.clone(), commit: commit.clone() };
                remote_request(&inputs, source, name.as_str(), &mut warn)?
            }
            SourceSpec::Gin(snapshot) => {
                remote_request(&inputs, Source::Gin { snapshot: *snapshot }, "gin", &mut warn)?
            }
        };
        let options = &inputs.options;
        let mut request_options = request_options(&request, options);
        (request_options.allowed_by, request_options.ancestors) = (allowed_by, ancestors);
        request.admit_with(&request_options)?;

        if options.out.is_some() && request.artifacts.is_nothing() {
            warn(Warning::OutputFolderUnused);
        }
        let platforms = distinct_platforms(&options.platforms);
        let is_one_of_several = platforms.len() > 1;
        let wants_log = inputs.wants_log && !options.detach;
        let origin = origin(&inputs, wants_log && !is_one_of_several);

        let unsent_variables = variables::possibly_needed(&inputs.variables, &request.env, options);
        let first_platform = platforms[0];
        let plan = |platform: Option<Platform>| {
            // What keeps this plan's key and artefacts apart from the others'.
            let qualifier = platform.filter(|_| is_one_of_several);
            let submission = Submission {
                key: idempotency_key(options.key.as_ref(), qualifier)?,
                request: Request { required_platform: platform, ..request.clone() },
                origin: origin.clone(),
                pack: None,
                attach: !options.detach,
                silent: !wants_log,
            };
            let artifact_folder =
                artifact_folder(&inputs.folder, options.out.as_deref(), qualifier);
            Ok(Self {
                submission,
                options: request_options.clone(),
                local: local.clone(),
                artifact_folder,
                applies: options.apply,
                search_paths: inputs
                    .background_path
                    .clone()
                    .zip(inputs.variables.get("PATH").map(str::to_owned)),
                warnings: warnings.clone(),
                unsent_variables: (platform == first_platform).then(|| unsent_variables.clone()),
            })
        };
        platforms.into_iter().map(plan).collect()
    }

    /// Returns the plan for a request that is given whole, and whose source the coordinator has or
    /// `local` holds. It asks for no log and no files.
    pub(crate) fn of_request(
        request: Request,
        options: RequestOptions,
        origin: Origin,
        local: Option<Arc<LocalSnapshot>>,
    ) -> Result<Self> {
        let key = idempotency_key(None, None)?;
        Ok(Self {
            submission: Submission { key, request, origin, pack: None, attach: true, silent: true },
            options,
            local,
            artifact_folder: ArtifactFolder::DefaultFor(PathBuf::new()),
            applies: false,
            search_paths: None,
            warnings: Vec::new(),
            unsent_variables: None,
        })
    }

    /// Returns a copy with a new idempotency key, which the coordinator takes as a new request.
    pub fn with_new_key(&self) -> Result<Self> {
        let mut plan = Self { unsent_variables: None, ..self.clone() };
        plan.submission.key = idempotency_key(None, None)?;
        Ok(plan)
    }

    /// Returns the checkout that the source comes from, unless the worker fetches the source.
    pub fn checkout(&self) -> Option<&Checkout> {
        self.local.as_ref().map(|local| &local.source.checkout)
    }

    /// Returns the identity of a local source.
    pub fn source_identity(&self) -> Option<SourceId> {
        match &self.submission.request.source {
            Source::Git(source) => Some(source.identity()),
            Source::Repo { .. } | Source::Gin { .. } => None,
        }
    }

    /// Lists the local files that the source holds: none if the worker fetches the source.
    pub fn files(&self) -> Result<Vec<SentFile>> {
        self.local.as_ref().map_or(Ok(Vec::new()), |local| local.with_snapshot(Snapshot::files))
    }

    /// Returns the checkout, if the source is its working tree and not a commit.
    pub(crate) fn working_tree(&self) -> Option<&Checkout> {
        let source = &self.local.as_ref()?.source;
        source.commit.is_none().then_some(&source.checkout)
    }
}

/// A request, with what was learnt on the way to it.
struct Draft {
    request: Request,
    allowed_by: Option<AllowedBy>,
    ancestors: Vec<CommitPrefix>,
    local: Option<Arc<LocalSnapshot>>,
}

/// Snapshots a local source, and returns the request to run the command against it.
fn local_request(
    inputs: &PlanInputs,
    source: &LocalSource,
    mut warn: impl FnMut(Warning),
) -> Result<Draft> {
    // A command that is refused gets no warning about its variables.
    let mut variable_warnings = Vec::new();
    let declared = variables::select(&inputs.variables, &inputs.options, |warning| {
        variable_warnings.push(warning)
    })?;
    let command = LocalCommand::new(inputs, source, &declared)?;
    // Each of these waits for Git, so the small ones run beside the snapshot.
    let (snapshot, project, not_sent, commits) = thread::scope(|scope| {
        let named = inputs.options.project.clone();
        let project = scope.spawn(|| named.map_or_else(|| source.checkout.project(), Ok));
        let not_sent = scope.spawn(|| command.config_files_not_sent());
        let commits = scope.spawn(|| command.recent_commits());
        (command.snapshot(), join_thread(project), join_thread(not_sent), join_thread(commits))
    });
    let snapshot = snapshot?;
    for folder in snapshot.unignored_build_output() {
        warn(Warning::BuildOutputNotIgnored(folder.to_owned()));
    }
    for warning in not_sent.into_iter().map(Warning::CargoConfigNotSent).chain(variable_warnings) {
        warn(warning);
    }

    let git_source = Source::Git(snapshot.source().clone());
    let mut request = Request::new(project?, git_source, command.to_submit());
    request.env = declared;
    request.directory = source.checkout.directory().clone();
    let workspace =
        if source.commit.is_none() { WorkspaceMode::Warm } else { WorkspaceMode::Fresh };
    apply_options(&mut request, inputs, workspace)?;
    if let Some(reason) = command.uncertainty().filter(|_| request.workspace == WorkspaceMode::Warm)
    {
        warn(Warning::BuildOutputNotReused(reason));
    }
    request.toolchain = Some(command.toolchain(&request)?);
    // `HEAD` may have moved between the two readings.
    let commits =
        commits.split_first().filter(|(head, _)| Some(*head) == snapshot.source().commit.as_ref());
    let ancestors =
        commits.iter().flat_map(|(_, ancestors)| *ancestors).map(CommitPrefix::from).collect();
    let local = LocalSnapshot { source: source.clone(), snapshot: Mutex::new(snapshot) };
    Ok(Draft { request, allowed_by: command.allowed_by, ancestors, local: Some(Arc::new(local)) })
}

/// Returns the request to run the command against a source that the worker fetches.
fn remote_request(
    inputs: &PlanInputs,
    source: Source,
    default_project: &str,
    warn: impl FnMut(Warning),
) -> Result<Draft> {
    let command = inputs.command.clone();
    let allowed_by = check_command(&command).err().map(|it| allowed_by(inputs, it)).transpose()?;
    let project = match &inputs.options.project {
        Some(project) => project.clone(),
        None => default_project.parse().map_err(Problem::internal)?,
    };
    let mut request = Request::new(project, source, command);
    request.env = variables::select(&inputs.variables, &inputs.options, warn)?;
    apply_options(&mut request, inputs, WorkspaceMode::Fresh)?;
    Ok(Draft { request, allowed_by, ancestors: Vec::new(), local: None })
}

/// Sets the fields of `request` that come from the user's options.
fn apply_options(
    request: &mut Request,
    PlanInputs { options, folder, .. }: &PlanInputs,
    default_workspace: WorkspaceMode,
) -> Result<()> {
    let PlanOptions { timeout, queue_timeout, selection, .. } = options;
    request.workspace = options.workspace.unwrap_or(default_workspace);
    request.selector = options.worker.clone();
    request.timeout_ms = timeout.map_or(request.timeout_ms, millis);
    request.queue_timeout_ms = queue_timeout.map_or(request.queue_timeout_ms, millis);
    request.toolchain_digest = options.toolchain_digest;
    request.artifacts = options.artifacts.clone();
    request.limits = options.limits;
    if let Some(manifest) = selection {
        request.selection = Some(toki_evidence::read_selection(&folder.join(manifest))?);
    }
    Ok(())
}

/// Returns the user's options that `request` has no field for.
fn request_options(request: &Request, options: &PlanOptions) -> RequestOptions {
    let texts = |globs: &[Glob]| globs.iter().map(ToString::to_string).collect();
    let mut later = RequestOptions::default();
    variables::classify(&request.env, options, &mut later);
    later.keep = options.keep.iter().cloned().collect();
    later.fixed_path = options.no_fixed_path.then_some(false);
    later.junit = texts(&options.junit);
    later.plain_suites = texts(&options.plain_suites);
    // `toki.toml` sets these for every command, and nextest and Node run their tests at once anyway.
    later.parallel = options.parallel && request.command.operation() == Ok(Operation::CargoTest);
    let is_shardable = |_: &u32| RequestOptions::why_not_shardable(&request.command).is_none();
    later.shards =
        options.shards.or(options.default_shards.filter(is_shardable)).filter(|it| *it != 1);
    if later.parallel || later.shards.is_some() {
        later.serial_suites = texts(&options.serial_suites);
    }
    (later.failed, later.changed) = (options.failed, options.changed);
    if may_run_tests(&request.command) {
        later.quarantine.clone_from(&options.quarantine);
        later.allow_quarantined = options.allow_quarantined;
    }
    later
}

/// Describes where the submission comes from. None of it counts towards idempotency.
fn origin(inputs: &PlanInputs, uses_terminal: bool) -> Origin {
    let (checkout, branch) = match &inputs.source {
        SourceSpec::Local(LocalSource { checkout, commit, .. }) => {
            let branch = if commit.is_none() { checkout.branch() } else { None };
            (Some(checkout_key(checkout.root())), branch)
        }
        // `last` finds such a request too, if it was made from inside a checkout.
        SourceSpec::Repo { .. } | SourceSpec::Gin(_) => {
            (Checkout::discover(&inputs.folder).ok().map(|it| checkout_key(it.root())), None)
        }
    };
    Origin {
        checkout,
        branch,
        terminal: inputs.terminal.clone().filter(|_| uses_terminal),
        snapshot_ms: millis(inputs.started.elapsed()),
        allow_no_tests: inputs.options.allow_no_tests,
    }
}

/// Returns each platform once and in order, or a single `None` if there are none.
fn distinct_platforms(named: &[Platform]) -> Vec<Option<Platform>> {
    let mut platforms = Vec::new();
    for &platform in named {
        if !platforms.contains(&Some(platform)) {
            platforms.push(Some(platform));
        }
    }
    if platforms.is_empty() { vec![None] } else { platforms }
}

/// Returns the `given` key, a key derived from it for one platform of several, or a random key.
fn idempotency_key(
    given: Option<&IdempotencyKey>,
    platform: Option<Platform>,
) -> Result<IdempotencyKey> {
    let digest = match (given, platform) {
        (Some(given), None) => return Ok(given.clone()),
        (Some(given), Some(platform)) => Digest::of(format!("{platform} {given}").as_bytes()),
        (None, _) => Digest::of(&toki_client::random::<32>()),
    };
    digest.to_string().parse().map_err(Problem::internal)
}

/// Returns where artefacts go. Each of several platforms gets a subfolder of `out`.
fn artifact_folder(
    folder: &Path,
    out: Option<&Path>,
    platform: Option<Platform>,
) -> ArtifactFolder {
    match (out, platform) {
        (Some(out), Some(platform)) => {
            ArtifactFolder::Exact(folder.join(out).join(platform.to_string()))
        }
        (Some(out), None) => ArtifactFolder::Exact(folder.join(out)),
        (None, _) => ArtifactFolder::DefaultFor(folder.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use toki_model::{Command, Terminal};

    use super::*;

    /// Builds plans for a commit that the worker would fetch, so that no checkout is needed.
    fn build(adjust: impl FnOnce(&mut PlanInputs)) -> (Vec<RunPlan>, Vec<Warning>) {
        let source = SourceSpec::Repo {
            name: "shop".parse().unwrap(),
            commit: "a".repeat(40).parse().unwrap(),
        };
        let mut inputs =
            PlanInputs::new(Command::new("cargo", ["test"]), source, "/nowhere".into());
        inputs.wants_log = true;
        inputs.terminal = Some(Terminal {
            stdout: true,
            stderr: true,
            columns: 80,
            rows: 24,
            kind: "xterm".into(),
        });
        adjust(&mut inputs);
        let mut warnings = Vec::new();
        (RunPlan::build(inputs, |warning| warnings.push(warning)).unwrap(), warnings)
    }

    #[test]
    fn each_distinct_platform_gets_its_own_key_and_folder_and_no_terminal() {
        let (plans, _) = build(|inputs| {
            let platforms = ["linux-x86_64", "macos-aarch64", "linux-x86_64"];
            inputs.options.platforms = platforms.map(|it| it.parse().unwrap()).into();
            inputs.options.key = "nightly".parse().ok();
            inputs.options.out = Some("dist".into());
        });
        let [linux, mac] = &plans[..] else { panic!("{plans:?}") };
        assert_eq!(
            linux.submission.key.to_string(),
            Digest::of(b"linux-x86_64 nightly").to_string()
        );
        assert_ne!(linux.submission.key, mac.submission.key);
        assert_eq!(
            mac.artifact_folder,
            ArtifactFolder::Exact("/nowhere/dist/macos-aarch64".into())
        );
        assert_eq!(linux.submission.origin.terminal, None);
    }

    #[test]
    fn a_single_plan_keeps_its_key_until_it_is_given_a_new_one() {
        let (plans, warnings) = build(|inputs| inputs.options.key = "nightly".parse().ok());
        let [plan] = &plans[..] else { panic!("{plans:?}") };
        assert_eq!((plan.submission.key.to_string().as_str(), warnings), ("nightly", Vec::new()));
        assert!(plan.submission.origin.terminal.is_some());

        let repeat = plan.with_new_key().unwrap().submission;
        assert_ne!(repeat.key, plan.submission.key);
        assert_eq!(repeat.request, plan.submission.request);
    }

    #[test]
    fn a_detached_plan_asks_for_no_log_and_no_terminal() {
        let (plans, _) = build(|inputs| inputs.options.detach = true);
        let Submission { attach, silent, origin, .. } = &plans[0].submission;
        assert_eq!((attach, silent, &origin.terminal), (&false, &true, &None));
    }

    #[test]
    fn an_output_folder_without_artefacts_gets_a_warning() {
        let (_, warnings) = build(|inputs| inputs.options.out = Some("dist".into()));
        assert_eq!(warnings, [Warning::OutputFolderUnused]);
    }
}
