//! What the collector tells the hooks: their names, and a file beside them.

use std::{
    env::consts::EXE_SUFFIX,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Digest, Environment};

use super::json_file;
use crate::ShardPlan;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Hook {
    /// Stands in front of the settings's runner with this index.
    Runner(usize),
    Rustdoc,
    /// Starts Cargo, and then the suites that Cargo asked for, at once.
    Parallel,
    /// Runs one of those suites.
    Queued,
    /// Answers the traced calls of the processes that an observed suite leaves.
    Responder,
}

impl Hook {
    const RUNNER: &str = "toki-hook-runner-";
    const NAMES: [(Self, &str); 4] = [
        (Self::Rustdoc, "toki-hook-rustdoc"),
        (Self::Parallel, "toki-hook-parallel"),
        (Self::Queued, "toki-hook-queued"),
        (Self::Responder, "toki-hook-responder"),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        match name.strip_prefix(Self::RUNNER) {
            Some(index) => index.parse().ok().map(Self::Runner),
            None => Self::NAMES.iter().find(|(_, known)| *known == name).map(|(hook, _)| *hook),
        }
    }

    /// From the hooks' folder.
    pub(crate) fn relative_path(self) -> String {
        match self {
            Self::Runner(index) => format!("./{}{index}{EXE_SUFFIX}", Self::RUNNER),
            _ => {
                let named = Self::NAMES.iter().find(|(hook, _)| *hook == self);
                format!("./{}{EXE_SUFFIX}", named.expect("every other hook has a name").1)
            }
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
    /// Whether a suite may be left out or run later, so that the hooks must [tag](super::Tag) it.
    pub(crate) tags_suites: bool,
    /// None unless the suites run at once.
    pub(crate) parallel: Option<ParallelSettings>,
    /// None unless suites are observed, and unchanged ones left out.
    pub(crate) changed: Option<ChangedSettings>,
    /// None unless the command is a member of a sharded run.
    pub(crate) shard: Option<ShardSettings>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ShardSettings {
    pub(crate) plan: ShardPlan,
    /// Whether each suite runs once. With several targets, it may have other tests on each.
    pub(crate) has_one_target: bool,
    /// The machine's folder of locks, by which the parts of a test binary can take turns.
    pub(crate) locks: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ParallelSettings {
    /// Whether no suite starts once one has failed.
    pub(crate) fails_fast: bool,
    /// Whether the command's stdout is a terminal, on which libtest would use colours.
    pub(crate) is_terminal: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangedSettings {
    /// The digest of the platform and the tools.
    pub(crate) tools: Digest,
    /// The repository's root, as the command sees it.
    pub(crate) root: PathBuf,
    /// The file of the machine's cache of digests.
    pub(crate) digest_cache: PathBuf,
}

impl ChangedSettings {
    /// Returns a path for a message: from the repository's root, if it is inside that.
    pub(super) fn shown(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&self.root).ok().filter(|it| !it.as_os_str().is_empty());
        format!("{:?}", relative.unwrap_or(path))
    }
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

    pub(crate) fn save(&self, folder: &Path) -> io::Result<()> {
        json_file::save(folder, Self::FILE, self)
    }

    pub(super) fn load(folder: &Path) -> io::Result<Self> {
        json_file::load(&folder.join(Self::FILE))
    }
}
