//! Fetches a commit into the store from a repository that the operator configured.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
};

use tempfile::TempDir;
use toki_model::{Code, Digester, GitSource, IoContext, ObjectId, Problem, Result};

use crate::{
    Snapshot, SnapshotOptions, Store, bare, git, project,
    repository::Repository,
    snapshot::{ClonedSubmodules, Submodule, SubmoduleFinder},
};

impl Store {
    /// Fetches a commit, its submodules and its LFS files from a path or URL into the store. `env`
    /// is added to Git's environment. Nothing prompts, and no error shows a credential.
    pub fn fetch(
        &self,
        location: &str,
        commit: &ObjectId,
        env: &[(OsString, OsString)],
    ) -> Result<GitSource> {
        self.fetch_commit(location, commit, env).map_err(|problem| Problem {
            message: redact(&problem.message, location, env),
            ..problem
        })
    }

    fn fetch_commit(
        &self,
        location: &str,
        id: &ObjectId,
        env: &[(OsString, OsString)],
    ) -> Result<GitSource> {
        let key =
            Digester::new("toki.source.fetched/v1").field(location).field(id.as_str()).finish();
        let source_file = || self.packs.find(&key).map(|index| index.with_extension("json"));
        let stored_source = || serde_json::from_slice(&fs::read(source_file()?).ok()?).ok();
        if let Some(source) = stored_source().filter(|_| self.has_pack(&key)) {
            return Ok(source);
        }

        let folder = bare::temporary_folder_in(&self.root.join("tmp"))?;
        let fetcher =
            RemoteFetcher { folder, env: without_prompts(env), locations: RefCell::default() };
        let repository = fetcher.open(location, id, true)?;
        let commit = repository.commit(id.as_str())?.ok_or_else(|| {
            Problem::new(
                Code::UnknownCommit,
                format!("the worker's repository has no commit {id}"),
                "check the name, and push the commit or update the mirror",
            )
        })?;
        let options = SnapshotOptions::new(fetcher.folder.path().join("scratch"));
        let snapshot = Snapshot::of_commit(&repository, &commit, &fetcher, &options)?;
        self.import(&key, snapshot.pack(&[])?.file.path())?;
        if let (Some(source_file), Ok(text)) =
            (source_file(), serde_json::to_vec(snapshot.source()))
        {
            // If this file is missing or incomplete, the commit is just fetched again.
            _ = fs::write(source_file, text);
        }
        Ok(snapshot.source().clone())
    }
}

/// Opens local repositories in place, and fetches remote ones into a temporary folder.
struct RemoteFetcher {
    folder: TempDir,
    env: Vec<(OsString, OsString)>,
    /// The path or URL of each repository, by its Git folder.
    locations: RefCell<HashMap<PathBuf, String>>,
}

impl RemoteFetcher {
    /// Returns a repository that has the commit if `location` does. The operator's own locations
    /// are `trusted`; one from `.gitmodules` may use only the protocols that Git allows for
    /// submodules.
    fn open(&self, location: &str, commit: &ObjectId, trusted: bool) -> Result<Repository> {
        let repository = match local_path(location) {
            Some(path) => self.open_local(&path::absolute(path).at("find", path)?)?,
            None => self.download(location, commit, trusted)?,
        };
        self.locations.borrow_mut().insert(repository.git_dir.clone(), location.to_owned());
        Ok(repository)
    }

    fn open_local(&self, path: &Path) -> Result<Repository> {
        let opened = if path.join(".git").exists() {
            Repository::discover(path)
        } else {
            Repository::at(path)
        };
        Ok(Repository { env: self.env.clone(), ..opened.map_err(unreadable)? })
    }

    /// Fetches `commit` from `url` into a new temporary repository.
    fn download(&self, url: &str, commit: &ObjectId, trusted: bool) -> Result<Repository> {
        let git_dir = bare::temporary_folder_in(self.folder.path())?.keep().join("fetched.git");
        bare::create(&git_dir, commit.format(), "", self.folder.path())?;
        let repository = self.open_local(&git_dir)?;
        let fetch = || {
            (remote(&repository, url)
                .env("GIT_PROTOCOL_FROM_USER", if trusted { "1" } else { "0" }))
            .call("fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc")
        };
        // Some servers serve only commits that a ref names, and some do not support shallow
        // fetches.
        if fetch().arg("--depth=1").arg("origin").arg(commit.as_str()).run().is_err() {
            fetch().arg("origin").arg("+refs/*:refs/fetched/*").run().map_err(unreadable)?;
        }
        Ok(repository)
    }

    fn location_of(&self, repository: &Repository) -> String {
        self.locations.borrow().get(&repository.git_dir).cloned().unwrap_or_default()
    }
}

impl SubmoduleFinder for RemoteFetcher {
    fn find(&self, parent: &Repository, submodule: &Submodule<'_>) -> Result<Option<Repository>> {
        let cloned = ClonedSubmodules.find(parent, submodule)?;
        let Some(url) = &submodule.url else { return Ok(cloned) };
        let parent_url = self.location_of(parent);
        let url = resolve(&parent_url, url);
        if let Some(cloned) = cloned
            && cloned.commit(submodule.commit.as_str())?.is_some()
        {
            self.locations.borrow_mut().insert(cloned.git_dir.clone(), url);
            return Ok(Some(cloned));
        }
        let what = format!("the submodule {} cannot be fetched", submodule.path);
        if local_path(&url).is_some() && local_path(&parent_url).is_none() {
            let message = format!("{what}: a remote repository may not name a path on the worker");
            return Err(Problem::new(Code::SourceUnavailable, message, "give it a URL"));
        }
        let opened = self.open(&url, submodule.commit, false);
        opened.map(Some).map_err(|it| Problem { message: format!("{what}: {}", it.message), ..it })
    }

    fn download_lfs(&self, repository: &Repository, commit: &ObjectId) -> Result<()> {
        // Fetch only into a temporary repository: the operator's own are never written.
        if repository.git_dir.starts_with(self.folder.path()) {
            let what = "the commit's LFS files cannot be fetched";
            let hint = "install git-lfs on the worker, and check its credentials";
            (remote(repository, &self.location_of(repository)))
                .call("lfs fetch origin")
                .arg(commit.as_str())
                .run()
                .map_err(git::reclassify(Code::SourceUnavailable, what, hint))?;
        }
        Ok(())
    }
}

/// Starts a Git command with `url` as its origin. The URL is passed in a variable, because other
/// users can read a command line.
fn remote(repository: &Repository, url: &str) -> git::Git {
    let git = repository.git().env("TOKI_ORIGIN", url);
    git.arg("--config-env=remote.origin.url=TOKI_ORIGIN")
        .set("http.lowSpeedLimit", "1")
        .set("http.lowSpeedTime", "60")
}

/// Returns variables that keep Git and SSH from prompting, followed by the operator's `env`.
fn without_prompts(env: &[(OsString, OsString)]) -> Vec<(OsString, OsString)> {
    let quiet = [
        ("GCM_INTERACTIVE", "never"),
        ("GIT_ASKPASS", ""),
        // SSH then runs this program, which fails, and never prompts on the terminal.
        ("SSH_ASKPASS", "false"),
        ("SSH_ASKPASS_REQUIRE", "force"),
    ];
    quiet.iter().map(|(name, value)| (name.into(), value.into())).chain(env.to_vec()).collect()
}

fn local_path(location: &str) -> Option<&Path> {
    let path = location.strip_prefix("file://").unwrap_or(location);
    project::address(location).is_none().then(|| Path::new(path))
}

/// Resolves a submodule's URL, which may be relative to its parent's.
fn resolve(parent: &str, url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let (mut base, mut separator) = (parent.trim_end_matches('/'), "/");
    let mut parts = url.split('/').filter(|part| *part != ".").peekable();
    while parts.next_if_eq(&"..").is_some() {
        let end = base.rfind(['/', '\\']).or_else(|| base.rfind(':')).unwrap_or(0);
        separator = if base[end..].starts_with(':') { ":" } else { "/" };
        base = &base[..end];
    }
    format!("{base}{separator}{}", parts.collect::<Vec<_>>().join("/"))
}

fn unreadable(problem: Problem) -> Problem {
    let hint = "ask the worker's operator to check the repository's location and credentials";
    git::reclassify(Code::SourceUnavailable, "the worker cannot read the repository", hint)(problem)
}

/// Hides the credentials in `location`, and the operator's values, wherever Git repeated them.
fn redact(message: &str, location: &str, env: &[(OsString, OsString)]) -> String {
    let rest = location.split_once("://").map_or("", |(_, rest)| rest);
    let user = rest.rsplit_once('@').map_or("", |(user, _)| user);
    let query = rest.split_once('?').map_or("", |(_, query)| query);
    let values = env.iter().map(|(_, value)| value.to_string_lossy().into_owned());
    // Short values such as `1` or `true` are not secrets, and hiding them would garble the message.
    let mut secrets: Vec<_> = values.filter(|value| value.len() >= 8).collect();
    secrets.extend(user.split(':').chain([query]).filter(|it| it.len() > 3).map(str::to_owned));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let message = secrets.iter().fold(message.to_owned(), |text, it| text.replace(it, "***"));
    // A URL that Git rewrote, or that a submodule names, may hold credentials of its own.
    let hide = |word: &str| match word.split_once("://").zip(word.rsplit_once('@')) {
        Some(((scheme, _), (_, host))) => format!("{scheme}://***@{host}"),
        None => word.to_owned(),
    };
    message.split_inclusive(char::is_whitespace).map(hide).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_submodule_url_starts_from_its_parent() {
        for (parent, url, resolved) in [
            ("https://host/team/app.git", "../lib.git", "https://host/team/lib.git"),
            ("https://host/team/app/", "../../other/lib", "https://host/other/lib"),
            ("git@host:app.git", "../lib.git", "git@host:lib.git"),
            ("/srv/app", "./lib", "/srv/app/lib"),
            ("/srv/app", "https://host/lib", "https://host/lib"),
        ] {
            assert_eq!(resolve(parent, url), resolved);
        }
    }

    #[test]
    fn credentials_are_hidden_wherever_they_are_repeated() {
        let env = [("TOKEN".into(), "from-the-operator".into()), ("ON".into(), "1".into())];
        let message = "1: s3cret from-the-operator 'https://x:other@host/lib' ?key=abcd";
        assert_eq!(
            redact(message, "https://me:s3cret@host/app?key=abcd", &env),
            "1: *** *** 'https://***@host/lib' ?***"
        );
    }
}
