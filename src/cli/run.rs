//! The command-line options of a run. The doc comments on fields are their `--help` text.

use std::{num::NonZeroU32, path::PathBuf};

use toki_model::{Digest, IdempotencyKey, Platform, Project, RepoName, Selector};

use super::{Cpus, KeptPath, Shards, Size, Span};

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Run options")]
pub(crate) struct RunOptions {
    /// Run against this commit, given by its full id, instead of the working tree
    #[arg(long, value_name = "SHA")]
    pub(crate) commit: Option<String>,
    /// Have the worker fetch --commit from its repository NAME
    #[arg(long, value_name = "NAME", requires = "commit")]
    pub(crate) repo: Option<RepoName>,
    /// Run against a published Gin snapshot
    #[arg(long, value_name = "ID", conflicts_with = "commit")]
    pub(crate) gin_snapshot: Option<String>,
    /// Set an idempotency key; repeating it with the same command returns the first request
    #[arg(long)]
    pub(crate) key: Option<IdempotencyKey>,
    /// Run only on this worker, or on workers of this class
    #[arg(long, value_name = "SUBJECT|class:LABEL")]
    pub(crate) worker: Option<Selector>,
    /// Run on this platform; repeat the option to run on several
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) platform: Vec<Platform>,
    /// Run only with the toolchain that has this digest
    #[arg(long, value_name = "DIGEST")]
    pub(crate) toolchain_digest: Option<Digest>,
    /// Stop the command after this long [default: 1h]
    #[arg(long, value_name = "D")]
    pub(crate) timeout: Option<Span>,
    /// Give up if no worker is free after this long [default: 1h]
    #[arg(long, value_name = "D")]
    pub(crate) queue_timeout: Option<Span>,
    /// Set an environment variable for the command; with no value, send this shell's
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,
    /// Set a variable for the tests but not for the build, so that a new value rebuilds nothing
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) runtime_env: Vec<String>,
    /// Limit the number of CPUs that the command may use
    #[arg(long, value_name = "N")]
    pub(crate) cpus: Option<Cpus>,
    /// Limit the command's memory
    #[arg(long, value_name = "SIZE")]
    pub(crate) memory: Option<Size>,
    /// Limit the number of the command's processes and threads
    #[arg(long, value_name = "N")]
    pub(crate) tasks: Option<NonZeroU32>,
    /// Run in a new workspace, and delete it afterwards [default for a commit or snapshot]
    #[arg(long, conflicts_with = "warm")]
    pub(crate) fresh: bool,
    /// Run in a workspace that keeps its build output between runs [default for the working tree]
    #[arg(long)]
    pub(crate) warm: bool,
    /// Keep this ignored path, given from the repository's root, between warm runs
    #[arg(long, value_name = "PATH")]
    pub(crate) keep: Vec<KeptPath>,
    /// Run at the workspace's real path, in no mount namespace; for tests that need sudo or Docker
    #[arg(long)]
    pub(crate) no_fixed_path: bool,
    /// Download the files that match this pattern after the run
    #[arg(long, value_name = "GLOB")]
    pub(crate) artifact: Vec<globset::Glob>,
    /// Download Cargo's final outputs, such as executables, after the run; with --no-run, the test binaries
    #[arg(long)]
    pub(crate) pull: bool,
    /// Put downloaded artefacts in this folder [default: target/toki/OS-ARCH]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Bring the files that the run changed, or left and named, into this checkout afterwards
    #[arg(long, conflicts_with_all = ["commit", "gin_snapshot", "detach"])]
    pub(crate) apply: bool,
    /// Take the verdict of a custom command from the JUnit reports that match this pattern
    #[arg(long, value_name = "GLOB")]
    pub(crate) junit: Vec<globset::Glob>,
    /// Require that the tests listed in this JSON file run and pass
    #[arg(long, visible_alias = "select", value_name = "FILE")]
    pub(crate) require_tests: Option<PathBuf>,
    /// Start the suites that match this pattern exactly as Cargo does, with no added argument
    #[arg(long, value_name = "GLOB")]
    pub(crate) plain_suites: Vec<globset::Glob>,
    /// Run the test binaries and doctests of `cargo test` at once
    #[arg(long, overrides_with = "no_parallel")]
    pub(crate) parallel: bool,
    /// Run them one after another, as Cargo does, even if toki.toml has `parallel`
    #[arg(long)]
    pub(crate) no_parallel: bool,
    /// Spread the tests over this many workers; 1 overrides `shards` in toki.toml
    #[arg(long, value_name = "N")]
    pub(crate) shards: Option<Shards>,
    /// With --parallel or --shards, never overlap the suites that match this pattern with one another
    #[arg(long, value_name = "GLOB")]
    pub(crate) serial_suites: Vec<globset::Glob>,
    /// Run only the tests that did not pass in this checkout's last run of the same command
    #[arg(long)]
    pub(crate) failed: bool,
    /// Leave out the suites that have passed with the same code, variables, tools and files
    #[arg(long)]
    pub(crate) changed: bool,
    /// Print the request's id and exit without waiting for it
    #[arg(long)]
    pub(crate) detach: bool,
    /// Set the project's name, which decides whose workspaces and test history it shares
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<Project>,
    /// Exit 0 even if no test ran
    #[arg(long)]
    pub(crate) allow_no_tests: bool,
    /// Run on after a failure, and exit 0 if all that fails is quarantined in toki.toml
    #[arg(long)]
    pub(crate) allow_quarantined: bool,
}

impl RunOptions {
    /// Returns these options, with `defaults` for those that were not given. Lists of variables, of
    /// kept paths, of suites and of artefacts are joined.
    pub(crate) fn or(self, defaults: Self) -> Self {
        let chooses_workspace = self.fresh || self.warm;
        Self {
            commit: self.commit.or(defaults.commit),
            repo: self.repo.or(defaults.repo),
            gin_snapshot: self.gin_snapshot.or(defaults.gin_snapshot),
            key: self.key.or(defaults.key),
            // A named worker implies its platform, so the default platform must not apply.
            platform: if self.platform.is_empty() && self.worker.is_none() {
                defaults.platform
            } else {
                self.platform
            },
            worker: self.worker.or(defaults.worker),
            timeout: self.timeout.or(defaults.timeout),
            queue_timeout: self.queue_timeout.or(defaults.queue_timeout),
            env: [defaults.env, self.env].concat(),
            runtime_env: [defaults.runtime_env, self.runtime_env].concat(),
            keep: [defaults.keep, self.keep].concat(),
            no_fixed_path: self.no_fixed_path || defaults.no_fixed_path,
            cpus: self.cpus.or(defaults.cpus),
            memory: self.memory.or(defaults.memory),
            tasks: self.tasks.or(defaults.tasks),
            fresh: if chooses_workspace { self.fresh } else { defaults.fresh },
            warm: if chooses_workspace { self.warm } else { defaults.warm },
            toolchain_digest: self.toolchain_digest.or(defaults.toolchain_digest),
            artifact: [defaults.artifact, self.artifact].concat(),
            pull: self.pull || defaults.pull,
            out: self.out.or(defaults.out),
            apply: self.apply || defaults.apply,
            junit: [defaults.junit, self.junit].concat(),
            require_tests: self.require_tests.or(defaults.require_tests),
            plain_suites: [defaults.plain_suites, self.plain_suites].concat(),
            parallel: self.parallel || defaults.parallel && !self.no_parallel,
            no_parallel: !self.parallel && (self.no_parallel || defaults.no_parallel),
            shards: self.shards.or(defaults.shards),
            serial_suites: [defaults.serial_suites, self.serial_suites].concat(),
            failed: self.failed || defaults.failed,
            changed: self.changed || defaults.changed,
            detach: self.detach || defaults.detach,
            project: self.project.or(defaults.project),
            allow_no_tests: self.allow_no_tests || defaults.allow_no_tests,
            allow_quarantined: self.allow_quarantined || defaults.allow_quarantined,
        }
    }
}
