//! The description of a command that needs a workspace.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use toki_model::{
    Command, Digest, Environment, ObjectId, Project, RelativePath, SourceId, WorkspaceMode,
};
use toki_source::Tree;

/// A command, with the source and the settings that its workspace must have.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    /// The project whose warm workspaces may be reused.
    pub project: &'a Project,
    /// The source to place.
    pub tree: &'a dyn Tree,
    /// Whether earlier build output may be reused.
    pub mode: WorkspaceMode,
    /// The command, as its request has it.
    pub command: &'a Command,
    /// The folder in which the command starts, from the repository's root.
    pub directory: &'a RelativePath,
    /// The command's complete environment. Each value of a variable that can affect a build gets a
    /// workspace of its own, so leave out whatever differs for every attempt.
    pub environment: &'a [(OsString, OsString)],
    /// The part of the environment that the request declared.
    pub declared: &'a Environment,
    /// The paths at which earlier runs' files are kept, from the repository's root.
    pub keep: &'a [RelativePath],
    /// The digest that identifies the client's checkout, if the request has one.
    pub checkout: Option<Digest>,
    /// Why the command may not see its workspace at the project's fixed path, if it may not.
    pub fixed_path: Result<(), &'a str>,
    /// Where to get a seed if this machine has no output to start from.
    pub seeds: Option<&'a dyn SeedSource>,
    /// Called again and again while the command waits for another's first build, to clone it.
    /// Returning false ends the wait.
    pub on_wait: &'a dyn Fn() -> bool,
}

impl Plan<'_> {
    /// Returns the paths of `keep`, relative to the base.
    pub(crate) fn kept_paths(&self) -> Vec<PathBuf> {
        self.keep.iter().filter_map(|path| path.below(self.tree.root())).collect()
    }
}

/// What a seed is chosen by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SeedLabel {
    /// The project that it serves.
    pub project: Project,
    /// The digest of the tools, the system, the processor and the variables. It must match.
    pub key: Digest,
    /// The digest of the kind of build, such as a release build of tests. A match is better.
    pub command: Digest,
    /// The source that was built.
    pub source: SourceId,
    /// The commit that `HEAD` named.
    pub commit: Option<ObjectId>,
}

/// A store of the build output of other machines.
pub trait SeedSource {
    /// Creates `folder` with the verified contents of the best seed, and returns the seed's id. If it
    /// returns none, the caller deletes whatever is there.
    fn download(&self, wanted: &SeedLabel, folder: &Path) -> Option<Digest>;
}
