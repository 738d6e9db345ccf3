//! Gathers the inputs of a run plan from the command line, `toki.toml` and the environment.

use std::{
    env,
    path::{Path, PathBuf},
    time::Instant,
};

use toki_model::{
    ArtifactFilter, Code, Command, Environment, Limits, Malformed, ObjectId, Problem, Result,
    WorkspaceMode,
};
use toki_run::{PlanInputs, PlanOptions, SourceSpec, check_command};

use crate::{
    cli::RunOptions, config::Config, connection::Route, home::Home, project::LocalProject,
};

/// Returns the inputs for running `line`, a program and its arguments, as if from `folder`, which
/// is absolute. They ask for no log and no terminal.
pub(crate) fn gather(
    home: &Home,
    route: Route,
    folder: PathBuf,
    options: RunOptions,
    mut line: Vec<String>,
) -> Result<PlanInputs> {
    let started = Instant::now();
    let command = Command { program: line.remove(0), args: line };
    let (source, options) = source_and_options(home, &folder, options).map_err(|problem| {
        // Mending the source would not help a command that Toki does not run, unless toki.toml
        // was to allow it.
        let is_of_source = problem.code != Code::InvalidConfiguration || !command.is_custom();
        check_command(&command).err().filter(|_| is_of_source).unwrap_or(problem)
    })?;
    let variables = variables();
    let background_path = (route == Route::Background).then(|| home.background().search_path());
    Ok(PlanInputs {
        variables,
        options,
        background_path,
        started,
        ..PlanInputs::new(command, source, folder)
    })
}

/// Returns this process's environment variables, without those that are not Unicode.
pub(crate) fn variables() -> Environment {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Returns the source that `options` name, and the options with its `toki.toml` merged in. A source
/// that the worker fetches has none.
fn source_and_options(
    home: &Home,
    folder: &Path,
    options: RunOptions,
) -> Result<(SourceSpec, PlanOptions)> {
    if let Some(source) = remote_source(&options)? {
        return Ok((source, plan_options(options, Config::default())));
    }
    let local = LocalProject::open(folder)?;
    let source = SourceSpec::Local(local.source(home, options.commit.as_deref()));
    Ok((source, plan_options(options, local.config)))
}

/// Returns the source that `--gin-snapshot` or `--repo` names, if either is given.
fn remote_source(options: &RunOptions) -> Result<Option<SourceSpec>> {
    if let Some(snapshot) = &options.gin_snapshot {
        let snapshot = snapshot.parse().map_err(|error: Malformed| {
            let hint = "give it as gin-snapshot/v2:DIGEST";
            Problem::new(Code::InvalidSnapshot, error.to_string(), hint)
        })?;
        return Ok(Some(SourceSpec::Gin(snapshot)));
    }
    let (Some(name), Some(commit)) = (&options.repo, &options.commit) else { return Ok(None) };
    let commit = commit.to_ascii_lowercase().parse::<ObjectId>().map_err(|error| {
        let hint = "`git rev-parse REF` prints a commit's full name";
        Problem::new(Code::InvalidCommit, error.to_string(), hint)
    })?;
    Ok(Some(SourceSpec::Repo { name: name.clone(), commit }))
}

/// Converts the command line's options and the project's defaults to the library's options.
fn plan_options(options: RunOptions, config: Config) -> PlanOptions {
    let shards = options.shards;
    let options = options.or(config.defaults);
    PlanOptions {
        key: options.key,
        project: options.project,
        worker: options.worker,
        platforms: options.platform,
        toolchain_digest: options.toolchain_digest,
        timeout: options.timeout.map(|span| span.0),
        queue_timeout: options.queue_timeout.map(|span| span.0),
        env: options.env,
        env_patterns: config.env,
        runtime_env: options.runtime_env,
        runtime_env_patterns: config.runtime_env,
        local_env_patterns: config.local_env,
        keep: options.keep.into_iter().map(|path| path.0).collect(),
        no_fixed_path: options.no_fixed_path,
        plain_suites: options.plain_suites,
        parallel: options.parallel,
        shards: shards.map(|shards| shards.0),
        default_shards: options.shards.map(|shards| shards.0),
        serial_suites: options.serial_suites,
        failed: options.failed,
        changed: options.changed,
        quarantine: config.quarantine,
        allow_quarantined: options.allow_quarantined,
        allow: config.allow,
        junit: options.junit,
        apply: options.apply,
        limits: Limits {
            cpu_millis: options.cpus.map(|cpus| cpus.0),
            memory_bytes: options.memory.map(|size| size.0),
            tasks: options.tasks.map(Into::into),
        },
        workspace: match (options.warm, options.fresh) {
            (true, _) => Some(WorkspaceMode::Warm),
            (_, true) => Some(WorkspaceMode::Fresh),
            _ => None,
        },
        artifacts: ArtifactFilter {
            globs: options.artifact.iter().map(ToString::to_string).collect(),
            pull: options.pull,
        },
        out: options.out,
        selection: options.require_tests,
        detach: options.detach,
        allow_no_tests: options.allow_no_tests,
    }
}
