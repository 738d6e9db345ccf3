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

#[derive(Clone, Debug)]
pub struct Checkout {
    repository: Repository,
    directory: RelativePath,
}

impl Checkout {
    /// The checkout that holds the folder `cwd`.
    pub fn discover(cwd: &Path) -> Result<Self> {
        let cwd = dunce::canonicalize(cwd).at("find", cwd)?;
        let what = format!("{} is not inside a Git checkout that Toki can use", cwd.display());
        let hint = "run Toki inside a checkout, or make one here with `git init`";
        let repository =
            Repository::around(&cwd).map_err(git::meaning(Code::NotARepository, &what, hint))?;
        let below = (cwd.strip_prefix(repository.folder()))
            .map_err(|_| Problem::new(Code::NotARepository, what, hint))?;
        Ok(Self { directory: to_relative(&from_native(below))?, repository })
    }

    /// The root of the working tree, with links resolved.
    pub fn root(&self) -> &Path {
        self.repository.folder()
    }

    /// Where it was discovered from, below the root.
    pub fn directory(&self) -> &RelativePath {
        &self.directory
    }

    /// A name on which the repository's clones and worktrees agree.
    pub fn project(&self) -> Result<Project> {
        project::derive(&self.repository)
    }

    /// The branch that is checked out. Reading the file spares every run a process.
    pub fn branch(&self) -> Option<Branch> {
        let head = std::fs::read_to_string(self.repository.git_dir.join("HEAD")).ok()?;
        // Where refs are kept in tables, the file is a dummy that names this.
        head.trim_end()
            .strip_prefix("ref: refs/heads/")
            .filter(|it| *it != ".invalid")?
            .parse()
            .ok()
    }

    /// The working tree as `git add -A` would record it, and the extras.
    pub fn snapshot(&self, options: &SnapshotOptions) -> Result<Snapshot> {
        Snapshot::of_working_tree(&self.repository, options)
    }

    /// Exactly the commit with the full name `sha`, and [`SnapshotOptions::outside`] as it is now.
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
        Snapshot::of_commit(&self.repository, &commit, &snapshot::AsCloned, options)
    }

    /// Whether `HEAD` names this commit.
    pub fn is_at(&self, commit: &ObjectId) -> bool {
        self.repository.head().is_ok_and(|head| head.is_some_and(|head| head.id == *commit))
    }

    pub fn has_commit(&self, commit: &ObjectId) -> bool {
        self.repository.commit(commit.as_str()).is_ok_and(|found| found.is_some())
    }

    /// Whether Git ignores the file at this absolute path.
    pub fn ignores(&self, path: &Path) -> bool {
        self.repository
            .git()
            .call("check-ignore -q --")
            .arg(path)
            .ask()
            .is_ok_and(|answer| answer.is_some())
    }

    /// What a commit holds at `path`, from the root; none unless that is a file.
    pub fn file_at(&self, commit: &ObjectId, path: &Path) -> Result<Option<Vec<u8>>> {
        let name = [commit.as_str().as_bytes(), b":", &from_native(path), b"\n"].concat();
        let printed =
            self.repository.git().call("cat-file --batch=%(objecttype)").input(name).run()?;
        Ok(printed
            .strip_prefix(b"blob\n")
            .and_then(|rest| rest.strip_suffix(b"\n"))
            .map(<[u8]>::to_vec))
    }

    /// The object that the file at `path` would be sent as now; none if nothing is there.
    pub fn object_of(&self, path: &RelativePath) -> Result<Option<ObjectId>> {
        snapshot::object_of(&self.repository, path)
    }
}
