//! Everything that a plan is built from.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use globset::Glob;
use toki_model::{
    ArtifactFilter, Command, CommandPrefix, Digest, Environment, IdempotencyKey, Limits, Platform,
    Project, QuarantineEntry, RelativePath, Selector, Terminal, WorkspaceMode,
};

use crate::source::SourceSpec;

/// The inputs of [`RunPlan::build`](crate::RunPlan::build).
#[derive(Clone, Debug)]
pub struct PlanInputs {
    /// The command, as the user gave it.
    pub command: Command,
    /// The source to run it against.
    pub source: SourceSpec,
    /// The absolute path of the user's folder, against which relative paths in `options` resolve.
    pub folder: PathBuf,
    /// All of the user's environment variables. Only those that the plan selects are sent.
    pub variables: Environment,
    /// The user's options, with the project's defaults already merged in.
    pub options: PlanOptions,
    /// If the run goes to the background worker: the file in which that keeps its `PATH`.
    pub background_path: Option<PathBuf>,
    /// Whether following the run delivers its log.
    pub wants_log: bool,
    /// The terminal that will show the log, which the worker imitates for the command. Ignored if
    /// no log is delivered, or if several platforms would share it.
    pub terminal: Option<Terminal>,
    /// When the caller began to gather these inputs, which the summary's snapshot time counts from.
    pub started: Instant,
}

impl PlanInputs {
    /// Returns inputs with default options, no variables, no log and no terminal.
    pub fn new(command: Command, source: SourceSpec, folder: PathBuf) -> Self {
        Self {
            command,
            source,
            folder,
            variables: Environment::default(),
            options: PlanOptions::default(),
            background_path: None,
            wants_log: false,
            terminal: None,
            started: Instant::now(),
        }
    }
}

/// How a command is run. The default is what `toki run` does without options.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// The idempotency key; a random one if absent.
    pub key: Option<IdempotencyKey>,
    /// The project's name; derived from the source if absent.
    pub project: Option<Project>,
    /// Which workers may take the request.
    pub worker: Option<Selector>,
    /// The platforms to run on, with one plan for each. If empty, the coordinator chooses one.
    pub platforms: Vec<Platform>,
    /// The digest that the worker's toolchain must have.
    pub toolchain_digest: Option<Digest>,
    /// How long the command may run; the request's default if absent.
    pub timeout: Option<Duration>,
    /// How long the request may wait for a worker; the request's default if absent.
    pub queue_timeout: Option<Duration>,
    /// Variables to send, each as `NAME=VALUE`, or as `NAME` for the user's value.
    pub env: Vec<String>,
    /// Patterns for the names of further variables, which are sent if they are set.
    pub env_patterns: Vec<Glob>,
    /// Variables to send for the tests alone, each as `NAME=VALUE` or `NAME`.
    pub runtime_env: Vec<String>,
    /// Patterns for the names of further variables for the tests alone, which are sent if they are set.
    pub runtime_env_patterns: Vec<Glob>,
    /// Patterns for the names of variables that are left behind on purpose, and get no warning.
    pub local_env_patterns: Vec<Glob>,
    /// The ignored paths that a warm workspace keeps between runs.
    pub keep: Vec<RelativePath>,
    /// Whether the command must see its workspace's real path, in no namespace of its own.
    pub no_fixed_path: bool,
    /// Patterns for the suites that start exactly as Cargo starts them.
    pub plain_suites: Vec<Glob>,
    /// Whether `cargo test` runs its suites at once. Other commands are left as they are.
    pub parallel: bool,
    /// The number of workers to spread the tests over. A command that cannot be is refused.
    pub shards: Option<u32>,
    /// The number to use instead, if the command's tests can be spread.
    pub default_shards: Option<u32>,
    /// Patterns for the suites that never overlap one another, under `parallel` or in shards.
    pub serial_suites: Vec<Glob>,
    /// Whether to leave out the tests that passed in this checkout's last run of the command.
    pub failed: bool,
    /// Whether to leave out the suites that were observed to pass with the same inputs.
    pub changed: bool,
    /// The project's quarantined tests.
    pub quarantine: Vec<QuarantineEntry>,
    /// Whether the exit status is 0 if all that fails is quarantined.
    pub allow_quarantined: bool,
    /// The custom commands that the project allows on the background worker.
    pub allow: Vec<CommandPrefix>,
    /// Patterns for the JUnit reports that a custom command writes.
    pub junit: Vec<Glob>,
    /// Whether to bring back the files that the run changed or left, once it has ended.
    pub apply: bool,
    /// The resource limits that the worker must enforce.
    pub limits: Limits,
    /// The kind of workspace. If absent: warm for a working tree, and otherwise fresh.
    pub workspace: Option<WorkspaceMode>,
    /// The files to keep and fetch after the run.
    pub artifacts: ArtifactFilter,
    /// The folder for artefacts; `target/toki/OS-ARCH` in the checkout if absent.
    pub out: Option<PathBuf>,
    /// The path of the file that lists the required tests.
    pub selection: Option<PathBuf>,
    /// Whether to return once the request is accepted, and let it run with no client attached.
    pub detach: bool,
    /// Whether the verdict `no-tests` gives exit status 0.
    pub allow_no_tests: bool,
}
