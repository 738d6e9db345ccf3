//! The user's checkout, as the client sees it.

use std::path::Path;

use toki_model::{Branch, Code, IoContext, ObjectId, Problem, Project, RelativePath, Result};

use crate::{
    Snapshot, SnapshotOptions, git,
    listing::{from_native, to_relative},
    project,
    repository::Repository,
    snapshot,
};

/// A Git working tree on the client, and the folder within it where Toki was started.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub(crate) repository: Repository,
    directory: RelativePath,
}

impl Checkout {
    /// Finds the checkout that contains the folder `cwd`.
    pub fn discover(cwd: &Path) -> Result<Self> {
        let cwd = dunce::canonicalize(cwd).at("find", cwd)?;
        let what = format!("{} is not inside a Git checkout that Toki can use", cwd.display());
        let hint = "run Toki inside a checkout, or make one here with `git init`";
        let repository = Repository::discover(&cwd).map_err(|problem| {
            // Git's own advice stands for any other failure, such as a folder of another owner.
            match ["not a git repository", "work tree"]
                .iter()
                .any(|it| problem.message.contains(it))
            {
                true => git::reclassify(Code::NotARepository, &what, hint)(problem),
                false => problem,
            }
        })?;
        let below = (cwd.strip_prefix(repository.folder()))
            .map_err(|_| Problem::new(Code::NotARepository, what, hint))?;
        Ok(Self { directory: to_relative(&from_native(below))?, repository })
    }

    /// Returns the root of the working tree, with links resolved.
    pub fn root(&self) -> &Path {
        self.repository.folder()
    }

    /// Returns the folder that it was discovered from, relative to the root.
    pub fn directory(&self) -> &RelativePath {
        &self.directory
    }

    /// Returns the same checkout, as if Toki had been started in `directory`.
    pub fn in_directory(&self, directory: RelativePath) -> Self {
        Self { repository: self.repository.clone(), directory }
    }

    /// Returns the project's name, which is the same for all of a repository's clones and
    /// worktrees.
    pub fn project(&self) -> Result<Project> {
        project::derive(&self.repository)
    }

    /// Returns the branch that is checked out, if any. It reads `HEAD` itself where it can, to save
    /// starting Git.
    pub fn branch(&self) -> Option<Branch> {
        let repository = Some(&self.repository).filter(|it| !it.is_jj_workspace)?;
        let head = std::fs::read_to_string(repository.git_dir.join("HEAD")).ok()?;
        match head.trim_end().strip_prefix("ref: refs/heads/")? {
            // In a repository that uses reftables, the file is a placeholder.
            ".invalid" => {
                let name = repository.git().call("branch --show-current").run().ok()?;
                str::from_utf8(&name).ok()?.trim_end().parse().ok()
            }
            name => name.parse().ok(),
        }
    }

    /// Records the working tree as `git add -A` would, without Cargo's build output, and with lock
    /// files and what `options` adds.
    pub fn snapshot(&self, options: &SnapshotOptions) -> Result<Snapshot> {
        Snapshot::of_working_tree(&self.repository, options)
    }

    /// Records exactly the commit whose full id is `sha`, with the folders of
    /// [`SnapshotOptions::outside`] as they are on disk.
    pub fn commit(&self, sha: &str, options: &SnapshotOptions) -> Result<Snapshot> {
        let id = sha.to_ascii_lowercase().parse::<ObjectId>().ok();
        let id = id.filter(|id| id.format() == self.repository.format).ok_or_else(|| {
            Problem::new(
                Code::InvalidCommit,
                format!("{sha:?} is not the full name of a commit in this repository's format"),
                "give all its digits, as `git rev-parse HEAD` prints them",
            )
        })?;
        let commit = self.repository.commit(id.as_str())?.ok_or_else(|| {
            Problem::new(
                Code::UnknownCommit,
                format!("{} has no commit {id}", self.root().display()),
                "check the name, or get the commit with `git fetch`",
            )
        })?;
        Snapshot::of_commit(&self.repository, &commit, &snapshot::ClonedSubmodules, options)
    }

    /// Whether `HEAD` names this commit.
    pub fn is_at(&self, commit: &ObjectId) -> bool {
        self.repository.head().is_ok_and(|head| head.is_some_and(|head| head.id == *commit))
    }

    /// Whether the repository has this commit.
    pub fn has_commit(&self, commit: &ObjectId) -> bool {
        self.repository.commit(commit.as_str()).is_ok_and(|found| found.is_some())
    }

    /// Whether Git ignores the file at this absolute path.
    pub fn ignores(&self, path: &Path) -> bool {
        self.repository
            .git()
            .call("check-ignore -q --")
            .arg(path)
            .run_query()
            .is_ok_and(|answer| answer.is_some())
    }

    /// Returns the contents of the file at `path`, relative to the root, in a commit. Returns
    /// `None` if that is not a file.
    pub fn file_at(&self, commit: &ObjectId, path: &Path) -> Result<Option<Vec<u8>>> {
        let name = [commit.as_str().as_bytes(), b":", &from_native(path), b"\n"].concat();
        let printed =
            self.repository.git().call("cat-file --batch=%(objecttype)").input(name).run()?;
        Ok(printed
            .strip_prefix(b"blob\n")
            .and_then(|rest| rest.strip_suffix(b"\n"))
            .map(<[u8]>::to_vec))
    }

    /// Returns the id of the blob that a snapshot would send for `path`, or `None` if no file is
    /// there.
    pub fn object_of(&self, path: &RelativePath) -> Result<Option<ObjectId>> {
        snapshot::object_of(&self.repository, path)
    }

    /// Whether `path` holds the blob `sent`, as a snapshot would record it or byte for byte. With no
    /// blob, it is whether no file is there.
    pub fn holds(&self, path: &RelativePath, sent: Option<&ObjectId>) -> Result<bool> {
        let is_verbatim = || {
            let file = std::fs::File::open(path.below(self.root())?).ok()?;
            let hash = self.repository.git().call("hash-object --no-filters --stdin");
            Some(&hash.stdin_from(file).object().ok()? == sent?)
        };
        Ok(self.object_of(path)?.as_ref() == sent || is_verbatim() == Some(true))
    }
}
