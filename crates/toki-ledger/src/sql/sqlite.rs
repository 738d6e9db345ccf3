//! The SQLite dialect: one process, one writer, and every commit synced.
//!
//! Writes that arrive together share a transaction, and so one sync. Each is a savepoint in it, and
//! none returns before the whole has committed.

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use rusqlite::{Connection, ErrorCode, config::DbConfig, types::ValueRef};
use toki_blob::StateLock;
use toki_model::{IoContext, Problem, Result, Timestamp};

use super::{Access, Database, Dialect, Row, Value, damaged, foreign, full, migrate, unavailable};

/// So many reads go on at once, so that a long one keeps no other waiting. The first is kept
/// for glances.
const READERS: usize = 4;

/// The most writes of one commit, which bounds how long the first of them waits.
const MAX_GROUP: usize = 256;

/// A file up to this size is checked throughout when it is opened. In a larger one that would
/// take minutes, so damage is found by the statement that meets it.
const CHECKED_BYTES: u64 = 64 << 20;

/// A page that many commits change is copied from the log once, so the log may grow to 16 MB.
const WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -32768";

pub(super) struct Sqlite {
    writer: Mutex<Link>,
    /// How many writes wait for the writer.
    waiting: AtomicUsize,
    /// Reads never wait for a sync. A database in memory has only its writer, and no groups.
    readers: Vec<Mutex<Link>>,
    _lock: Option<StateLock>,
}

struct Link {
    connection: Connection,
    translations: HashMap<&'static str, String>,
    /// The transaction that earlier writes have left open for those behind them.
    group: Option<Group>,
}

#[derive(Default)]
struct Group {
    size: usize,
    committed: Arc<OnceLock<Result<()>>>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let lock = StateLock::take(&path.with_added_extension("lock"), "coordinator")?;
        // The ledger holds the authority's key, and SQLite gives its other files this one's mode.
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.create(true).append(true).open(path).and_then(|file| file.metadata());
        let size = file.at("open", path)?.len();

        let writer = Connection::open(path).map_err(problem)?;
        // Closing would otherwise fold the log of a crashed writer into a file that was refused.
        let keep_log =
            |keep| writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
        keep_log(true).map_err(problem)?;
        inspect(&writer, size)?;
        keep_log(false).map_err(problem)?;

        writer.execute_batch(WRITER).map_err(problem)?;
        let readers = (0..READERS).map(|_| Link::new(Connection::open(path).map_err(problem)?));
        let (readers, waiting) = (readers.collect::<Result<_>>()?, AtomicUsize::new(0));
        Ok(Self { writer: Link::new(writer)?, waiting, readers, _lock: Some(lock) })
    }

    pub(super) fn in_memory() -> Result<Self> {
        let writer = Link::new(Connection::open_in_memory().map_err(problem)?)?;
        Ok(Self { writer, waiting: AtomicUsize::new(0), readers: Vec::new(), _lock: None })
    }
}

/// Refuses a file that is damaged, newer or another program's, before anything is written to it.
fn inspect(connection: &Connection, size: u64) -> Result<()> {
    if size <= CHECKED_BYTES {
        let finding: String =
            connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)).map_err(problem)?;
        if finding != "ok" {
            return Err(damaged(finding.replace('\n', " ")));
        }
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
        connection.set_prepared_statement_cache_capacity(256);
        // Otherwise a statement with a parameter in its LIMIT is planned anew for each call.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(problem)?;
        connection.busy_timeout(Duration::from_secs(10)).map_err(problem)?;
        connection
            .execute_batch("PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY")
            .map_err(problem)?;
        Ok(Mutex::new(Self { connection, translations: HashMap::new(), group: None }))
    }

    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>> {
        let Self { connection, translations, .. } = self;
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

    fn run(&mut self, sql: &'static str) -> Result<()> {
        self.query(sql, &[]).map(drop)
    }

    /// Commits if the transaction is `sound`, and rolls back whatever is left.
    fn close(&mut self, sound: Result<()>) -> Result<()> {
        let committed = sound.and_then(|()| self.run("COMMIT"));
        self.roll_back();
        committed
    }

    fn roll_back(&mut self) {
        if !self.connection.is_autocommit() {
            // If this fails, so does the next `BEGIN`, which has a caller to tell.
            _ = self.run("ROLLBACK");
        }
    }
}

impl Database for Sqlite {
    fn begin(&self, access: Access) -> Result<Box<dyn Dialect + '_>> {
        let (mut link, begin, role) = match (access, &self.readers[..]) {
            (Access::Write, [_, ..]) => {
                self.waiting.fetch_add(1, Ordering::SeqCst);
                let link = self.writer.lock();
                self.waiting.fetch_sub(1, Ordering::SeqCst);
                match link.group {
                    None => (link, "BEGIN IMMEDIATE", Role::First),
                    Some(_) => (link, "SAVEPOINT write", Role::Later),
                }
            }
            (Access::Read, [_, readers @ ..]) => (first_free(readers), "BEGIN", Role::Alone),
            (Access::Glance, [_, ..]) => (first_free(&self.readers), "BEGIN", Role::Alone),
            (_, []) => (self.writer.lock(), "BEGIN", Role::Alone),
        };
        let begun = link.run(begin);
        // Also if that failed: a group may be counting on this write to end it.
        let open = Open { database: self, link: Some(link), role };
        begun.map(|()| Box::new(open) as _)
    }

    fn is_shared(&self) -> bool {
        false
    }
}

/// If none is free, it waits for the first.
fn first_free(readers: &[Mutex<Link>]) -> MutexGuard<'_, Link> {
    readers.iter().find_map(Mutex::try_lock).unwrap_or_else(|| readers[0].lock())
}

struct Open<'a> {
    database: &'a Sqlite,
    /// Gone once this has ended.
    link: Option<MutexGuard<'a, Link>>,
    role: Role,
}

/// A transaction's place in a group.
#[derive(Clone, Copy)]
enum Role {
    Alone,
    First,
    Later,
}

impl Open<'_> {
    /// After some errors SQLite rolls back by itself, and would commit each further statement.
    fn link(&mut self) -> Result<&mut Link> {
        let link = self.link.as_deref_mut().filter(|link| !link.connection.is_autocommit());
        link.ok_or_else(|| unavailable("a transaction was rolled back"))
    }

    /// Keeps or undoes what was written, and waits for the group: even a write that failed may
    /// have read what is not durable yet.
    fn end(&mut self, keep: bool) -> Result<()> {
        let is_open = self.link().map(drop);
        let Some(mut link) = self.link.take() else { return Ok(()) };
        let sound = match (self.role, keep) {
            (Role::Alone | Role::First, false) => {
                link.roll_back();
                return Ok(());
            }
            (Role::Alone, true) => return link.close(is_open),
            (Role::First, true) => is_open,
            (Role::Later, true) => is_open.and_then(|()| link.run("RELEASE write")),
            (Role::Later, false) => is_open
                .and_then(|()| link.run("ROLLBACK TO write"))
                .and_then(|()| link.run("RELEASE write")),
        };
        let Group { size, committed } = link.group.take().unwrap_or_default();
        if sound.is_ok() && size + 1 < MAX_GROUP && self.database.waiting.load(Ordering::SeqCst) > 0
        {
            link.group = Some(Group { size: size + 1, committed: Arc::clone(&committed) });
            drop(link);
            return committed.wait().clone();
        }
        let outcome = link.close(sound);
        drop(link);
        committed.get_or_init(|| outcome).clone()
    }
}

impl Dialect for Open<'_> {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>> {
        self.link()?.query(sql, parameters)
    }

    fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("BIGSERIAL", "INTEGER").replace("BYTEA", "BLOB");
        self.link()?.connection.execute_batch(&script).map_err(problem)
    }

    fn lock_dispatch(&mut self) -> Result<()> {
        Ok(())
    }

    fn clock(&mut self) -> Result<Timestamp> {
        Ok(SystemTime::now().into())
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.end(true)
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        _ = self.end(false);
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
mod tests;
