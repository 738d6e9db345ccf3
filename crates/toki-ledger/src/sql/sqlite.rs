//! The SQLite dialect: one process, one writer, and every commit synced.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, ErrorCode, config::DbConfig, types::ValueRef};
use toki_blob::StateLock;
use toki_model::{IoContext, Problem, Result, Timestamp};

use super::{Access, Database, Dialect, Row, Value, damaged, foreign, full, migrate, unavailable};

pub(super) struct Sqlite {
    writer: Mutex<Link>,
    /// Reads never wait for a sync. A database in memory has only its writer.
    reader: Option<Mutex<Link>>,
    _lock: Option<StateLock>,
}

struct Link {
    connection: Connection,
    translations: HashMap<&'static str, String>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let lock = StateLock::take(&path.with_added_extension("lock"), "coordinator")?;
        // The ledger holds the authority's key, and SQLite gives its other files this one's mode.
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).at("open", path)?;

        let writer = Connection::open(path).map_err(problem)?;
        // Closing would otherwise fold the log of a crashed writer into a file that was refused.
        let keep_log =
            |keep| writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
        keep_log(true).map_err(problem)?;
        inspect(&writer)?;
        keep_log(false).map_err(problem)?;

        let durable = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
        writer.execute_batch(durable).map_err(problem)?;
        let reader = Link::new(Connection::open(path).map_err(problem)?)?;
        Ok(Self { writer: Link::new(writer)?, reader: Some(reader), _lock: Some(lock) })
    }

    pub(super) fn in_memory() -> Result<Self> {
        let writer = Link::new(Connection::open_in_memory().map_err(problem)?)?;
        Ok(Self { writer, reader: None, _lock: None })
    }
}

/// Refuses a file that is damaged, newer or another program's, before anything is written to it.
fn inspect(connection: &Connection) -> Result<()> {
    let finding: String =
        connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).map_err(problem)?;
    if finding != "ok" {
        return Err(damaged(finding.replace('\n', " ")));
    }
    let count = |sql| connection.query_row(sql, [], |row| row.get::<_, u32>(0)).map_err(problem);
    if count("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Ok(());
    }
    if count("SELECT count(*) FROM sqlite_schema WHERE name = 'toki_migrations'")? == 0 {
        return Err(foreign());
    }
    migrate::refuse_newer(count("SELECT coalesce(max(version), 0) FROM toki_migrations")?)
}

impl Link {
    fn new(connection: Connection) -> Result<Mutex<Self>> {
        connection.set_prepared_statement_cache_capacity(128);
        connection.busy_timeout(Duration::from_secs(10)).map_err(problem)?;
        connection.execute_batch("PRAGMA foreign_keys = ON").map_err(problem)?;
        Ok(Mutex::new(Self { connection, translations: HashMap::new() }))
    }
}

impl Database for Sqlite {
    fn begin(&self, access: Access) -> Result<Box<dyn Dialect + '_>> {
        let (link, begin) = match access {
            Access::Read => (self.reader.as_ref().unwrap_or(&self.writer), "BEGIN"),
            Access::Write => (&self.writer, "BEGIN IMMEDIATE"),
        };
        let mut open = Open(link.lock());
        open.query(begin, &[])?;
        Ok(Box::new(open))
    }

    fn is_shared(&self) -> bool {
        false
    }
}

struct Open<'a>(MutexGuard<'a, Link>);

impl Dialect for Open<'_> {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>> {
        let Link { connection, translations } = &mut *self.0;
        // A writer holds the whole database, so it has every row's lock already.
        let sql = translations.entry(sql).or_insert_with(|| {
            sql.replace('$', "?").replace(" FOR UPDATE", "").replace(" FOR KEY SHARE", "")
        });
        let mut statement = connection.prepare_cached(sql).map_err(problem)?;
        let width = statement.column_count();
        let rows = statement.query_map(
            rusqlite::params_from_iter(parameters.iter().map(borrowed)),
            |row| {
                let values = (0..width).map(|index| row.get_ref(index).map(owned));
                values.collect::<Result<Vec<_>, _>>().map(Vec::into_iter)
            },
        );
        rows.and_then(Iterator::collect).map_err(problem)
    }

    fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("BIGSERIAL", "INTEGER").replace("BYTEA", "BLOB");
        self.0.connection.execute_batch(&script).map_err(problem)
    }

    fn lock_dispatch(&mut self) -> Result<()> {
        Ok(())
    }

    fn clock(&mut self) -> Result<Timestamp> {
        Ok(SystemTime::now().into())
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.query("COMMIT", &[]).map(drop)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if !self.0.connection.is_autocommit() {
            // If this fails, so does the next `BEGIN`, which has a caller to tell.
            _ = self.query("ROLLBACK", &[]);
        }
    }
}

fn owned(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null | ValueRef::Real(_) => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

fn borrowed(value: &Value) -> ValueRef<'_> {
    match value {
        Value::Null => ValueRef::Null,
        Value::Integer(number) => ValueRef::Integer(*number),
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        Value::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

fn problem(error: rusqlite::Error) -> Problem {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
        Some(ErrorCode::DiskFull) => full(error),
        Some(ErrorCode::ConstraintViolation | ErrorCode::Unknown) | None => {
            Problem::internal(error)
        }
        Some(_) => unavailable(error),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_bundled_sqlite_has_the_fix_for_wal_corruption() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
