//! Reads TOML files, and looks values up in them.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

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

/// A cache of parsed documents. Its key is the whole text, so no entry can be out of date.
pub(crate) struct DocumentCache {
    /// The bytes of text at which it is emptied.
    capacity: usize,
    entries: Mutex<Entries>,
}

struct Entries {
    tables: BTreeMap<String, Arc<Table>>,
    /// The total length of their texts.
    bytes: usize,
}

impl Entries {
    const EMPTY: Self = Self { tables: BTreeMap::new(), bytes: 0 };
}

impl DocumentCache {
    pub(crate) const fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::new(Entries::EMPTY) }
    }

    /// Like [`parse`], but returns the earlier result for a text that it has seen.
    pub(crate) fn parse(&self, text: &str, name: impl fmt::Display) -> Result<Arc<Table>> {
        let lock = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = lock().tables.get(text) {
            return Ok(Arc::clone(table));
        }
        let table = Arc::new(parse(text, name)?);
        let mut entries = lock();
        if entries.bytes >= self.capacity {
            *entries = Entries::EMPTY;
        }
        entries.bytes += text.len();
        entries.tables.insert(text.to_owned(), Arc::clone(&table));
        Ok(table)
    }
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

#[test]
fn a_cache_parses_each_text_once_until_it_is_full() {
    let cache = DocumentCache::new(10);
    let parse = |text| cache.parse(text, "it").unwrap();
    let first = parse("a = 1");
    assert_eq!(parse("a = 2")["a"], Value::Integer(2));
    assert!(Arc::ptr_eq(&parse("a = 1"), &first));
    parse("a = 3");
    assert!(!Arc::ptr_eq(&parse("a = 1"), &first));
    assert!(cache.parse("a =", "it").unwrap_err().message.starts_with("it is not valid TOML"));
}
