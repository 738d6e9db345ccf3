//! A throw-away database, and a way into it that goes around the ledger.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use toki_ledger::{Ledger, Policy, RealWorld};
use tokio::runtime::Runtime;
use tokio_postgres::NoTls;

pub(crate) struct Site {
    pub(crate) folder: TempDir,
    /// As `--database` takes it.
    pub(crate) address: String,
    /// In PostgreSQL, the schema that holds it all.
    schema: Option<String>,
}

pub(crate) enum Bare {
    Sqlite(rusqlite::Connection),
    Postgres(Runtime, tokio_postgres::Client),
}

impl Site {
    pub(crate) fn new(folder: Option<&Path>, postgres: Option<&str>) -> Result<Self> {
        let parent = folder.map_or_else(std::env::temp_dir, Path::to_owned);
        let folder = TempDir::with_prefix_in("toki-load", &parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let Some(url) = postgres else {
            let address = folder.path().join("ledger.db").display().to_string();
            return Ok(Self { folder, address, schema: None });
        };
        let schema = format!("toki_load_{:08x}", fastrand::u32(..));
        let joint = if url.contains('?') { '&' } else { '?' };
        let address = format!("{url}{joint}options=-csearch_path%3D{schema}");
        let site = Self { folder, address, schema: Some(schema.clone()) };
        site.bare()?.run(&format!("CREATE SCHEMA {schema}")).map(|()| site)
    }

    pub(crate) fn ledger(&self) -> Result<Ledger> {
        let policy =
            Policy { max_queued: u64::MAX, max_queued_per_subject: u64::MAX, ..Policy::default() };
        Ok(Ledger::open(&self.address.parse()?, policy, Arc::new(RealWorld))?)
    }

    /// As durable as the ledger's own connection.
    pub(crate) fn bare(&self) -> Result<Bare> {
        if self.schema.is_none() {
            let bare = Bare::Sqlite(rusqlite::Connection::open(&self.address)?);
            let durable =
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
            return bare.run(durable).map(|()| bare);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let connecting = tokio_postgres::connect(&self.address, NoTls);
        let (client, connection) =
            runtime.block_on(connecting).context("cannot connect to PostgreSQL without TLS")?;
        runtime.spawn(connection);
        let bare = Bare::Postgres(runtime, client);
        bare.run("SET synchronous_commit = on").map(|()| bare)
    }

    /// How many one-row commits one connection makes in a second.
    pub(crate) fn commit_rate(&self, time: Duration) -> Result<f64> {
        let bare = self.bare()?;
        bare.run("CREATE TABLE commits (n BIGINT)")?;
        let (start, mut count) = (Instant::now(), 0_u32);
        while start.elapsed() < time {
            bare.run("INSERT INTO commits VALUES (1)")?;
            count += 1;
        }
        let rate = f64::from(count) / start.elapsed().as_secs_f64();
        bare.run("DROP TABLE commits").map(|()| rate)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if let Some(schema) = &self.schema {
            _ = self.bare().and_then(|bare| bare.run(&format!("DROP SCHEMA {schema} CASCADE")));
        }
    }
}

impl Bare {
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
