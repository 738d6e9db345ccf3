//! Numbered migrations. A released one is never edited; a change is a new file.

use toki_model::{Code, Problem, Result};

use super::{Access, Database, FromRow, ToValue};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_requests.sql"),
    include_str!("../../migrations/0002_history.sql"),
    include_str!("../../migrations/0003_storage.sql"),
    include_str!("../../migrations/0004_audit.sql"),
];

/// Applies what is missing, all or nothing.
pub(super) fn run(database: &dyn Database) -> Result<()> {
    let mut tx = database.begin(Access::Write)?;
    tx.define("CREATE TABLE IF NOT EXISTS toki_migrations (version BIGINT PRIMARY KEY)")?;
    let mut rows = tx.query("SELECT coalesce(max(version), 0) FROM toki_migrations", &[])?;
    let found = rows.first_mut().map_or(Ok(0), u32::from_row)?;
    refuse_newer(found)?;
    for (version, script) in (1_u32..).zip(MIGRATIONS).skip(found as usize) {
        tx.define(script)?;
        tx.query("INSERT INTO toki_migrations (version) VALUES ($1)", &[version.to_value()])?;
    }
    tx.commit()
}

pub(super) fn refuse_newer(found: u32) -> Result<()> {
    let known = MIGRATIONS.len();
    if found as usize <= known {
        return Ok(());
    }
    Err(Problem::new(
        Code::StateTooNew,
        format!("the ledger has schema {found}, and this Toki knows up to {known}"),
        "upgrade Toki; the ledger has not been changed",
    ))
}
