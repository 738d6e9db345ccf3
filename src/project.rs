//! The local project: a checkout on this machine, with its `toki.toml`.

use std::{
    env,
    path::{Path, PathBuf},
};

use toki_model::{Command, IoContext, Project, RelativePath, Result};
use toki_run::LocalSource;
use toki_source::{Checkout, Snapshot};

use crate::{config::Config, home::Home};

/// A Git checkout and the configuration at its root.
pub(crate) struct LocalProject {
    pub(crate) checkout: Checkout,
    pub(crate) config: Config,
}

impl LocalProject {
    /// Opens the project around the current folder.
    pub(crate) fn find() -> Result<Self> {
        Self::open(&current_folder()?)
    }

    /// Opens the project around `folder`.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let checkout = Checkout::discover(folder)?;
        Ok(Self { config: Config::load(checkout.root())?, checkout })
    }

    /// Returns the project's name: the one in `toki.toml`, or else one derived from the repository.
    pub(crate) fn project(&self) -> Result<Project> {
        self.config.defaults.project.clone().map_or_else(|| self.checkout.project(), Ok)
    }

    /// Returns `commit`, or else the working tree, as the source of a run.
    pub(crate) fn source(&self, home: &Home, commit: Option<&str>) -> LocalSource {
        LocalSource {
            checkout: self.checkout.clone(),
            commit: commit.map(str::to_owned),
            config: self.config.source.clone(),
            cache_folder: home.snapshots(),
        }
    }

    /// Takes the snapshot of `commit`, or else of the working tree, that a run of `command` in
    /// `directory` would send.
    pub(crate) fn snapshot(
        &self,
        home: &Home,
        commit: Option<&str>,
        directory: &RelativePath,
        command: Option<&Command>,
    ) -> Result<Snapshot> {
        self.source(home, commit).snapshot(directory, command)
    }
}

/// Returns the checkout around the current folder, without reading its `toki.toml`.
pub(crate) fn discover() -> Result<Checkout> {
    Checkout::discover(&current_folder()?)
}

/// Returns the process's current folder.
pub(crate) fn current_folder() -> Result<PathBuf> {
    env::current_dir().at("find", "the current folder")
}
