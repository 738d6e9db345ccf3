//! Reads TOML files, and looks values up in them.

use std::{fmt, fs, path::Path};

use toki_model::{Code, IoContext, Problem, Result};
use toml::{Table, Value};

pub(crate) fn read(path: &Path) -> Result<Table> {
    parse(&fs::read_to_string(path).at("read", path)?, path.display())
}

/// Parses TOML. `name` says in an error where the text comes from.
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

/// Returns the value at a dotted key.
pub(crate) fn lookup<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, part| value.get(part))
}

/// Returns the items of an array; none if the value is absent or something else.
pub(crate) fn items(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_array).into_iter().flatten()
}

/// Returns the values of a table; none if the value is absent or something else.
pub(crate) fn values(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.and_then(Value::as_table).into_iter().flat_map(Table::values)
}
