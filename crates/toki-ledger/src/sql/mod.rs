//! One transaction type over two databases.
//!
//! Statements are written as PostgreSQL takes them. A dialect supplies only locking, the clock,
//! placeholders and column types.

mod column;
pub(crate) mod migrate;
mod postgres;
mod postgres_tls;
mod sqlite;

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use toki_model::{Code, Problem, RequestId, Result, Timestamp};

pub(crate) use self::column::{FromRow, Json, Row, ToValue, Value};
use crate::{LedgerEvent, World};

/// Where a ledger lives. It prints without a password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    Sqlite(PathBuf),
    /// SQLite with no file, for simulations.
    Memory,
    Postgres(url::Url),
}

impl Location {
    /// Leaves the schema as it is.
    pub(crate) fn connect(&self) -> Result<Arc<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
            Self::Memory => Arc::new(sqlite::Sqlite::in_memory()?),
            Self::Postgres(url) => Arc::new(postgres::Postgres::connect(url)?),
        })
    }

    pub(crate) fn open(&self, backups: Option<&Path>) -> Result<Arc<dyn Database>> {
        let open = || {
            let database = self.connect()?;
            migrate::run(&*database, backups).map(|()| database)
        };
        open().map_err(|problem| match problem.code {
            // These name their file already.
            Code::Io | Code::StateLocked => problem,
            _ => Problem { message: format!("{self}: {}", problem.message), ..problem },
        })
    }
}

impl FromStr for Location {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // The text may hold a password, so no message repeats it.
        let invalid = |why: String| {
            Problem::new(
                Code::InvalidConfiguration,
                format!("the database's address {why}"),
                "give a SQLite file's path, or postgres://USER:PASSWORD@HOST:PORT/DATABASE",
            )
        };
        match text.split_once("://") {
            None if Path::new(text).is_absolute() => Ok(Self::Sqlite(text.into())),
            // Taken for a path, it would put its password in a file's name.
            None if text.contains("password=") || text.contains(':') && text.contains('@') => {
                Err(invalid("is neither a path nor a URL".to_owned()))
            }
            None => Ok(Self::Sqlite(text.into())),
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", _)) => match text.parse() {
                Ok(url) if !has_spilt_password(&url) => Ok(Self::Postgres(url)),
                Ok(_) => Err(invalid("has a `/`, `?` or `#` that must be percent-encoded".into())),
                Err(error) => Err(invalid(format!("is no URL: {error}"))),
            },
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(invalid(format!("has the unknown scheme {scheme:?}")))
            }
            Some(_) => Err(invalid("has an unknown scheme".to_owned())),
        }
    }
}

/// Whether a delimiter in the password ended it early, so that its rest lies where it would print.
fn has_spilt_password(url: &url::Url) -> bool {
    url.path().contains('@')
        || url.fragment().is_some()
        || url.query_pairs().any(|(key, _)| key.contains('@'))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Memory => f.write_str("memory"),
            Self::Postgres(url) => {
                let host = &url[url::Position::BeforeHost..url::Position::AfterPath];
                write!(f, "postgres://{host}")
            }
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Sees one moment, and takes no lock.
    Read,
    /// A read of a few rows, which on SQLite never waits behind a longer one.
    Glance,
    Write,
}

pub(crate) trait Database: Send + Sync {
    fn begin(&self, access: Access) -> Result<Box<dyn Dialect + '_>>;
    fn is_shared(&self) -> bool;
}

/// An open transaction. Dropping it rolls it back.
pub(crate) trait Dialect {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>>;
    /// Runs statements that change the schema, with every other such transaction locked out.
    fn define(&mut self, script: &str) -> Result<()>;
    /// Waits until no other transaction has called this.
    fn lock_dispatch(&mut self) -> Result<()>;
    fn clock(&mut self) -> Result<Timestamp>;
    fn commit(self: Box<Self>) -> Result<()>;
}

pub(crate) type Parameters<'a> = &'a [&'a dyn ToValue];

pub(crate) struct Transaction<'a> {
    dialect: Box<dyn Dialect + 'a>,
    world: &'a dyn World,
    /// The requests that it changed.
    pub(crate) touched: Vec<RequestId>,
    pub(crate) happened: Vec<LedgerEvent>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(
        database: &'a dyn Database,
        access: Access,
        world: &'a dyn World,
    ) -> Result<Self> {
        Ok(Self {
            dialect: database.begin(access)?,
            world,
            touched: Vec::new(),
            happened: Vec::new(),
        })
    }

    pub(crate) fn all<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<T>> {
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.to_value()).collect();
        self.dialect
            .query(sql, &parameters)?
            .into_iter()
            .map(|mut row| T::from_row(&mut row))
            .collect()
    }

    pub(crate) fn first<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters)?.into_iter().next())
    }

    /// The row that an invariant says is there.
    pub(crate) fn one<T: FromRow>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<T> {
        self.first(sql, parameters)?.ok_or_else(|| damaged(format!("no row answers `{sql}`")))
    }

    pub(crate) fn run(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<()> {
        self.all::<()>(sql, parameters).map(drop)
    }

    /// Keeps every other coordinator from dispatching until this ends. It comes before all locks.
    pub(crate) fn lock_dispatch(&mut self) -> Result<()> {
        self.dialect.lock_dispatch()
    }

    /// The ledger's time. Read it after taking the locks: a writer may have waited long for them.
    pub(crate) fn now(&mut self) -> Result<Timestamp> {
        self.world.clock().map_or_else(|| self.dialect.clock(), Ok)
    }

    /// For migrations, which run beneath this type.
    pub(crate) fn dialect(&mut self) -> &mut dyn Dialect {
        &mut *self.dialect
    }

    pub(crate) fn random(&self) -> u128 {
        self.world.random()
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.dialect.commit()?;
        self.world.committed()
    }
}

pub(crate) fn damaged(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::StateCorrupt,
        format!("the ledger is damaged: {why}"),
        "restore it from a backup, or move it aside to start empty; Toki has not changed it",
    )
}

fn foreign() -> Problem {
    Problem::new(
        Code::StateCorrupt,
        "this is another program's database",
        "give --database an empty one; Toki has not changed it",
    )
}

fn unavailable(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::LedgerUnavailable,
        format!("the ledger does not answer: {why}"),
        "check the coordinator's database; asking again is safe",
    )
}

fn full(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::DiskFull,
        format!("the ledger cannot be written: {why}"),
        "free some space on the disk of the coordinator's database",
    )
}
