//! What a client asks for, and the checks that admit it.

use schemars::JsonSchema;
use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    ArtifactFilter, Capability, Code, Command, Digest, Digester, Environment, Label, Malformed,
    Platform, Problem, Project, Provider, RelativePath, Requirements, Result, Selection, Source,
    Subject, ToolchainRequirement, WorkspaceMode, serde_as_text, text::words,
};

/// How long a request may run, and how long it may wait, unless it says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The idempotent body of a request. Unknown fields are refused, so that an older coordinator or
/// worker never silently drops something that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    pub project: Project,
    pub source: Source,
    pub command: Command,
    /// Where the command starts, below the repository's root.
    #[serde(default)]
    pub directory: RelativePath,
    #[serde(default)]
    pub env: Environment,
    pub workspace: WorkspaceMode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub required_platform: Option<Platform>,
    /// What the source asks for, as far as the client can tell. It steers placement alone: the
    /// worker reads the source for itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<ToolchainRequirement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain_digest: Option<Digest>,
    #[serde(default = "default_timeout_ms")]
    pub timeout_ms: u64,
    #[serde(default = "default_timeout_ms")]
    pub queue_timeout_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default, skip_serializing_if = "ArtifactFilter::is_nothing")]
    pub artifacts: ArtifactFilter,
    /// It waits while a worker has any other request to take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub low_priority: bool,
    /// Always refused: no platform can keep a secret from the code that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
    /// Always refused: receipts are observational.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted_publication: bool,
}

fn default_timeout_ms() -> u64 {
    crate::millis(DEFAULT_TIMEOUT)
}

impl Request {
    /// A request to run `command` at the root of a warm workspace, on any worker.
    pub fn new(project: Project, source: Source, command: Command) -> Self {
        Self {
            project,
            source,
            command,
            directory: RelativePath::root(),
            env: Environment::default(),
            workspace: WorkspaceMode::Warm,
            selector: None,
            required_platform: None,
            toolchain: None,
            toolchain_digest: None,
            timeout_ms: default_timeout_ms(),
            queue_timeout_ms: default_timeout_ms(),
            selection: None,
            limits: Limits::default(),
            artifacts: ArtifactFilter::default(),
            low_priority: false,
            secrets: None,
            trusted_publication: false,
        }
    }

    /// Checks the request against the policy, and says what a worker must offer to run it.
    pub fn admit(&self) -> Result<Requirements> {
        if self.secrets.as_ref().is_some_and(|secrets| !secrets.is_empty()) {
            return Err(Problem::new(
                Code::SecretsUnsupported,
                "the request asks for secrets, which no worker can keep from the code that it runs",
                "leave out `secrets`; an operator can give workers credentials with `toki worker --env`",
            ));
        }
        if self.trusted_publication {
            return Err(Problem::new(
                Code::TrustedPublicationUnsupported,
                "the request asks for trusted publication, and Toki's receipts are observational",
                "leave out `trustedPublication`",
            ));
        }
        let operation = self.command.operation()?;
        self.check_values()?;
        self.command.check_inputs(&self.directory)?;
        self.artifacts.check()?;
        let gin = matches!(self.source, Source::Gin { .. }).then_some(Capability::Gin);
        Ok(Requirements {
            selector: self.selector.clone(),
            platform: self.required_platform,
            program: operation.program(),
            toolchain: self.toolchain.clone(),
            toolchain_digest: self.toolchain_digest,
            capabilities: operation.capability().into_iter().chain(gin).collect(),
            repository: match &self.source {
                Source::Repo { name, .. } => Some(name.clone()),
                Source::Git(_) | Source::Gin { .. } => None,
            },
            limits: self.limits.asked(),
            low_priority: self.low_priority,
        })
    }

    fn check_values(&self) -> Result<()> {
        let unusable = |(name, value): &(&str, &str)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        if let Some((name, _)) = self.env.iter().find(unusable) {
            return Err(Problem::new(
                Code::InvalidRequest,
                format!("the variable {name:?} cannot be set"),
                "a name is not empty and holds no `=`, and neither it nor its value holds a NUL byte",
            ));
        }
        if self.timeout_ms == 0 || self.queue_timeout_ms == 0 {
            return Err(Problem::new(
                Code::InvalidRequest,
                "a time-out is zero",
                "give one of at least 1 ms",
            ));
        }
        let Limits { cpu_millis, memory_bytes, tasks } = self.limits;
        if cpu_millis == Some(0) || memory_bytes == Some(0) || tasks == Some(0) {
            return Err(Problem::new(
                Code::InvalidRequest,
                "a limit is zero",
                "leave it out, or raise it",
            ));
        }
        match &self.source {
            Source::Gin { snapshot } if snapshot.provider != Provider::Gin => Err(Problem::new(
                Code::InvalidSnapshot,
                format!("{} sources are not built from Gin", snapshot.provider),
                format!("name a {} snapshot", Provider::Gin),
            )),
            _ => Ok(()),
        }
    }

    /// The command as rustup understands it, in which a declared `RUSTUP_TOOLCHAIN` counts as
    /// `+toolchain`.
    pub fn toolchain_command(&self) -> Command {
        let mut command = self.command.clone();
        let is_chosen = command.args.first().is_some_and(|first| first.starts_with('+'));
        if let Some(name) =
            self.env.get("RUSTUP_TOOLCHAIN").filter(|_| command.program != "node" && !is_chosen)
        {
            command.args.insert(0, format!("+{name}"));
        }
        command
    }

    /// Tells whether a repeated idempotency key comes with the same body.
    pub fn digest(&self) -> Digest {
        let json = serde_json::to_vec(self).expect("a request has only string keys");
        Digester::new("toki.request/v1").field(json).finish()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    pub fn queue_timeout(&self) -> Duration {
        Duration::from_millis(self.queue_timeout_ms)
    }
}

/// Which workers may take a request: `SUBJECT` or `class:LABEL`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Subject(Subject),
    Class(Label),
}

impl FromStr for Selector {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.strip_prefix("class:") {
            Some(label) => label.parse().map(Self::Class),
            None => text.parse().map(Self::Subject),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subject(subject) => subject.fmt(f),
            Self::Class(label) => write!(f, "class:{label}"),
        }
    }
}

serde_as_text!(Selector);

words! {
    Limit {
        Cpus = "cpus",
        Memory = "memory",
        Tasks = "tasks",
    }
}

/// Ceilings on a command's resources. One that no worker can enforce refuses the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_millis: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks: Option<u32>,
}

impl Limits {
    fn asked(&self) -> Vec<Limit> {
        [
            self.cpu_millis.map(|_| Limit::Cpus),
            self.memory_bytes.map(|_| Limit::Memory),
            self.tasks.map(|_| Limit::Tasks),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// Which of the client's streams are terminals. It shapes the output's looks, and is no part of
/// the idempotent body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terminal {
    pub stdout: bool,
    pub stderr: bool,
    pub columns: u16,
    pub rows: u16,
    /// The client's `TERM`.
    pub kind: String,
}
