//! Finds the Git repository behind a workspace of Jujutsu (jj) that has no `.git` of its own.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// The name of the folder in which jj keeps a workspace's state.
pub(crate) const FOLDER: &str = ".jj";

/// Returns the root of the workspace that contains `folder`, and the Git folder that holds its
/// objects. Returns `None` if the nearest checkout is Git's, or is both.
pub(crate) fn workspace_of(folder: &Path) -> Option<(PathBuf, PathBuf)> {
    let has = |root: &Path, name| root.join(name).exists();
    let root = folder.ancestors().find(|root| has(root, ".git") || has(root, FOLDER))?;
    let state = (!has(root, ".git")).then(|| root.join(FOLDER))?;
    // In any but the first workspace, `repo` is a file that names the first one's folder.
    let repo =
        fs::read_to_string(state.join("repo")).map_or(state.join("repo"), |it| state.join(it));
    let store = repo.join("store");
    let git_dir = store.join(fs::read_to_string(store.join("git_target")).ok()?);
    Some((root.to_owned(), dunce::canonicalize(git_dir).ok()?))
}
