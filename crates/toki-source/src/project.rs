//! Derives a project's name from where its repository came from.
//!
//! The root commit is not used: a shallow clone lacks it, and finding it walks the whole history.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use toki_model::{Digest, Problem, Project, Result};

use crate::{
    git::{self, Git},
    repository::Repository,
};

/// Returns the project's name. It follows local clones back to a remote's address or, failing that,
/// to the original repository's folder.
pub(crate) fn derive(repository: &Repository) -> Result<Project> {
    let mut visited = Vec::new();
    let mut git_dir = repository.common_dir.clone();
    let name = loop {
        let Some(url) = remote(&git_dir)? else { break local_name(&git_dir) };
        if let Some(address) = address(&url) {
            break address;
        }
        let path = repository_folder(&git_dir).join(url.strip_prefix("file://").unwrap_or(&url));
        let Some(origin) = common_dir(&path) else { break local_name(&path) };
        visited.push(std::mem::replace(&mut git_dir, origin));
        // Repositories that are each other's remotes all choose the same one of them.
        if let Some(start) = visited.iter().position(|seen| *seen == git_dir) {
            break local_name(visited[start..].iter().min().unwrap_or(&git_dir));
        }
    };
    let digest = || Digest::of(name.as_bytes()).short().parse();
    name.parse().or_else(|_| digest()).map_err(Problem::internal)
}

/// Returns the URL of `origin`, or else of the first remote.
pub(crate) fn remote(git_dir: &Path) -> Result<Option<String>> {
    let git = Git::user(git_dir).call("config -z --file config --get-regexp");
    let output = git.arg(r"^remote\..*\.url$").run_query()?.unwrap_or_default();
    let remotes = git::records(&output).filter_map(|record| record.split_once_str("\n"));
    let best = remotes.min_by_key(|(key, _)| *key != b"remote.origin.url");
    Ok(best.map(|(_, url)| url.to_str_lossy().into_owned()))
}

/// Reduces a URL to `host/path`, without scheme, user or port. Returns `None` for a local path.
pub(crate) fn address(url: &str) -> Option<String> {
    let (has_scheme, rest) = match url.split_once("://") {
        Some(("file", _)) => return None,
        Some((_, rest)) => (true, rest),
        // One letter before the colon is a drive.
        None => url
            .split_once(':')
            .filter(|(host, _)| host.len() > 1 && !host.contains('/'))
            .map(|_| (false, url))?,
    };
    let separator = if has_scheme { '/' } else { ':' };
    // A password may hold a separator, and a path an `@`; only the former has a host after it.
    let is_password = |(user, after): &(&str, &str)| {
        let host = after.split_once(separator).map(|(host, _)| host);
        user.split_once(':').is_some_and(|(name, _)| !name.contains(['@', '/']))
            && host.is_some_and(|host| host.contains('.'))
    };
    let rest = rest.rsplit_once('@').filter(is_password).map_or(rest, |(_, after)| after);
    let (authority, path) = rest.split_once(separator).unwrap_or((rest, ""));
    let host = authority.rsplit('@').next()?;
    let host = match host.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => host,
    };
    let path = path.split(['?', '#']).next()?.trim_matches('/');
    Some(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase())
}

/// Finds the Git folder of the local repository at `path`, which may be bare or a linked worktree.
fn common_dir(path: &Path) -> Option<PathBuf> {
    let dot_git = path.join(".git");
    let git_dir = if dot_git.is_file() {
        Repository::at(&dot_git).ok()?.common_dir
    } else {
        let candidates = [dot_git, path.to_owned(), path.with_added_extension("git")];
        candidates.into_iter().find(|folder| folder.join("objects").is_dir())?
    };
    dunce::canonicalize(git_dir).ok()
}

/// Returns the folder that contains `.git`, or the Git folder itself if the repository is bare.
fn repository_folder(git_dir: &Path) -> &Path {
    git_dir.parent().filter(|_| git_dir.ends_with(".git")).unwrap_or(git_dir)
}

/// Names a repository that has no remote by its folder's name and a digest of its path.
fn local_name(git_dir: &Path) -> String {
    let folder = repository_folder(git_dir);
    let digest = Digest::of(folder.as_os_str().as_encoded_bytes());
    format!("{}-{:.8}", folder.file_stem().unwrap_or_default().display(), digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_one_address_without_credentials() {
        for url in [
            "https://example.com/Shop/cart.git",
            "https://user:t0ken@example.com:8443/shop/cart/",
            "https://example.com/shop/cart?token=t0ken",
            "ssh://git@example.com:22/shop/cart.git",
            "git@example.com:shop/cart.git",
            "https://user:t0/k#e@n@example.com/shop/cart",
            "https://user:123/t0ken@example.com/shop/cart",
            "user:t0ken@example.com:shop/cart.git",
        ] {
            assert_eq!(address(url).as_deref(), Some("example.com/shop/cart"), "{url}");
        }
    }

    #[test]
    fn an_at_sign_in_a_path_stays() {
        for url in ["https://example.com:8443/@shop/cart@2", "git@example.com:@shop/cart@2"] {
            assert_eq!(address(url).as_deref(), Some("example.com/@shop/cart@2"), "{url}");
        }
    }

    #[test]
    fn a_local_path_has_no_address() {
        for url in ["/srv/cart", "../cart", "file:///srv/cart", r"C:\cart", "./a:b"] {
            assert_eq!(address(url), None, "{url}");
        }
    }
}
