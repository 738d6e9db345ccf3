//! What a plan needs to know about its command: whether it is accepted, which files it reads, and
//! which toolchain it needs.
//!
//! No other module of this crate looks at a command's arguments or at Cargo's configuration.

use std::path::{Path, PathBuf};

use toki_model::{
    Command, Environment, GitSource, RelativePath, Request, Result, Source, ToolchainRequirement,
};
use toki_source::Snapshot;

use crate::source::LocalSource;

/// Fails if Toki does not run this command, as far as that can be told without a checkout.
pub fn check_command(command: &Command) -> Result<()> {
    command.operation().map(drop)
}

/// An accepted command that is to run against a local source.
pub(crate) struct LocalCommand<'a> {
    /// The command as it is submitted.
    pub(crate) command: Command,
    source: &'a LocalSource,
    /// The user's variables.
    variables: &'a Environment,
}

impl<'a> LocalCommand<'a> {
    /// Checks that `command` is accepted, and that its arguments name no file outside the source.
    pub(crate) fn new(
        command: Command,
        source: &'a LocalSource,
        variables: &'a Environment,
    ) -> Result<Self> {
        check_command(&command)?;
        command.check_inputs(source.checkout.directory())?;
        Ok(Self { command, source, variables })
    }

    /// Takes a snapshot of the source, with the path dependencies that the command reaches.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.source.snapshot(self.source.checkout.directory(), Some(&self.command))
    }

    /// Returns the configuration files that local Cargo would read and that the source leaves out.
    ///
    /// Those in Cargo's home do not count: they describe this machine, and the worker has its own.
    pub(crate) fn config_files_not_sent(&self) -> Vec<PathBuf> {
        let LocalSource { checkout, config, commit, .. } = self.source;
        if self.command.program != "cargo" || commit.is_some() {
            return Vec::new();
        }
        let root = checkout.root();
        let Some(start) = checkout.directory().below(root) else { return Vec::new() };
        let homes =
            self.variables.iter().filter(|(name, _)| ["HOME", "USERPROFILE"].contains(name));
        let cargo_home = toki_cargo::cargo_home(&start, &homes.collect::<Environment>());
        let is_included = config.include.iter().any(|pattern| pattern.contains(".cargo"));
        start
            .ancestors()
            .map(|folder| folder.join(".cargo"))
            .filter(|folder| Some(folder) != cargo_home.as_ref())
            .filter_map(|folder| toki_cargo::config_file_in(&folder))
            .filter(|file| !file.starts_with(root) || (!is_included && checkout.ignores(file)))
            .collect()
    }

    /// Returns the toolchain that `request` needs, going by the toolchain files in its source.
    pub(crate) fn toolchain(&self, request: &Request) -> Result<ToolchainRequirement> {
        let checkout = &self.source.checkout;
        let (command, start) = (request.toolchain_command(), Path::new(request.directory.as_str()));
        match &request.source {
            Source::Git(GitSource { commit: Some(commit), .. }) if self.source.commit.is_some() => {
                toki_toolchain::required_toolchain_with(&command, start, |path| {
                    checkout.file_at(commit, path)
                })
            }
            _ => toki_toolchain::required_toolchain(&command, start, checkout.root()),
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
        let root = self.checkout.root();
        let start = directory.below(root).unwrap_or_else(|| root.to_owned());
        let cargo = command.filter(|command| command.program == "cargo");
        let args = cargo.map_or(&[][..], |cargo| &cargo.args);
        self.snapshot_with(toki_cargo::outside_paths_of_command(root, &start, args)?)
    }
}
