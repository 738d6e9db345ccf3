//! Parses and displays the address of a ledger's database, and connects to it.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use toki_model::{Code, Problem, Result};

use super::{database::Database, postgres, sqlite};

/// The address of a ledger's database. It is displayed without its password.
#[derive(Clone, PartialEq, Eq)]
pub enum Location {
    /// A SQLite file.
    Sqlite(PathBuf),
    /// An in-memory SQLite database, for tests and simulations.
    Memory,
    /// A PostgreSQL database.
    Postgres(url::Url),
}

impl Location {
    /// Connects to the database without migrating it.
    pub(crate) fn connect(&self) -> Result<Arc<dyn Database>> {
        Ok(match self {
            Self::Sqlite(path) => Arc::new(sqlite::Sqlite::open(path)?),
            Self::Memory => Arc::new(sqlite::Sqlite::in_memory()?),
            Self::Postgres(url) => Arc::new(postgres::Postgres::connect(url)?),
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
            Some(("postgres" | "postgresql", _)) => match text.parse() {
                Ok(url) if !has_unescaped_password(&url) => Ok(Self::Postgres(url)),
                Ok(_) => Err(invalid("has a `/`, `?` or `#` that must be percent-encoded".into())),
                Err(error) => Err(invalid(format!("is not a URL: {error}"))),
            },
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Err(invalid(format!("has the unknown scheme {scheme:?}")))
            }
            Some(_) => Err(invalid("has an unknown scheme".to_owned())),
        }
    }
}

/// Returns whether an unescaped delimiter ended the password early, leaving its rest in a part of
/// the URL that is displayed.
fn has_unescaped_password(url: &url::Url) -> bool {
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
