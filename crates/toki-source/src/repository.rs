//! Locates and reads a Git repository that belongs to the user or the operator. It is never
//! written.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use toki_model::{Code, ObjectFormat, ObjectId, Problem, Result};

use crate::{
    git::{self, Git},
    jj,
    listing::to_native,
};

/// The folders and object format of a Git repository.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    /// The root of the working tree. It is absent if the repository is bare, or only its objects
    /// matter.
    pub(crate) work_tree: Option<PathBuf>,
    pub(crate) git_dir: PathBuf,
    /// The Git folder that all its linked worktrees share.
    pub(crate) common_dir: PathBuf,
    pub(crate) format: ObjectFormat,
    /// Whether the working tree is a workspace of jj, to which Git's `HEAD` does not belong.
    pub(crate) is_jj_workspace: bool,
    /// Variables to add to its Git commands, such as the operator's credentials.
    pub(crate) env: Vec<(OsString, OsString)>,
}

/// A commit and its tree.
#[derive(Clone, Debug)]
pub(crate) struct Commit {
    pub(crate) id: ObjectId,
    pub(crate) tree: ObjectId,
}

/// The Git command whose output [`Repository::parse`] reads.
const LOCATE: &str =
    "rev-parse --path-format=absolute --show-object-format --git-dir --git-common-dir";

impl Repository {
    /// Finds the repository whose working tree contains `folder`.
    pub(crate) fn discover(folder: &Path) -> Result<Self> {
        let Some((root, git_dir)) = jj::workspace_of(folder) else {
            return Self::parse(&Git::user(folder).call(LOCATE).arg("--show-toplevel").run()?);
        };
        let variables = [("GIT_DIR", &git_dir), ("GIT_WORK_TREE", &root)];
        let env = variables.map(|(name, path)| (name.into(), path.into())).into();
        // Git checks a repository's owner only when it finds the repository itself.
        let found = Git::user(&git_dir).set("safe.bareRepository", "all").call(LOCATE).run()?;
        Ok(Self { work_tree: Some(root), is_jj_workspace: true, env, ..Self::parse(&found)? })
    }

    /// Opens the repository with exactly this Git folder.
    pub(crate) fn at(git_dir: &Path) -> Result<Self> {
        Self::parse(&Self::git_without_work_tree(git_dir).call(LOCATE).run()?)
    }

    /// Starts a Git command that ignores the configured working tree. A submodule's configuration
    /// may name one that has been deleted, which would make Git fail.
    fn git_without_work_tree(git_dir: &Path) -> Git {
        let folder = if git_dir.is_dir() { git_dir } else { git_dir.parent().unwrap_or(git_dir) };
        Git::user(folder).env("GIT_DIR", git_dir).env("GIT_WORK_TREE", folder)
    }

    fn parse(output: &[u8]) -> Result<Self> {
        let lines: Vec<_> = output.lines().collect();
        // `git rev-parse` prints an option that it does not know.
        if output.starts_with(b"--") {
            let hint = "install Git 2.32 or later, first on the PATH";
            return Err(Problem::new(Code::GitFailed, "this Git is too old for Toki", hint));
        }
        let [format, git_dir, common_dir, ref work_tree @ ..] = lines[..] else {
            return Err(git::unexpected(output));
        };
        if work_tree.len() > 1 {
            let message = "the repository's path contains a line break";
            return Err(Problem::new(Code::PathUnsupported, message, "rename that folder"));
        }
        Ok(Self {
            work_tree: work_tree.first().map(|path| to_native(path)),
            git_dir: to_native(git_dir),
            common_dir: to_native(common_dir),
            format: format.to_str_lossy().parse().map_err(|_| git::unexpected(format))?,
            is_jj_workspace: false,
            env: Vec::new(),
        })
    }

    /// Returns the folder in which its commands run: the working tree, or else the Git folder.
    pub(crate) fn folder(&self) -> &Path {
        self.work_tree.as_deref().unwrap_or(&self.git_dir)
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Whether it is a partial clone, in which Git may have to fetch objects on demand.
    pub(crate) fn is_partial(&self) -> bool {
        let mut packs = self.objects().join("pack").read_dir().into_iter().flatten().flatten();
        packs.any(|file| file.file_name().as_encoded_bytes().ends_with(b".promisor"))
    }

    /// Starts a Git command in this repository, with the user's configuration.
    pub(crate) fn git(&self) -> Git {
        let git = match &self.work_tree {
            Some(root) => Git::user(root),
            None => Self::git_without_work_tree(&self.git_dir),
        };
        self.env.iter().fold(git, |git, (name, value)| git.env(name, value))
    }

    /// Returns the path of the working tree's index. A workspace of jj has none.
    pub(crate) fn index(&self) -> Option<PathBuf> {
        (!self.is_jj_workspace).then(|| self.git_dir.join("index"))
    }

    /// Returns the commit that `HEAD` names, or `None` before the first commit and in a workspace of jj.
    pub(crate) fn head(&self) -> Result<Option<Commit>> {
        if self.is_jj_workspace { Ok(None) } else { self.commit("HEAD") }
    }

    /// Returns the commit with this name, or `None` if it is missing or is a tag, tree or blob.
    pub(crate) fn commit(&self, name: &str) -> Result<Option<Commit>> {
        let output = self.git().call("cat-file --batch").input(format!("{name}\n")).run()?;
        let words: Vec<_> = output.fields_with(|c| c == ' ' || c == '\n').take(5).collect();
        let [id, b"commit", _, b"tree", tree] = words[..] else { return Ok(None) };
        Ok(Some(Commit { id: git::object_id(id)?, tree: git::object_id(tree)? }))
    }
}
