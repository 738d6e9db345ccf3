//! What a plan needs to know about its command: whether it is accepted, which files it reads, and
//! which toolchain it needs.
//!
//! No other module of this crate looks at a command's arguments or at Cargo's configuration.

use std::path::{Path, PathBuf};

use toki_cargo::{CargoInvocation, Invocation, SentFiles, SentSource, StartingPoint};
use toki_model::{
    AllowedBy, Code, Command, Environment, GitSource, ObjectId, Operation, Problem, RelativePath,
    Request, RequestDetails, Result, Source, ToolchainRequirement,
};
use toki_source::Snapshot;

use crate::{inputs::PlanInputs, source::LocalSource};

/// How many of a commit's ancestors are searched for a failed test's earlier failures.
const MAX_ANCESTORS: usize = 50;

/// Fails if Toki does not run this command, as far as that can be told without a checkout.
pub fn check_command(command: &Command) -> Result<()> {
    command.operation().map(drop)
}

/// Returns whether the command runs tests, or might, as a custom command can.
pub(crate) fn may_run_tests(command: &Command) -> bool {
    use Operation::{CargoNextest, CargoTest, NodeTest};
    matches!(command.operation(), Ok(CargoTest | CargoNextest | NodeTest) | Err(_))
}

/// Returns whose list must allow a command that Toki does not accept by itself, or else its `refusal`.
pub(crate) fn allowed_by(inputs: &PlanInputs, refusal: Problem) -> Result<AllowedBy> {
    let PlanInputs { command, options, background_path, .. } = inputs;
    if refusal.code != Code::CommandNotAllowed || !command.is_custom() {
        Err(refusal)
    } else if options.allow.iter().any(|prefix| prefix.allows(command)) {
        Ok(AllowedBy::Project)
    } else if background_path.is_none() {
        // Only the coordinator knows what its workers allow.
        Ok(AllowedBy::Worker)
    } else {
        let further = String::from_iter(options.allow.iter().map(|it| format!(", and `{it}`")));
        let hint = format!(
            "this machine's worker runs cargo build, check, test, clippy, bench, nextest run, doc \
             and fmt --check, rustc, node --test{further}; to allow this too, list {:?} under `allow` in toki.toml",
            command.name()
        );
        Err(Problem { hint, ..refusal })
    }
}

/// Returns the command with its configured aliases expanded, and Cargo's own `t` spelt `test`.
fn without_aliases(invocation: &Invocation) -> Command {
    let mut command = invocation.command().clone();
    // Cargo treats the `--config` and `-Z` options on the two sides of an alias differently.
    if let Some(args) = invocation.cargo().map(CargoInvocation::args)
        && args.subcommand_name() == Some("t")
        && !(args.has("--config") || args.has("-Z"))
    {
        "test".clone_into(&mut command.args[args.global_words().len()]);
    }
    command
}

/// An accepted or custom command that is to run against a local source.
pub(crate) struct LocalCommand<'a> {
    typed: &'a Command,
    /// Present if it is a custom command.
    pub(crate) allowed_by: Option<AllowedBy>,
    invocation: Invocation,
    source: &'a LocalSource,
    /// The user's variables.
    variables: &'a Environment,
}

impl<'a> LocalCommand<'a> {
    /// Resolves the command against the checkout, and checks that it may run and names no file
    /// outside the source. `declared` holds the variables that its request will have.
    pub(crate) fn new(
        inputs: &'a PlanInputs,
        source: &'a LocalSource,
        declared: &Environment,
    ) -> Result<Self> {
        let PlanInputs { command, variables, .. } = inputs;
        let (root, directory) = (source.checkout.root(), source.checkout.directory());
        let start = StartingPoint {
            directory: &source.folder(directory),
            environment: variables,
            declared,
        };
        // A malformed commit is reported when the snapshot is taken.
        let commit: Option<ObjectId> =
            source.commit.as_ref().and_then(|id| id.to_ascii_lowercase().parse().ok());
        let files = match &commit {
            Some(id) => SentFiles::Commit(&|path| source.checkout.file_at(id, path)),
            None => SentFiles::WorkingTree(&|file| source.leaves_out_config(file)),
        };
        let invocation =
            Invocation::resolve_for_sending(command, start, SentSource { root, files });
        let allowed_by =
            invocation.operation().err().map(|it| allowed_by(inputs, it)).transpose()?;
        invocation.command().check_inputs(directory)?;
        Ok(Self { typed: command, allowed_by, invocation, source, variables })
    }

    /// Returns the command to submit, which does not depend on this machine's aliases or paths. A
    /// custom one stays as it was typed, since that is what is allowed.
    pub(crate) fn to_submit(&self) -> Command {
        self.allowed_by.map_or(self.invocation.requested_command(), |_| self.typed).clone()
    }

    /// Takes a snapshot of the source, with the path dependencies that the command reaches.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.source.snapshot_with(self.invocation.outside_paths(self.source.checkout.root())?)
    }

    /// Returns the source's commit and its nearest ancestors, if the command may run tests.
    pub(crate) fn recent_commits(&self) -> Vec<ObjectId> {
        if self.invocation.has_no_run() || !may_run_tests(self.invocation.command()) {
            return Vec::new();
        }
        let commit =
            self.source.commit.as_ref().and_then(|id| id.to_ascii_lowercase().parse().ok());
        self.source.checkout.recent_commits(commit.as_ref(), MAX_ANCESTORS + 1)
    }

    /// Returns why the worker will reuse no build output for this command, if it will not.
    pub(crate) fn uncertainty(&self) -> Option<String> {
        self.invocation.cargo().and_then(CargoInvocation::uncertainty)
    }

    /// Returns the configuration files that local Cargo would read and that the source leaves out.
    ///
    /// Those in Cargo's home do not count: they describe this machine, and the worker has its own.
    pub(crate) fn config_files_not_sent(&self) -> Vec<PathBuf> {
        let LocalSource { checkout, commit, .. } = self.source;
        let Some(cargo) = self.invocation.cargo().filter(|_| commit.is_none()) else {
            return Vec::new();
        };
        let (root, start) = (checkout.root(), cargo.directory());
        let homes =
            self.variables.iter().filter(|(name, _)| ["HOME", "USERPROFILE"].contains(name));
        let cargo_home = toki_cargo::cargo_home(start, &homes.collect::<Environment>());
        start
            .ancestors()
            .map(|folder| folder.join(".cargo"))
            .filter(|folder| Some(folder) != cargo_home.as_ref())
            .filter_map(|folder| toki_cargo::config_file_in(&folder))
            .filter(|file| !file.starts_with(root) || self.source.leaves_out_config(file))
            .collect()
    }

    /// Returns the toolchain that `request` needs, going by the toolchain files in its source.
    pub(crate) fn toolchain(&self, request: &Request) -> Result<ToolchainRequirement> {
        let checkout = &self.source.checkout;
        let (invocation, root) = (&self.invocation, checkout.root());
        match &request.source {
            Source::Git(GitSource { commit: Some(commit), .. }) if self.source.commit.is_some() => {
                toki_toolchain::required_toolchain_with(invocation, root, |path| {
                    checkout.file_at(commit, path)
                })
            }
            _ => toki_toolchain::required_toolchain(invocation, root),
        }
    }
}

impl LocalSource {
    /// Takes the snapshot that a run of `command` in `directory` would send. It includes the path
    /// dependencies outside the checkout that Cargo reaches from there.
    pub fn snapshot(
        &self,
        directory: &RelativePath,
        command: Option<&Command>,
    ) -> Result<Snapshot> {
        let (root, folder) = (self.checkout.root(), self.folder(directory));
        let none = &Environment::default();
        let start = StartingPoint { directory: &folder, environment: none, declared: none };
        self.snapshot_with(match command {
            Some(command) => Invocation::resolve(command, start).outside_paths(root)?,
            None => toki_cargo::outside_paths(root, &folder)?,
        })
    }

    /// Fails with `command_mismatch` unless the request `asked` is what typing `required` in the
    /// checkout's current folder asks for. The working tree must be the source of that request.
    pub fn require_command(
        &self,
        asked: &RequestDetails,
        required: &Command,
        variables: &Environment,
    ) -> Result<()> {
        let (root, directory) = (self.checkout.root(), self.checkout.directory());
        let resolve = |command| {
            let (directory, declared) = (&self.folder(directory), &Environment::default());
            let start = StartingPoint { directory, environment: variables, declared };
            let files = SentFiles::WorkingTree(&|file| self.leaves_out_config(file));
            Invocation::resolve_for_sending(command, start, SentSource { root, files })
        };
        let (ran, wanted) = (resolve(&asked.command), resolve(required));
        // An alias meant on the worker what it means here only if nothing but the source defines it.
        let is_expansion_known = *ran.requested_command() == asked.command
            && !asked.inputs.declared.iter().any(|input| input.name.starts_with("CARGO_ALIAS_"));
        let is_same = *wanted.requested_command() == asked.command
            || is_expansion_known && without_aliases(&ran) == without_aliases(&wanted);
        if is_same && asked.directory == *directory {
            return Ok(());
        }
        let describe = |command: &Command, directory: &RelativePath| match directory.as_str() {
            "" => format!("`{command}` in the repository's root"),
            folder => format!("`{command}` in {folder}"),
        };
        let message = format!(
            "the receipt is of another command\nreceipt   {}\nrequired  {}",
            describe(&asked.command, &asked.directory),
            describe(required, directory)
        );
        let hint = if is_same {
            "verify it from the folder that it ran in, or run the command here and save that receipt"
        } else {
            "run the required command and save its receipt; the arguments must match word for word"
        };
        Err(Problem::new(Code::CommandMismatch, message, hint))
    }

    /// Whether a snapshot of the working tree leaves out this configuration file of Cargo's.
    fn leaves_out_config(&self, file: &Path) -> bool {
        let is_included = self.config.include.iter().any(|pattern| pattern.contains(".cargo"));
        !is_included && self.checkout.ignores(file)
    }

    /// Returns the absolute path of a folder of the checkout.
    fn folder(&self, directory: &RelativePath) -> PathBuf {
        let root = self.checkout.root();
        directory.below(root).unwrap_or_else(|| root.to_owned())
    }
}
