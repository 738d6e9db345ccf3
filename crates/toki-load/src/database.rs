//! A temporary database, and direct SQL access to it that bypasses the ledger.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use toki_ledger::{Ledger, Policy, SystemEnvironment};
use tokio::runtime::Runtime;
use tokio_postgres::NoTls;

/// A SQLite file or a PostgreSQL schema, deleted on drop.
pub(crate) struct TempDatabase {
    pub(crate) folder: TempDir,
    /// The database's address, as `--database` takes it.
    pub(crate) address: String,
    /// The PostgreSQL schema that holds the tables; `None` for SQLite.
    schema: Option<String>,
}

/// A direct connection to the database.
pub(crate) enum RawConnection {
    Sqlite(rusqlite::Connection),
    Postgres(Runtime, tokio_postgres::Client),
}

impl TempDatabase {
    pub(crate) fn new(folder: Option<&Path>, postgres: Option<&str>) -> Result<Self> {
        let parent = folder.map_or_else(std::env::temp_dir, Path::to_owned);
        let folder = TempDir::with_prefix_in("toki-load", &parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let Some(url) = postgres else {
            let address = folder.path().join("ledger.db").display().to_string();
            return Ok(Self { folder, address, schema: None });
        };
        let schema = format!("toki_load_{:08x}", fastrand::u32(..));
        let separator = if url.contains('?') { '&' } else { '?' };
        let address = format!("{url}{separator}options=-csearch_path%3D{schema}");
        let database = Self { folder, address, schema: Some(schema.clone()) };
        database.raw()?.run(&format!("CREATE SCHEMA {schema}")).map(|()| database)
    }

    pub(crate) fn ledger(&self) -> Result<Ledger> {
        let policy =
            Policy { max_queued: u64::MAX, max_queued_per_subject: u64::MAX, ..Policy::default() };
        Ok(Ledger::open(&self.address.parse()?, policy, Arc::new(SystemEnvironment))?)
    }

    /// Opens a direct connection, with the same durability as the ledger's.
    pub(crate) fn raw(&self) -> Result<RawConnection> {
        if self.schema.is_none() {
            let raw = RawConnection::Sqlite(rusqlite::Connection::open(&self.address)?);
            let durable =
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
            return raw.run(durable).map(|()| raw);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connecting = tokio_postgres::connect(&self.address, NoTls);
        let (client, connection) =
            runtime.block_on(connecting).context("cannot connect to PostgreSQL without TLS")?;
        runtime.spawn(connection);
        let raw = RawConnection::Postgres(runtime, client);
        raw.run("SET synchronous_commit = on").map(|()| raw)
    }

    /// Measures how many one-row commits one connection makes in a second.
    pub(crate) fn commit_rate(&self, time: Duration) -> Result<f64> {
        let raw = self.raw()?;
        raw.run("CREATE TABLE commits (n BIGINT)")?;
        let (start, mut count) = (Instant::now(), 0_u32);
        while start.elapsed() < time {
            raw.run("INSERT INTO commits VALUES (1)")?;
            count += 1;
        }
        let rate = f64::from(count) / start.elapsed().as_secs_f64();
        raw.run("DROP TABLE commits").map(|()| rate)
    }
}

impl Drop for TempDatabase {
    fn drop(&mut self) {
        if let Some(schema) = &self.schema {
            _ = self.raw().and_then(|raw| raw.run(&format!("DROP SCHEMA {schema} CASCADE")));
        }
    }
}

impl RawConnection {
    pub(crate) fn run(&self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection.execute_batch(sql)?,
            Self::Postgres(runtime, client) => runtime.block_on(client.batch_execute(sql))?,
        }
        Ok(())
    }

    pub(crate) fn columns(&self, table: &str) -> Result<Vec<String>> {
        let sql = format!("SELECT * FROM {table} LIMIT 0");
        Ok(match self {
            Self::Sqlite(connection) => {
                connection.prepare(&sql)?.column_names().map(String::from).collect()
            }
            Self::Postgres(runtime, client) => {
                let statement = runtime.block_on(client.prepare(&sql))?;
                statement.columns().iter().map(|column| column.name().to_owned()).collect()
            }
        })
    }
}
