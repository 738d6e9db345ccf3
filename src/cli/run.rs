//! The options of a run.

use std::{num::NonZeroU32, path::PathBuf};

use toki_model::{Digest, IdempotencyKey, Platform, Project, RepoName, Selector};

use super::{Cpus, Size, Span};

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Run options")]
pub(crate) struct RunOptions {
    /// Build this exact commit, by its full name, and not the working tree
    #[arg(long, value_name = "SHA")]
    pub(crate) commit: Option<String>,
    /// Read --commit from the repository that the operator calls NAME
    #[arg(long, value_name = "NAME", requires = "commit")]
    pub(crate) repo: Option<RepoName>,
    /// Build a published Gin snapshot
    #[arg(long, value_name = "ID", conflicts_with = "commit")]
    pub(crate) gin_snapshot: Option<String>,
    /// Idempotency key: the same key and command give the original request
    #[arg(long)]
    pub(crate) key: Option<IdempotencyKey>,
    /// Which workers may take it
    #[arg(long, value_name = "SUBJECT|class:LABEL")]
    pub(crate) worker: Option<Selector>,
    /// The platform to run on; repeat it for one request each
    #[arg(long, value_name = "OS-ARCH")]
    pub(crate) platform: Vec<Platform>,
    /// Run only with the toolchain of this digest
    #[arg(long, value_name = "DIGEST")]
    pub(crate) toolchain_digest: Option<Digest>,
    /// How long it may run [default: 1h]
    #[arg(long, value_name = "D")]
    pub(crate) timeout: Option<Span>,
    /// How long it may wait for a worker [default: 1h]
    #[arg(long, value_name = "D")]
    pub(crate) queue_timeout: Option<Span>,
    /// Declare a variable, with this value or the one that it has here
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,
    /// Limit the processors that it may use
    #[arg(long, value_name = "N")]
    pub(crate) cpus: Option<Cpus>,
    /// Limit its memory
    #[arg(long, value_name = "SIZE")]
    pub(crate) memory: Option<Size>,
    /// Limit its processes and threads
    #[arg(long, value_name = "N")]
    pub(crate) tasks: Option<NonZeroU32>,
    /// Run in a new folder that is thrown away [default for a commit or snapshot]
    #[arg(long, conflicts_with = "warm")]
    pub(crate) fresh: bool,
    /// Run in a kept workspace [default for the working tree]
    #[arg(long)]
    pub(crate) warm: bool,
    /// Keep and fetch the files that match
    #[arg(long, value_name = "GLOB")]
    pub(crate) artifact: Vec<globset::Glob>,
    /// Keep and fetch Cargo's final outputs
    #[arg(long)]
    pub(crate) pull: bool,
    /// Where artefacts go [default: target/toki/OS-ARCH]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// A manifest of the tests that must run
    #[arg(long, value_name = "FILE")]
    pub(crate) select: Option<PathBuf>,
    /// Return once the request is accepted
    #[arg(long)]
    pub(crate) detach: bool,
    /// Name the project
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<Project>,
    /// Exit 0 on the verdict no-tests
    #[arg(long)]
    pub(crate) allow_no_tests: bool,
}

impl RunOptions {
    /// These, with `defaults` wherever they say nothing.
    pub(crate) fn or(self, defaults: Self) -> Self {
        let chooses_workspace = self.fresh || self.warm;
        Self {
            commit: self.commit.or(defaults.commit),
            repo: self.repo.or(defaults.repo),
            gin_snapshot: self.gin_snapshot.or(defaults.gin_snapshot),
            key: self.key.or(defaults.key),
            // Naming a worker names its platform.
            platform: if self.platform.is_empty() && self.worker.is_none() {
                defaults.platform
            } else {
                self.platform
            },
            worker: self.worker.or(defaults.worker),
            timeout: self.timeout.or(defaults.timeout),
            queue_timeout: self.queue_timeout.or(defaults.queue_timeout),
            env: [defaults.env, self.env].concat(),
            cpus: self.cpus.or(defaults.cpus),
            memory: self.memory.or(defaults.memory),
            tasks: self.tasks.or(defaults.tasks),
            fresh: if chooses_workspace { self.fresh } else { defaults.fresh },
            warm: if chooses_workspace { self.warm } else { defaults.warm },
            toolchain_digest: self.toolchain_digest.or(defaults.toolchain_digest),
            artifact: [defaults.artifact, self.artifact].concat(),
            pull: self.pull || defaults.pull,
            out: self.out.or(defaults.out),
            select: self.select.or(defaults.select),
            detach: self.detach || defaults.detach,
            project: self.project.or(defaults.project),
            allow_no_tests: self.allow_no_tests || defaults.allow_no_tests,
        }
    }
}
