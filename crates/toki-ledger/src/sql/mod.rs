//! One transaction interface over SQLite and PostgreSQL.
//!
//! Statements are written in PostgreSQL's syntax. A dialect adapts only locking, the clock,
//! placeholders and column types.

mod column;
mod database;
mod errors;
mod location;
pub(crate) mod migrate;
mod postgres;
mod presence;
mod sqlite;
mod transaction;

pub(crate) use self::{
    column::{FromRow, Json, Row, ToValue, Value},
    database::{Access, Database},
    errors::damaged,
    presence::Presence,
    transaction::Transaction,
};
pub use self::{location::Location, postgres::PostgresAddress};
