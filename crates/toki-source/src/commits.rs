//! Reads a checkout's commits, branches and worktrees. It changes none of them.

use std::path::PathBuf;

use bstr::ByteSlice;
use toki_model::{Branch, Code, ObjectId, Problem, Result};

use crate::{Checkout, git, listing::to_native};

/// A commit of a range.
#[derive(Clone, Debug)]
pub struct ListedCommit {
    /// Its full name.
    pub id: ObjectId,
    /// Its parents, which need not be in the range.
    pub parents: Vec<ObjectId>,
}

impl Checkout {
    /// Returns the commit that a revision such as `main` or `HEAD~3` names.
    pub fn resolve(&self, revision: &str) -> Result<ObjectId> {
        let is_one_line = !revision.is_empty() && !revision.contains('\n');
        let commit = is_one_line.then(|| self.repository.commit(&format!("{revision}^{{commit}}")));
        commit.transpose()?.flatten().map(|commit| commit.id).ok_or_else(|| {
            Problem::new(
                Code::UnknownCommit,
                format!("{revision:?} names no commit in {}", self.root().display()),
                "give a branch, a tag or a commit; `git fetch` gets those of a remote",
            )
        })
    }

    /// Returns `commit`, or else `HEAD`, and its nearest ancestors: `count` in all, newest first. There
    /// are none before the first commit.
    pub fn recent_commits(&self, commit: Option<&ObjectId>, count: usize) -> Vec<ObjectId> {
        let list = self.repository.git().call("rev-list").arg(format!("--max-count={count}"));
        let printed = list.arg(commit.map_or("HEAD", ObjectId::as_str)).arg("--").run();
        printed
            .and_then(|printed| printed.lines().map(git::object_id).collect())
            .unwrap_or_default()
    }

    /// Returns the commits that `last` has and `base` lacks, parents first.
    pub fn commits_between(&self, base: &ObjectId, last: &ObjectId) -> Result<Vec<ListedCommit>> {
        let list = self.repository.git().call("rev-list --topo-order --reverse --parents");
        let listed = |line: &[u8]| {
            let mut ids = line.split_str(" ").map(git::object_id);
            Ok(ListedCommit {
                id: ids.next().ok_or_else(|| git::unexpected(line))??,
                parents: ids.collect::<Result<_>>()?,
            })
        };
        list.arg(format!("{base}..{last}")).arg("--").run()?.lines().map(listed).collect()
    }

    /// Returns the nearest ancestor of `commit`, or that commit itself, which one of `others` has too.
    pub fn merge_base(&self, commit: &ObjectId, others: &[ObjectId]) -> Result<Option<ObjectId>> {
        let git = self.repository.git().call("merge-base");
        let git = [commit].into_iter().chain(others).fold(git, |git, it| git.arg(it.as_str()));
        git.run_query()?.map(|printed| git::object_id(printed.trim_ascii())).transpose()
    }

    /// Returns the tips of the branches that changes usually start from, other than the one that is
    /// checked out: each remote's default branch, and any called `main`, `master` or `trunk`.
    pub fn main_branches(&self) -> Result<Vec<ObjectId>> {
        let list = self
            .repository
            .git()
            .call("for-each-ref --format=%(objectname)%(HEAD) refs/remotes/*/HEAD");
        let with_name = |git: git::Git, name| {
            git.arg(format!("refs/heads/{name}")).arg(format!("refs/remotes/*/{name}"))
        };
        let printed = ["main", "master", "trunk"].into_iter().fold(list, with_name).run()?;
        printed.lines().filter_map(|line| line.strip_suffix(b" ")).map(git::object_id).collect()
    }

    /// Returns the first line of a commit's message.
    pub fn subject_of(&self, commit: &ObjectId) -> Result<String> {
        let show =
            self.repository.git().call("log -1 --no-show-signature --encoding=UTF-8 --format=%s");
        Ok(show.arg(commit.as_str()).arg("--").run()?.trim_ascii().to_str_lossy().into_owned())
    }

    /// Returns whether the repository has a branch of this name, as its own or as a remote's.
    pub fn has_branch(&self, branch: &Branch) -> Result<bool> {
        let list = self.repository.git().call("for-each-ref --format=%(refname)");
        let printed = list
            .arg(format!("refs/heads/{branch}"))
            .arg(format!("refs/remotes/*/{branch}"))
            .run()?;
        // A pattern also matches the branches below it.
        Ok(printed.lines().any(|name| name.ends_with(format!("/{branch}").as_bytes())))
    }

    /// Returns whether the repository has this commit, but no branch or tag leads to it any more.
    pub fn has_abandoned(&self, commit: &ObjectId) -> Result<bool> {
        let list =
            self.repository.git().call("for-each-ref --count=1 --contains").arg(commit.as_str());
        Ok(self.has_commit(commit) && list.run()?.is_empty())
    }

    /// Returns the roots of the worktrees that are on `branch`, or with none, on no branch.
    pub fn worktrees_on(&self, branch: Option<&Branch>) -> Result<Vec<PathBuf>> {
        let wanted =
            branch.map_or_else(|| "detached".to_owned(), |it| format!("branch refs/heads/{it}"));
        let printed = self.repository.git().call("worktree list --porcelain").run()?;
        let on_it =
            printed.split_str("\n\n").filter(|it| it.lines().any(|line| line == wanted.as_bytes()));
        Ok(on_it
            .filter_map(|it| it.lines().next()?.strip_prefix(b"worktree "))
            .map(to_native)
            .collect())
    }
}
