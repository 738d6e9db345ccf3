//! The PostgreSQL dialect: row locks, the server's clock, and any number of coordinators.

mod address;
mod settings;
mod verifier;

use std::{env, error::Error, time::Duration};

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use toki_model::{Code, Problem, Result, Timestamp};
use tokio::runtime::{Handle, Runtime};
use tokio_postgres::{
    error::SqlState,
    types::{FromSql, IsNull, ToSql, Type, private::BytesMut, to_sql_checked},
};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::address::PostgresAddress;
use self::settings::Settings;
use super::{
    column::{FromRow, Row, Value},
    database::{Access, Database, Dialect},
    errors::{damaged, disk_full, not_a_ledger, unavailable},
};

const CONNECTIONS: usize = 16;

/// How long one statement may take, including waiting for locks.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(20);

/// Begins a write. `SET LOCAL` works behind a connection pooler, and the time-out frees the locks
/// of a frozen coordinator.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; \
    SELECT set_config('synchronous_commit', 'on', true) \
    WHERE current_setting('synchronous_commit') = 'off'";
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// Reads the clock. `now()` would give the transaction's start, from before it waited for its
/// locks.
const CLOCK: &str = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// Takes the migration lock. The key is "toki" in ASCII.
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(1953459049)";
const LOCK_DISPATCH: &str = "SELECT pg_advisory_xact_lock(1953459049, 1)";

/// A pool of connections to PostgreSQL, with a blocking interface.
pub(super) struct Postgres {
    pool: Pool,
    /// The runtime that drives the connections, so that callers need none. `None` only during drop.
    runtime: Option<Runtime>,
    handle: Handle,
}

impl Postgres {
    pub(super) fn connect(address: &PostgresAddress) -> Result<Self> {
        let settings = Settings::new(address, |name| env::var(name).ok())?;
        let servers = settings.servers();
        let (config, tls) = settings.into_configs()?;
        let manager = Manager::new(config, MakeRustlsConnect::new(tls));
        let pool = Pool::builder(manager).max_size(CONNECTIONS).build();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(Problem::internal)?;
        let handle = runtime.handle().clone();
        let database =
            Self { pool: pool.map_err(Problem::internal)?, runtime: Some(runtime), handle };
        match database.wait(database.pool.get()).map(drop) {
            // These settings have never worked, so they are as likely to be at fault as the server.
            Err(problem) if problem.code == Code::LedgerUnavailable => {
                let hint = format!(
                    "check that PostgreSQL listens at {servers}, and the password and TLS settings \
                     in --database and the PG variables"
                );
                Err(Problem::new(problem.code, problem.message, hint))
            }
            connected => connected.map(|()| database),
        }
    }

    /// Blocks on `work`, with a time-out.
    fn wait<T, E: Into<PoolError>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T> {
        match self.handle.block_on(async { tokio::time::timeout(STATEMENT_TIMEOUT, work).await }) {
            Ok(result) => result.map_err(|error| problem(error.into())),
            Err(_) => Err(unavailable(format!("PostgreSQL took over {STATEMENT_TIMEOUT:?}"))),
        }
    }
}

/// Classifies an error by its SQLSTATE. Only an error that may be temporary is reported as
/// unavailable.
fn problem(error: PoolError) -> Problem {
    let PoolError::Backend(error) = error else { return unavailable(error) };
    let why = match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => format!("PostgreSQL says: {}", refusal.message()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    };
    let Some(state) = error.code() else { return unavailable(why) };
    match (state, &state.code()[..2]) {
        (&SqlState::DISK_FULL, _) => disk_full(why),
        (&SqlState::DUPLICATE_TABLE, _) => not_a_ledger(),
        (&SqlState::UNDEFINED_TABLE | &SqlState::UNDEFINED_COLUMN, _)
        | (&SqlState::DATA_CORRUPTED | &SqlState::INDEX_CORRUPTED, _) => damaged(why),
        // The classes for a wrong login, a missing database and a missing schema.
        (&SqlState::INSUFFICIENT_PRIVILEGE, _) | (_, "28" | "3D" | "3F") => Problem::new(
            Code::InvalidConfiguration,
            why,
            "check the user, password and database in --database",
        ),
        // The classes for a bad value, a violated constraint and a bad statement.
        (_, "22" | "23" | "42") => Problem::internal(why),
        _ => unavailable(why),
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A plain drop would panic inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Database for Postgres {
    fn begin(&self, access: Access) -> Result<Box<dyn Dialect + '_>> {
        let mut open =
            OpenTransaction { database: self, client: Some(self.wait(self.pool.get())?) };
        open.batch(if access == Access::Write { BEGIN_WRITE } else { BEGIN_READ })?;
        Ok(Box::new(open))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

/// An open PostgreSQL transaction.
struct OpenTransaction<'a> {
    database: &'a Postgres,
    /// The connection; `None` once the transaction has ended.
    client: Option<Object>,
}

impl OpenTransaction<'_> {
    /// Runs `work` on the connection. After an error its state is unknown, so it is closed, which
    /// rolls the transaction back.
    fn with_connection<T>(
        &mut self,
        work: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let client = self
            .client
            .take()
            .ok_or_else(|| Problem::internal("a transaction was used after it failed"))?;
        let result = self.database.wait(work(&client));
        match result {
            Ok(_) => self.client = Some(client),
            Err(_) => drop(Object::take(client)),
        }
        result
    }

    fn batch(&mut self, sql: &str) -> Result<()> {
        self.with_connection(async |client| client.batch_execute(sql).await)
    }
}

impl Dialect for OpenTransaction<'_> {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>> {
        let typed = parameters.iter().map(|value| (value as &(dyn ToSql + Sync), type_of(value)));
        let parameters = Vec::from_iter(typed);
        self.with_connection(async |client| {
            // A statement with a name would not work behind a pooler, which changes the server's
            // connection between transactions.
            let rows = client.query_typed(sql, &parameters).await?;
            let values = |row: &tokio_postgres::Row| {
                (0..row.len()).map(|index| row.try_get(index)).collect::<Result<Vec<_>, _>>()
            };
            rows.iter().map(|row| values(row).map(Vec::into_iter)).collect()
        })
    }

    fn define(&mut self, script: &str) -> Result<()> {
        self.batch(LOCK_SCHEMA)?;
        // Ids are looked up by prefix, which needs bytewise ordering.
        self.batch(&script.replace(" TEXT", " TEXT COLLATE \"C\""))
    }

    fn lock_dispatch(&mut self) -> Result<()> {
        self.batch(LOCK_DISPATCH)
    }

    fn clock(&mut self) -> Result<Timestamp> {
        Timestamp::from_row(&mut self.query(CLOCK, &[])?.pop().unwrap_or_default())
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.batch("COMMIT")?;
        self.client = None;
        Ok(())
    }
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        if self.client.is_some() {
            _ = self.batch("ROLLBACK");
        }
    }
}

/// Returns a parameter's type. The server infers that of a null.
fn type_of(value: &Value) -> Type {
    match value {
        Value::Null => Type::UNKNOWN,
        Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Bytes(_) => Type::BYTEA,
    }
}

type BoxedError = Box<dyn Error + Sync + Send>;

impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxedError> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => text.to_sql_checked(kind, out),
            Self::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxedError> {
        match *kind {
            Type::INT8 => i64::from_sql(kind, raw).map(Self::Integer),
            Type::INT4 => i32::from_sql(kind, raw).map(|number| Self::Integer(number.into())),
            Type::BYTEA => Ok(Self::Bytes(raw.to_vec())),
            _ => String::from_sql(kind, raw).map(Self::Text),
        }
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxedError> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        [Type::INT8, Type::INT4, Type::BYTEA, Type::TEXT].contains(kind)
    }
}
