//! Finds the files that the patterns of `include` or `verbatim` match.

use std::{collections::BTreeSet, path::Path};

use bstr::BString;
use globset::{GlobBuilder, GlobMatcher};
use toki_model::{Code, Problem, RelativePath, Result};
use walkdir::WalkDir;

use crate::listing::from_native;

/// Returns the files and links that a pattern matches, or that lie in a folder which one matches.
pub(super) fn matches(root: &Path, patterns: &[String]) -> Result<BTreeSet<BString>> {
    let mut found = BTreeSet::new();
    for pattern in patterns {
        let parts = parse(pattern)?;
        let whole = compile(&parts.join("/"), pattern)?;
        // The parts before the first `**` each match one level, which keeps the walk short.
        let levels = parts.iter().take_while(|part| !part.contains("**"));
        let levels: Vec<_> = levels.map(|part| compile(part, pattern).ok()).collect();
        let walk = WalkDir::new(root).min_depth(1).into_iter().filter_entry(|entry| {
            let level = levels.get(entry.depth() - 1).and_then(Option::as_ref);
            !entry.file_name().eq_ignore_ascii_case(".git")
                && level.is_none_or(|level| level.is_match(entry.file_name()))
        });
        for entry in walk {
            let entry = entry.map_err(|error| {
                let path = error.path().unwrap_or(root).to_owned();
                Problem::io("read", &path, &error.into())
            })?;
            let path = entry.path().strip_prefix(root).map_err(Problem::internal)?;
            if entry.path_is_symlink() && entry.depth() < levels.len() && entry.path().is_dir() {
                let why = format!("it leads through the link {}", path.display());
                return Err(invalid(pattern, &why));
            }
            if !entry.file_type().is_dir() && path.ancestors().any(|path| whole.is_match(path)) {
                found.insert(from_native(path));
            }
        }
    }
    Ok(found)
}

/// Splits a pattern into its path components, and refuses one that leads outside the repository.
fn parse(pattern: &str) -> Result<Vec<&str>> {
    let path = pattern.strip_prefix("./").unwrap_or(pattern).trim_matches('/');
    match path.parse::<RelativePath>() {
        Ok(parsed) if !parsed.is_root() => Ok(path.split('/').collect()),
        _ => Err(invalid(pattern, "it does not name something inside the repository")),
    }
}

fn compile(glob: &str, pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).build();
    Ok(glob.map_err(|error| invalid(pattern, &error.kind().to_string()))?.compile_matcher())
}

fn invalid(pattern: &str, why: &str) -> Problem {
    Problem::new(
        Code::InvalidConfiguration,
        format!("`include` or `verbatim` cannot use {pattern:?}: {why}"),
        "give a path or glob from the repository's root, such as \"assets/*.bin\"",
    )
}
