//! Path arithmetic: normalising as Cargo does, resolving links, and making a path relative.

use std::path::{Component, Path, PathBuf};

/// Removes `.` and `..` without asking the file system, which is how Cargo treats paths.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match (component, normal.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal
}

/// Returns the path with its links resolved; none if nothing is there.
pub(crate) fn physical(path: &Path) -> Option<PathBuf> {
    dunce::canonicalize(path).ok()
}

/// Rewrites the absolute `path` as one relative to `from`, with `/` between its parts. Returns none
/// unless both lie in `root`.
///
/// Links that lead into `root` are resolved. Links inside it are part of the source, and are kept.
pub(crate) fn relative_within(root: &Path, from: &Path, path: &Path) -> Option<String> {
    let (root, from, path) = (physical(root)?, physical(from)?, normalize(path));
    let prefixes: Vec<_> = path.ancestors().collect();
    let path = prefixes.iter().rev().find_map(|prefix| {
        let entry = physical(prefix).filter(|entry| entry.starts_with(&root))?;
        Some(entry.join(path.strip_prefix(prefix).ok()?))
    })?;
    let shared = from.ancestors().find(|folder| path.starts_with(folder))?;
    if !shared.starts_with(&root) {
        return None;
    }
    let up = from.strip_prefix(shared).ok()?.iter().map(|_| Some(".."));
    let down = path.strip_prefix(shared).ok()?.iter().map(|part| part.to_str());
    let relative = up.chain(down).collect::<Option<Vec<_>>>()?.join("/");
    // As an option's value, such a path would be misread.
    let needs_dot = relative.is_empty() || relative.starts_with(['-', '=']);
    Some(if needs_dot { format!("./{relative}") } else { relative })
}

/// Resolves a program that Cargo's configuration names. A bare name stays, to be found in `PATH`.
pub(crate) fn program_path(program: &str, base: &Path) -> PathBuf {
    if program.contains(std::path::is_separator) { base.join(program) } else { program.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizing_keeps_only_the_parent_steps_that_leave_a_relative_path() {
        for (path, normal) in [("a/./b/../c", "a/c"), ("a/../../b", "../b"), ("/../a", "/a")] {
            assert_eq!(normalize(Path::new(path)), Path::new(normal));
        }
    }
}
