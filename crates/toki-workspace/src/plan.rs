//! The description of a command that needs a workspace.

use std::ffi::OsString;

use toki_model::{Command, Environment, Project, RelativePath, WorkspaceMode};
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
}
