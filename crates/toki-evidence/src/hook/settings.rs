//! What the collector tells the hooks: their names, and a file beside them.

use std::{
    env::consts::EXE_SUFFIX,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::Environment;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hook {
    /// Stands in front of the settings's runner with this index.
    Runner(usize),
    Rustdoc,
}

impl Hook {
    const RUNNER: &str = "toki-hook-runner-";
    const RUSTDOC: &str = "toki-hook-rustdoc";

    pub(super) fn named(name: &str) -> Option<Self> {
        match name.strip_prefix(Self::RUNNER) {
            Some(index) => index.parse().ok().map(Self::Runner),
            None => (name == Self::RUSTDOC).then_some(Self::Rustdoc),
        }
    }

    /// From the hooks' folder.
    pub(crate) fn relative_path(self) -> String {
        match self {
            Self::Runner(index) => format!("./{}{index}{EXE_SUFFIX}", Self::RUNNER),
            Self::Rustdoc => format!("./{}{EXE_SUFFIX}", Self::RUSTDOC),
        }
    }

    /// Spelt as Cargo prints it.
    pub(crate) fn path(self, folder: &Path) -> PathBuf {
        folder.join(self.relative_path())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Settings {
    pub(crate) messages: Messages,
    /// For each of Toki's runners, the user's program and arguments, or nothing.
    pub(crate) runners: Vec<Vec<String>>,
    pub(crate) rustdoc: PathBuf,
    /// The user's values of the variables that name a hook.
    pub(crate) restored: Vec<(String, Option<String>)>,
    /// The variables that test binaries and doctests get, and Cargo does not.
    pub(crate) test_variables: Environment,
    /// What libtest prints on stderr when it gets `--logfile`; none if Toki cannot give it that option.
    pub(crate) log_warning: Option<String>,
}

/// The `--message-format` that the user asked for. Cargo always gets JSON.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Messages {
    Human,
    Short,
    Json,
}

impl Messages {
    /// The `--error-format` that Cargo gives rustdoc.
    pub(crate) fn error_format(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Short => "short",
            Self::Json => "json",
        }
    }
}

impl Settings {
    const FILE: &str = "settings.json";

    /// Writes the settings to a file that only its owner can read, since a variable may be a secret.
    pub(crate) fn save(&self, folder: &Path) -> io::Result<()> {
        let file = NamedTempFile::new_in(folder)?;
        fs::write(file.path(), serde_json::to_vec(self)?)?;
        file.persist(folder.join(Self::FILE))?;
        Ok(())
    }

    pub(super) fn load(folder: &Path) -> io::Result<Self> {
        let path = folder.join(Self::FILE);
        let settings = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        settings
            .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
    }
}
