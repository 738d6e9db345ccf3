//! The interface that the SQLite and PostgreSQL dialects implement.

use toki_model::{Result, Timestamp};

use super::column::{Row, Value};

/// The kind of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Reads a consistent snapshot, and takes no lock.
    Read,
    /// Reads a few rows. On SQLite it never waits behind a longer read.
    PointRead,
    /// Reads and writes.
    Write,
}

/// A connection pool to SQLite or PostgreSQL.
pub(crate) trait Database: Send + Sync {
    fn begin(&self, access: Access) -> Result<Box<dyn Dialect + '_>>;
    /// Returns whether other processes may write to the database too.
    fn is_shared(&self) -> bool;
}

/// An open transaction in one database's own dialect. Dropping it rolls it back.
pub(crate) trait Dialect {
    fn query(&mut self, sql: &'static str, parameters: &[Value]) -> Result<Vec<Row>>;
    /// Runs statements that change the schema, excluding every other transaction that does so.
    fn define(&mut self, script: &str) -> Result<()>;
    /// Takes the global dispatch lock, and holds it until the transaction ends.
    fn lock_dispatch(&mut self) -> Result<()>;
    /// Returns the database's current time.
    fn clock(&mut self) -> Result<Timestamp>;
    fn commit(self: Box<Self>) -> Result<()>;
}
