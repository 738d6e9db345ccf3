//! Turns the command line, `toki.toml` and the checkout into what is submitted.

use std::{
    env,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use toki_model::{
    ArtifactFilter, Code, Command, Digest, GitSource, IdempotencyKey, Limits, ObjectId, Platform,
    Problem, Project, Request, Result, Source, Terminal, ToolchainRequirement, WorkspaceMode,
    millis,
};
use toki_source::Snapshot;
use toki_wire::{Origin, Submission};

use super::{Context, declared, unsent};
use crate::{
    cli::RunOptions,
    project::{self, Here},
};

pub(super) struct Order {
    /// One for each platform.
    pub(super) submissions: Vec<Submission>,
    /// None if the source does not come from here.
    pub(super) here: Option<Here>,
    pub(super) snapshot: Option<Snapshot>,
    pub(super) is_working_tree: bool,
    pub(super) out: Option<PathBuf>,
}

impl Order {
    pub(super) fn new(context: &Context, options: RunOptions, command: Command) -> Result<Self> {
        command.operation()?;
        let started = Instant::now();
        let remote = remote_source(&options)?;
        let (options, here, snapshot, mut request) = match remote {
            Some((source, project)) => {
                let request =
                    Request::new(options.project.clone().unwrap_or(project), source, command);
                (options, None, None, request)
            }
            None => {
                let here = Here::find()?;
                let options = options.or(here.config.defaults.clone());
                let (snapshot, request) = local_request(context, &here, &options, command)?;
                (options, Some(here), Some(snapshot), request)
            }
        };
        let is_working_tree = here.is_some() && options.commit.is_none();
        let patterns = here.as_ref().map_or(&[][..], |here| &here.config.env);
        request.env = declared::environment(context.console, patterns, &options.env)?;
        apply_options(&mut request, &options, is_working_tree)?;
        request.toolchain =
            here.as_ref().map(|here| toolchain(here, &request, is_working_tree)).transpose()?;
        request.admit()?;
        if options.out.is_some() && request.artifacts.is_nothing() {
            context.console.warn("--out has no effect without --pull or --artifact");
        }

        let mut platforms: Vec<Option<Platform>> = Vec::new();
        for platform in options
            .platform
            .iter()
            .copied()
            .map(Some)
            .chain(options.platform.is_empty().then_some(None))
        {
            if !platforms.contains(&platform) {
                platforms.push(platform);
            }
        }
        let is_watched = !options.detach && !context.console.json;
        let root = here.as_ref().map(|here| here.checkout.root().to_owned());
        let origin = Origin {
            checkout: root
                .or_else(|| Some(project::discover().ok()?.root().to_owned()))
                .as_deref()
                .map(project::checkout_key),
            branch: here.as_ref().filter(|_| is_working_tree).and_then(|it| it.checkout.branch()),
            terminal: terminal().filter(|_| is_watched && platforms.len() == 1),
            snapshot_ms: millis(started.elapsed()),
            allow_no_tests: options.allow_no_tests,
        };
        let submission = |&platform: &Option<Platform>| {
            Ok(Submission {
                key: key(options.key.as_ref(), platform.filter(|_| platforms.len() > 1))?,
                request: Request { required_platform: platform, ..request.clone() },
                origin: origin.clone(),
                pack: None,
                attach: !options.detach,
                silent: !is_watched,
            })
        };
        Ok(Self {
            submissions: platforms.iter().map(submission).collect::<Result<_>>()?,
            here,
            snapshot,
            is_working_tree,
            out: options.out,
        })
    }
}

fn remote_source(options: &RunOptions) -> Result<Option<(Source, Project)>> {
    let named = |name: &str| name.parse::<Project>().map_err(Problem::internal);
    if let Some(snapshot) = &options.gin_snapshot {
        let snapshot = snapshot.parse().map_err(|error: toki_model::Malformed| {
            Problem::new(
                Code::InvalidSnapshot,
                error.to_string(),
                "give it as gin-snapshot/v2:DIGEST",
            )
        })?;
        return Ok(Some((Source::Gin { snapshot }, named("gin")?)));
    }
    let (Some(name), Some(commit)) = (&options.repo, &options.commit) else { return Ok(None) };
    let commit = commit.to_ascii_lowercase().parse::<ObjectId>().map_err(|error| {
        Problem::new(
            Code::InvalidCommit,
            error.to_string(),
            "`git rev-parse REF` prints a commit's full name",
        )
    })?;
    Ok(Some((Source::Repo { name: name.clone(), commit }, named(name.as_str())?)))
}

fn local_request(
    context: &Context,
    here: &Here,
    options: &RunOptions,
    command: Command,
) -> Result<(Snapshot, Request)> {
    let directory = here.checkout.directory().clone();
    command.check_inputs(&directory)?;
    let is_heeded =
        command.program == "cargo" && options.commit.is_none() && context.console.is_chatty();
    let (snapshot, (project, unsent)) = thread::scope(|scope| {
        let project = scope.spawn(|| {
            let unsent = if is_heeded { unsent::cargo_configuration(here) } else { Vec::new() };
            (options.project.clone().map_or_else(|| here.project(), Ok), unsent)
        });
        let snapshot =
            here.snapshot(&context.home, options.commit.as_deref(), &directory, Some(&command));
        (snapshot, project.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let snapshot = snapshot?;
    for file in unsent {
        let advice = "commit it, or name it in `include` in toki.toml";
        context.console.warn(format_args!(
            "Cargo reads {} here, and it is not sent; {advice}",
            file.display()
        ));
    }
    let source = Source::Git(snapshot.source().clone());
    let request = Request { directory, ..Request::new(project?, source, command) };
    Ok((snapshot, request))
}

fn toolchain(
    here: &Here,
    request: &Request,
    is_working_tree: bool,
) -> Result<ToolchainRequirement> {
    let (command, start) = (request.toolchain_command(), Path::new(request.directory.as_str()));
    match &request.source {
        Source::Git(GitSource { commit: Some(commit), .. }) if !is_working_tree => {
            toki_toolchain::ask_with(&command, start, |path| here.checkout.file_at(commit, path))
        }
        _ => toki_toolchain::ask(&command, start, here.checkout.root()),
    }
}

fn apply_options(request: &mut Request, options: &RunOptions, is_working_tree: bool) -> Result<()> {
    let is_warm = options.warm || (is_working_tree && !options.fresh);
    request.workspace = if is_warm { WorkspaceMode::Warm } else { WorkspaceMode::Fresh };
    request.selector = options.worker.clone();
    request.timeout_ms = options.timeout.map_or(request.timeout_ms, |span| millis(span.0));
    request.queue_timeout_ms =
        options.queue_timeout.map_or(request.queue_timeout_ms, |span| millis(span.0));
    request.selection = options.select.as_deref().map(toki_evidence::read_selection).transpose()?;
    request.toolchain_digest = options.toolchain_digest;
    request.artifacts = ArtifactFilter {
        globs: options.artifact.iter().map(ToString::to_string).collect(),
        pull: options.pull,
    };
    request.limits = Limits {
        cpu_millis: options.cpus.map(|cpus| cpus.0),
        memory_bytes: options.memory.map(|size| size.0),
        tasks: options.tasks.map(Into::into),
    };
    Ok(())
}

/// Each of several platforms gets a key of its own.
pub(super) fn key(
    given: Option<&IdempotencyKey>,
    platform: Option<Platform>,
) -> Result<IdempotencyKey> {
    match (given, platform) {
        (Some(given), None) => return Ok(given.clone()),
        (Some(given), Some(platform)) => Digest::of(format!("{platform} {given}").as_bytes()),
        (None, _) => Digest::of(&toki_client::random::<32>()),
    }
    .to_string()
    .parse()
    .map_err(Problem::internal)
}

fn terminal() -> Option<Terminal> {
    let (stdout, stderr) = (io::stdout().is_terminal(), io::stderr().is_terminal());
    (stdout || stderr).then(|| {
        let (columns, rows) =
            terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0, height.0));
        Terminal {
            stdout,
            stderr,
            columns,
            rows,
            kind: env::var("TERM").unwrap_or_else(|_| "xterm".to_owned()),
        }
    })
}
