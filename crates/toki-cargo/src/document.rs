//! Reads TOML files, and resolves the paths in them as Cargo does.

use std::{
    fmt, fs,
    path::{Component, Path, PathBuf},
};

use toki_model::{Code, IoContext, Problem, Result};
use toml::{Table, Value};

pub(crate) fn read(path: &Path) -> Result<Table> {
    parse(&fs::read_to_string(path).at("read", path)?, path.display())
}

pub(crate) fn parse(text: &str, name: impl fmt::Display) -> Result<Table> {
    // Only the parser's message is shown: the line that it would quote may hold a token.
    text.trim_start_matches('\u{feff}').parse().map_err(|error: toml::de::Error| {
        Problem::new(
            Code::InvalidConfiguration,
            format!("{name} is not valid TOML: {}", error.message()),
            "correct it; Cargo itself shows the exact place",
        )
    })
}

/// The value at a dotted key.
pub(crate) fn lookup<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, part| value.get(part))
}

/// The items of an array; none if the value is absent or something else.
pub(crate) fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_array).into_iter().flatten()
}

/// The values of a table; none if the value is absent or something else.
pub(crate) fn values(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_table).into_iter().flat_map(Table::values)
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizing_keeps_only_the_climbs_that_leave_a_relative_path() {
        for (path, normal) in [("a/./b/../c", "a/c"), ("a/../../b", "../b"), ("/../a", "/a")] {
            assert_eq!(normalize(Path::new(path)), Path::new(normal));
        }
    }
}
