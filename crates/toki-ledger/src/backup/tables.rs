//! A ledger's tables, found by applying its migrations to an empty database, so that no new table
//! or column can be left out of a backup.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use toki_model::{Problem, Result};

use crate::{
    Location, RealWorld,
    sql::{Access, FromRow, Row, ToValue, Transaction, Value, migrate},
};

/// Rows that one statement reads or writes. Some of them are megabytes long.
const PAGE: usize = 64;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Heading {
    pub(super) name: String,
    pub(super) columns: Vec<String>,
}

pub(super) struct Table {
    pub(super) heading: Heading,
    /// The positions of the primary key's columns.
    key: Vec<usize>,
    /// The column that numbers rows by itself.
    serial: Option<String>,
}

/// In the order of their making, which puts each behind those that it refers to.
pub(super) fn of_schema(schema: u32) -> Result<Vec<Table>> {
    let model = Location::Memory.connect()?;
    let mut tx = Transaction::begin(&*model, Access::Write, &RealWorld)?;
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
        // SQLite's word for BIGSERIAL.
        let serial = match key[..] {
            [] => return Err(Problem::internal(format!("the table {name} has no primary key"))),
            [only] if columns[only].1 == "INTEGER" => Some(columns[only].0.clone()),
            _ => None,
        };
        let columns = columns.into_iter().map(|(name, ..)| name).collect();
        Ok(Self { heading: Heading { name, columns }, key, serial })
    }

    pub(super) fn each_page(
        &self,
        tx: &mut Transaction<'_>,
        mut each: impl FnMut(&[Vec<Value>]) -> Result<()>,
    ) -> Result<()> {
        let Heading { name, columns } = &self.heading;
        let key = list(self.key.iter().map(|&at| &columns[at]));
        let select = |filter: &str| {
            let columns = list(columns);
            statement(format!("SELECT {columns} FROM {name} {filter} ORDER BY {key} LIMIT {PAGE}"))
        };
        let next = select(&format!("WHERE ({key}) > {}", placeholders(0, self.key.len())));
        let mut rows: Vec<Whole> = tx.all(select(""), &[])?;
        while let Some(Whole(last)) = rows.last() {
            let after = Vec::from_iter(self.key.iter().map(|&at| last[at].clone()));
            each(&Vec::from_iter(rows.into_iter().map(|Whole(row)| row)))?;
            rows = tx.all(next, &parameters(&after))?;
        }
        Ok(())
    }

    pub(super) fn insert(&self, tx: &mut Transaction<'_>, rows: &[Vec<Value>]) -> Result<()> {
        let Heading { name, columns } = &self.heading;
        let together = if rows.len() == PAGE { PAGE } else { 1 };
        let values = (0..together).map(|row| placeholders(row * columns.len(), columns.len()));
        let values = Vec::from_iter(values).join(", ");
        let sql = statement(format!("INSERT INTO {name} ({}) VALUES {values}", list(columns)));
        rows.chunks(together).try_for_each(|rows| tx.run(sql, &parameters(rows.iter().flatten())))
    }

    pub(super) fn clear(&self, tx: &mut Transaction<'_>) -> Result<()> {
        tx.run(statement(format!("DELETE FROM {}", self.heading.name)), &[])
    }

    /// PostgreSQL's counter does not follow rows that were given their numbers, as SQLite's does.
    pub(super) fn advance_sequence(&self, tx: &mut Transaction<'_>) -> Result<()> {
        let (name, Some(column)) = (&self.heading.name, &self.serial) else { return Ok(()) };
        let sequence = format!("pg_get_serial_sequence('{name}', '{column}')");
        let highest = format!("greatest((SELECT max({column}) FROM {name}), nextval({sequence}))");
        tx.run(statement(format!("SELECT setval({sequence}, {highest})")), &[])
    }
}

fn list<'a>(columns: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(columns.into_iter().map(|column| format!("\"{column}\""))).join(", ")
}

fn placeholders(after: usize, count: usize) -> String {
    let numbers = (after + 1..=after + count).map(|number| format!("${number}"));
    format!("({})", Vec::from_iter(numbers).join(", "))
}

fn parameters<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a dyn ToValue> {
    values.into_iter().map(|value| value as _).collect()
}

/// Dialects take statements that live for ever. These are made of the migrations' names alone, so
/// there are only a few.
fn statement(sql: String) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock();
    let sql = known.get(sql.as_str()).copied().unwrap_or_else(|| sql.leak());
    known.insert(sql);
    sql
}

struct Whole(Vec<Value>);

impl FromRow for Whole {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self(row.collect()))
    }
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}
