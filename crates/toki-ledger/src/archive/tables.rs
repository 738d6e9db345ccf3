//! Lists, reads and fills the ledger's tables for backups.
//!
//! The tables are discovered by applying the migrations to an empty database, so a backup cannot
//! miss a new table or column.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toki_model::{Problem, Result};

use crate::{
    Location, SystemEnvironment,
    sql::{Access, FromRow, Row, ToValue, Transaction, Value, migrate},
};

/// The number of rows that one statement reads or writes. It is small because a row can be
/// megabytes long.
const PAGE: usize = 64;

/// A table's name and column names, as a backup stores them.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TableHeading {
    pub(crate) name: String,
    pub(crate) columns: Vec<String>,
}

/// A table of the ledger, with what is needed to page through it and refill it.
pub(crate) struct Table {
    pub(crate) heading: TableHeading,
    /// The positions of the primary key's columns.
    key: Vec<usize>,
    /// The auto-incrementing column, if there is one.
    serial: Option<String>,
}

/// Returns the tables of a schema version in creation order, so each follows the tables that it
/// refers to.
pub(crate) fn of_schema(schema: u32) -> Result<Vec<Table>> {
    let model = Location::Memory.connect()?;
    let mut tx = Transaction::begin(&*model, Access::Write, &SystemEnvironment)?;
    migrate::apply(tx.dialect(), schema)?;
    let names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'toki_migrations'
                 ORDER BY rowid";
    tx.all(names, &[])?.into_iter().map(|name| Table::describe(&mut tx, name)).collect()
}

impl Table {
    fn describe(tx: &mut Transaction<'_>, name: String) -> Result<Self> {
        let sql = "SELECT name, type, pk FROM pragma_table_info($1) ORDER BY cid";
        let columns: Vec<(String, String, u32)> = tx.all(sql, &[&name])?;
        let mut key = Vec::from_iter((0..columns.len()).filter(|&at| columns[at].2 > 0));
        key.sort_by_key(|&at| columns[at].2);
        // `INTEGER` is what the SQLite dialect turns `BIGSERIAL` into.
        let serial = match key[..] {
            [] => return Err(Problem::internal(format!("the table {name} has no primary key"))),
            [only] if columns[only].1 == "INTEGER" => Some(columns[only].0.clone()),
            _ => None,
        };
        let columns = columns.into_iter().map(|(name, ..)| name).collect();
        Ok(Self { heading: TableHeading { name, columns }, key, serial })
    }

    /// Calls `each` with every page of rows, in primary key order.
    pub(crate) fn each_page(
        &self,
        tx: &mut Transaction<'_>,
        mut each: impl FnMut(&[Vec<Value>]) -> Result<()>,
    ) -> Result<()> {
        let TableHeading { name, columns } = &self.heading;
        let key = list(self.key.iter().map(|&at| &columns[at]));
        let select = |filter: &str| {
            let columns = list(columns);
            statement(format!("SELECT {columns} FROM {name} {filter} ORDER BY {key} LIMIT {PAGE}"))
        };
        let next = select(&format!("WHERE ({key}) > {}", placeholders(0, self.key.len())));
        let mut rows: Vec<RawRow> = tx.all(select(""), &[])?;
        while let Some(RawRow(last)) = rows.last() {
            let after = Vec::from_iter(self.key.iter().map(|&at| last[at].clone()));
            each(&Vec::from_iter(rows.into_iter().map(|RawRow(row)| row)))?;
            rows = tx.all(next, &parameters(&after))?;
        }
        Ok(())
    }

    pub(crate) fn insert(&self, tx: &mut Transaction<'_>, rows: &[Vec<Value>]) -> Result<()> {
        let TableHeading { name, columns } = &self.heading;
        let rows_per_statement = if rows.len() == PAGE { PAGE } else { 1 };
        let values =
            (0..rows_per_statement).map(|row| placeholders(row * columns.len(), columns.len()));
        let values = Vec::from_iter(values).join(", ");
        let sql = statement(format!("INSERT INTO {name} ({}) VALUES {values}", list(columns)));
        rows.chunks(rows_per_statement)
            .try_for_each(|rows| tx.run(sql, &parameters(rows.iter().flatten())))
    }

    pub(crate) fn clear(&self, tx: &mut Transaction<'_>) -> Result<()> {
        tx.run(statement(format!("DELETE FROM {}", self.heading.name)), &[])
    }

    /// Moves PostgreSQL's sequence past the highest stored value. Unlike SQLite's counter, it does
    /// not advance when rows are inserted with explicit values.
    pub(crate) fn advance_sequence(&self, tx: &mut Transaction<'_>) -> Result<()> {
        let (name, Some(column)) = (&self.heading.name, &self.serial) else { return Ok(()) };
        let sequence = format!("pg_get_serial_sequence('{name}', '{column}')");
        let highest = format!("greatest((SELECT max({column}) FROM {name}), nextval({sequence}))");
        tx.run(statement(format!("SELECT setval({sequence}, {highest})")), &[])
    }
}

fn list<'a>(columns: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(columns.into_iter().map(|column| format!("\"{column}\""))).join(", ")
}

/// Returns `count` placeholders in parentheses, numbered from `after + 1`.
fn placeholders(after: usize, count: usize) -> String {
    let numbers = (after + 1..=after + count).map(|number| format!("${number}"));
    format!("({})", Vec::from_iter(numbers).join(", "))
}

fn parameters<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a dyn ToValue> {
    values.into_iter().map(|value| value as _).collect()
}

/// Interns a statement, because dialects take only `'static` SQL. The statements are built from the
/// migrations' names alone, so only a few are ever leaked.
fn statement(sql: String) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock();
    let sql = known.get(sql.as_str()).copied().unwrap_or_else(|| sql.leak());
    known.insert(sql);
    sql
}

/// A row with all of its columns, undecoded.
struct RawRow(Vec<Value>);

impl FromRow for RawRow {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self(row.collect()))
    }
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}
