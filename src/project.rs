//! The checkout that the user is in, with its `toki.toml`.

use std::{env, path::Path};

use toki_model::{Command, Digest, Digester, IoContext, Project, RelativePath, Result};
use toki_source::{Checkout, Snapshot, SnapshotOptions};

use crate::{config::Config, home::Home};

pub(crate) struct Here {
    pub(crate) checkout: Checkout,
    pub(crate) config: Config,
}

impl Here {
    pub(crate) fn find() -> Result<Self> {
        let checkout = discover()?;
        Ok(Self { config: Config::load(checkout.root())?, checkout })
    }

    pub(crate) fn project(&self) -> Result<Project> {
        self.config.defaults.project.clone().map_or_else(|| self.checkout.project(), Ok)
    }

    /// The working tree or a commit, with all that `command` reaches from `directory`.
    pub(crate) fn snapshot(
        &self,
        home: &Home,
        commit: Option<&str>,
        directory: &RelativePath,
        command: Option<&Command>,
    ) -> Result<Snapshot> {
        let root = self.checkout.root();
        let start = directory.below(root).unwrap_or_else(|| root.to_owned());
        let cargo = command.filter(|command| command.program == "cargo");
        let defaults = SnapshotOptions::new(home.snapshots());
        let options = SnapshotOptions {
            include: self.config.include.clone(),
            outside: toki_cargo::outside_paths_of_command(
                root,
                &start,
                cargo.map_or(&[], |cargo| &cargo.args),
            )?,
            history: self.config.history,
            max_files: self.config.max_files.unwrap_or(defaults.max_files),
            max_bytes: self.config.max_size.map_or(defaults.max_bytes, |size| size.0),
            ..defaults
        };
        toki_blob::create_private_folder(&options.scratch)?;
        match commit {
            Some(commit) => self.checkout.commit(commit, &options),
            None => self.checkout.snapshot(&options),
        }
    }
}

pub(crate) fn discover() -> Result<Checkout> {
    Checkout::discover(&env::current_dir().at("find", "the current folder")?)
}

/// Tells this checkout from all others, without giving its path away.
pub(crate) fn checkout_key(root: &Path) -> Digest {
    Digester::new("toki.checkout/v1")
        .field(gethostname::gethostname().as_encoded_bytes())
        .field(root.as_os_str().as_encoded_bytes())
        .finish()
}
