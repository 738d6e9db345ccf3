//! Defines a request, and the checks that it must pass to be admitted.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_cargo_args::toolchain_argument;

use crate::{
    ArtifactFilter, Capability, Code, Command, CustomCommand, Digest, Digester, Environment,
    FullRequirements, Limits, Platform, Problem, Project, Provider, RelativePath, RequestOptions,
    RequirementDetails, Requirements, Result, Selection, Selector, Source, ToolchainRequirement,
    WithOptions, WorkspaceMode, requested_toolchain,
};

/// How long a request may run, and how long it may wait, unless it says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// A command to run, its source and its options. A repeated idempotency key must come with an equal
/// request. Unknown fields are refused, so that an older coordinator or worker never silently drops
/// something that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    /// The project, which groups warm workspaces and test history.
    pub project: Project,
    /// The files to run against.
    pub source: Source,
    /// The command to run.
    pub command: Command,
    /// The folder in which the command starts, from the repository's root.
    #[serde(default)]
    pub directory: RelativePath,
    /// The environment variables to set for the command.
    #[serde(default)]
    pub env: Environment,
    /// Whether the command may reuse earlier build output.
    pub workspace: WorkspaceMode,
    /// The workers that may take the request; any if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// The platform on which it must run; any if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub required_platform: Option<Platform>,
    /// The toolchain that the source needs, as far as the client can tell. It is used only to
    /// choose a worker, which then reads the source for itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<ToolchainRequirement>,
    /// The digest that the worker's measured tools must have; any if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain_digest: Option<Digest>,
    /// How long the command may run, in milliseconds.
    #[serde(default = "default_timeout_ms")]
    pub timeout_ms: u64,
    /// How long the request may wait for a worker, in milliseconds.
    #[serde(default = "default_timeout_ms")]
    pub queue_timeout_ms: u64,
    /// The tests that must run and pass for the verdict to be `passed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// The limits on the command's resources.
    #[serde(default)]
    pub limits: Limits,
    /// The files to keep when the command has ended.
    #[serde(default, skip_serializing_if = "ArtifactFilter::is_nothing")]
    pub artifacts: ArtifactFilter,
    /// Whether the request waits until a worker has no other request to take.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub low_priority: bool,
    /// The secrets to give the command. A request that names any is refused, since no platform can
    /// keep a secret from the code that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Vec<String>>,
    /// Whether to publish the result as trusted. A request that sets it is refused, since a receipt
    /// only records what a worker reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trusted_publication: bool,
}

fn default_timeout_ms() -> u64 {
    crate::millis(DEFAULT_TIMEOUT)
}

impl Request {
    /// Makes a request to run `command` at the root of a warm workspace, on any worker.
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

    /// Checks the request against the policy, and returns what a worker needs to run it.
    pub fn admit(&self) -> Result<Requirements> {
        self.requirements(false)
    }

    /// Does what [`Self::admit`] does. With `is_custom`, the command need not be an accepted one.
    fn requirements(&self, is_custom: bool) -> Result<Requirements> {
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
        let capability = if is_custom { None } else { self.command.operation()?.capability() };
        self.check_values()?;
        self.command.check_inputs(&self.directory)?;
        self.artifacts.check()?;
        let gin = matches!(self.source, Source::Gin { .. }).then_some(Capability::Gin);
        Ok(Requirements {
            selector: self.selector.clone(),
            platform: self.required_platform,
            program: self.command.toolchain_program(),
            toolchain: self.toolchain.clone(),
            toolchain_digest: self.toolchain_digest,
            capabilities: capability.into_iter().chain(gin).collect(),
            repository: match &self.source {
                Source::Repo { name, .. } => Some(name.clone()),
                Source::Git(_) | Source::Gin { .. } => None,
            },
            limits: self.limits.kinds(),
            low_priority: self.low_priority,
        })
    }

    /// Refuses variables that cannot be set, zero time-outs and limits, and a mislabelled snapshot.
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

    /// Returns the command as rustup understands it, with a declared `RUSTUP_TOOLCHAIN` written as
    /// `+toolchain`.
    pub fn toolchain_command(&self) -> Command {
        let mut command = self.command.clone();
        if toolchain_argument(&command.args).is_none()
            && let Some(name) = requested_toolchain(&self.command, &self.env)
        {
            command.args.insert(0, format!("+{name}"));
        }
        command
    }

    /// Checks the request and its `options`, and returns what a worker needs to run it.
    #[doc(hidden)]
    pub fn admit_with(&self, options: &RequestOptions) -> Result<FullRequirements> {
        let custom = (options.allowed_by.filter(|_| self.command.is_custom()))
            .map(|allowed_by| CustomCommand { command: self.command.clone(), allowed_by });
        let base = self.requirements(custom.is_some())?;
        options.check_custom(&self.command)?;
        options.check(&self.env)?;
        options.check_leaving_out(&self.command, self.workspace)?;
        options.check_shards(&self.command)?;
        let protocol = options.essential().protocol();
        let details = RequirementDetails { protocol, is_shard: false, custom };
        Ok(FullRequirements { base, details })
    }

    /// Returns a digest of the request, which shows whether a repeated idempotency key comes with
    /// the same one.
    pub fn digest(&self) -> Digest {
        self.digest_with(&RequestOptions::default())
    }

    /// Returns the digest of the request with these options. An option that is not set, or that an
    /// older coordinator may go without, does not count.
    pub fn digest_with(&self, options: &RequestOptions) -> Digest {
        let counted = WithOptions { base: self, options: options.essential() };
        let json = serde_json::to_vec(&counted).expect("a request has only string keys");
        Digester::new("toki.request/v1").field(json).finish()
    }

    /// Returns how long the command may run.
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// Returns how long the request may wait for a worker.
    pub fn queue_timeout(&self) -> Duration {
        Duration::from_millis(self.queue_timeout_ms)
    }
}

/// The client's terminal. It affects only how output looks, and is not part of the request's digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terminal {
    /// Whether the client's stdout is a terminal.
    pub stdout: bool,
    /// Whether the client's stderr is a terminal.
    pub stderr: bool,
    /// The width, in characters.
    pub columns: u16,
    /// The height, in lines.
    pub rows: u16,
    /// The client's `TERM`.
    pub kind: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_count_in_the_digest_only_when_they_are_set() {
        let source =
            Source::Repo { name: "shop".parse().unwrap(), commit: "a".repeat(40).parse().unwrap() };
        let request =
            Request::new("shop".parse().unwrap(), source, Command::new("cargo", ["test"]));
        let released =
            Digester::new("toki.request/v1").field(serde_json::to_vec(&request).unwrap()).finish();
        let mut options = RequestOptions::default();
        assert_eq!(request.digest_with(&options), released);
        options.keep.insert("cache".parse().unwrap());
        assert_ne!(request.digest_with(&options), released);
    }
}
