//! Parses and displays the address of a ledger's database, and connects to it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use toki_model::{Code, Problem, Result};

use super::{
    database::Database,
    postgres::{Postgres, PostgresAddress},
    sqlite,
};

/// The address of a ledger's database. It is displayed without its password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// A SQLite file.
    Sqlite(PathBuf),
    /// An in-memory SQLite database, for tests and simulations.
    Memory,
    /// A PostgreSQL database.
    Postgres(PostgresAddress),
}

impl Location {
    /// Connects to the database without migrating it.
    pub(crate) fn connect(&self) -> Result<Arc<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
            Self::Memory => Arc::new(sqlite::Sqlite::in_memory()?),
            Self::Postgres(address) => Arc::new(Postgres::connect(address)?),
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
            // Read as a path, this would put a password in a file's name.
            None if text.contains("password=") || text.contains(':') && text.contains('@') => {
                Err(invalid("is neither a path nor a URL".to_owned()))
            }
            None => Ok(Self::Sqlite(text.into())),
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", rest)) => {
                PostgresAddress::parse(rest).map(Self::Postgres).map_err(|why| invalid(why.into()))
            }
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(invalid(format!("has the unknown scheme {scheme:?}")))
            }
            Some(_) => Err(invalid("has an unknown scheme".to_owned())),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Memory => f.write_str("memory"),
            Self::Postgres(address) => address.fmt(f),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
