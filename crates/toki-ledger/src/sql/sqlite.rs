//! The SQLite dialect: one process, one writer, and every commit synced to disk.
//!
//! Concurrent writes use *group commit*: they share one transaction, and so one sync. Each is a
//! savepoint in it, and none returns before the whole group has committed.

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

use super::{
    column::{Row, Value},
    database::{Access, Database, Dialect},
    errors::{damaged, disk_full, not_a_ledger, unavailable},
    migrate,
};

/// The number of read connections, so that a long read does not block others. The first is reserved
/// for point reads.
const READERS: usize = 4;

/// The most writes in one group commit, which bounds how long the first of them waits.
const MAX_GROUP: usize = 256;

/// The largest file that gets an integrity check when it is opened. Checking a larger one would
/// take minutes, so its damage is found by the statement that reaches it.
const CHECKED_BYTES: u64 = 64 << 20;

/// The writer's settings. The write-ahead log may grow to 16 MB, so that a page which many commits
/// change is checkpointed only once.
const WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -32768";

/// The connections to a SQLite database, and the lock that keeps other processes out.
pub(super) struct Sqlite {
    writer: Mutex<CachedConnection>,
    /// The number of writes that are waiting for the writer.
    waiting: AtomicUsize,
    /// The read connections, which never wait for a sync. An in-memory database has none, and no
    /// group commit.
    readers: Vec<Mutex<CachedConnection>>,
    _lock: Option<StateLock>,
}

/// A SQLite connection with its statement cache.
struct CachedConnection {
    connection: Connection,
    /// Each statement's translation into SQLite's syntax.
    translations: HashMap<&'static str, String>,
    /// The group commit that earlier writes have left open for the next to join.
    group: Option<Group>,
}

/// The writes that share one transaction.
#[derive(Default)]
struct Group {
    size: usize,
    /// The result of the commit, which every member waits for.
    committed: Arc<OnceLock<Result<()>>>,
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let lock = StateLock::take(&path.with_added_extension("lock"), "coordinator")?;
        // The ledger holds the certificate authority's key, so only its owner may read it. SQLite
        // gives its other files the same mode.
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.create(true).append(true).open(path).and_then(|file| file.metadata());
        let size = file.at("open", path)?.len();

        let writer = Connection::open(path).map_err(problem)?;
        // Otherwise closing would checkpoint a crashed writer's log into a file that was refused.
        let keep_log =
            |keep| writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
        keep_log(true).map_err(problem)?;
        inspect(&writer, size)?;
        keep_log(false).map_err(problem)?;

        writer.execute_batch(WRITER).map_err(problem)?;
        let readers =
            (0..READERS).map(|_| CachedConnection::new(Connection::open(path).map_err(problem)?));
        let (readers, waiting) = (readers.collect::<Result<_>>()?, AtomicUsize::new(0));
        Ok(Self { writer: CachedConnection::new(writer)?, waiting, readers, _lock: Some(lock) })
    }

    pub(super) fn in_memory() -> Result<Self> {
        let writer = CachedConnection::new(Connection::open_in_memory().map_err(problem)?)?;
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
        return Err(not_a_ledger());
    }
    migrate::refuse_newer(count("SELECT coalesce(max(version), 0) FROM toki_migrations")?)
}

impl CachedConnection {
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
        // A writer locks the whole database, so row locks are not needed.
        let sql = translations.entry(sql).or_insert_with(|| {
            let locks = [" FOR UPDATE", " FOR KEY SHARE", " SKIP LOCKED"];
            locks.iter().fold(sql.replace('$', "?"), |sql, lock| sql.replace(lock, ""))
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

    /// Commits if `status` is `Ok`, and rolls back if the transaction is then still open.
    fn close(&mut self, status: Result<()>) -> Result<()> {
        let committed = status.and_then(|()| self.run("COMMIT"));
        self.roll_back();
        committed
    }

    fn roll_back(&mut self) {
        if !self.connection.is_autocommit() {
            // If this fails, so does the next `BEGIN`, which reports the error.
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
                    None => (link, "BEGIN IMMEDIATE", GroupRole::Leader),
                    Some(_) => (link, "SAVEPOINT write", GroupRole::Member),
                }
            }
            (Access::Read, [_, readers @ ..]) => (first_free(readers), "BEGIN", GroupRole::Alone),
            (Access::PointRead, [_, ..]) => (first_free(&self.readers), "BEGIN", GroupRole::Alone),
            (_, []) => (self.writer.lock(), "BEGIN", GroupRole::Alone),
        };
        let begun = link.run(begin);
        // Build this even if beginning failed: a group may depend on this write to commit it.
        let open = OpenTransaction { database: self, link: Some(link), role };
        begun.map(|()| Box::new(open) as _)
    }

    fn is_shared(&self) -> bool {
        false
    }
}

/// Locks a free connection or, if all are busy, waits for the first.
fn first_free(readers: &[Mutex<CachedConnection>]) -> MutexGuard<'_, CachedConnection> {
    readers.iter().find_map(Mutex::try_lock).unwrap_or_else(|| readers[0].lock())
}

/// An open SQLite transaction, or a savepoint in a group commit.
struct OpenTransaction<'a> {
    database: &'a Sqlite,
    /// The connection; `None` once the transaction has ended.
    link: Option<MutexGuard<'a, CachedConnection>>,
    role: GroupRole,
}

/// A transaction's role in a group commit.
#[derive(Clone, Copy)]
enum GroupRole {
    /// It is in no group: a read, or any transaction in memory.
    Alone,
    /// It began the transaction that the group shares.
    Leader,
    /// It is a savepoint in a group that was already open.
    Member,
}

impl OpenTransaction<'_> {
    /// Returns the connection, or fails if SQLite has rolled back by itself. It does so after some
    /// errors, and would then commit each further statement.
    fn usable_connection(&mut self) -> Result<&mut CachedConnection> {
        let link = self.link.as_deref_mut().filter(|link| !link.connection.is_autocommit());
        link.ok_or_else(|| unavailable("a transaction was rolled back"))
    }

    /// Keeps or undoes this transaction's writes, and waits for its group to commit. Even a failed
    /// write waits, because it may have read data that is not durable yet.
    fn end(&mut self, keep: bool) -> Result<()> {
        let is_open = self.usable_connection().map(drop);
        let Some(mut link) = self.link.take() else { return Ok(()) };
        let status = match (self.role, keep) {
            (GroupRole::Alone | GroupRole::Leader, false) => {
                link.roll_back();
                return Ok(());
            }
            (GroupRole::Alone, true) => return link.close(is_open),
            (GroupRole::Leader, true) => is_open,
            (GroupRole::Member, true) => is_open.and_then(|()| link.run("RELEASE write")),
            (GroupRole::Member, false) => is_open
                .and_then(|()| link.run("ROLLBACK TO write"))
                .and_then(|()| link.run("RELEASE write")),
        };
        let Group { size, committed } = link.group.take().unwrap_or_default();
        if status.is_ok()
            && size + 1 < MAX_GROUP
            && self.database.waiting.load(Ordering::SeqCst) > 0
        {
            link.group = Some(Group { size: size + 1, committed: Arc::clone(&committed) });
            drop(link);
            return committed.wait().clone();
        }
        let outcome = link.close(status);
        drop(link);
        committed.get_or_init(|| outcome).clone()
    }
}

impl Dialect for OpenTransaction<'_> {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>> {
        self.usable_connection()?.query(sql, parameters)
    }

    fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("BIGSERIAL", "INTEGER").replace("BYTEA", "BLOB");
        self.usable_connection()?.connection.execute_batch(&script).map_err(problem)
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

impl Drop for OpenTransaction<'_> {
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
        Some(ErrorCode::DiskFull) => disk_full(error),
        Some(ErrorCode::ConstraintViolation | ErrorCode::Unknown) | None => {
            Problem::internal(error)
        }
        Some(_) => unavailable(error),
    }
}

#[cfg(test)]
mod tests;
