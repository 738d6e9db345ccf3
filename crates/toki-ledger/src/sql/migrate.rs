//! Numbered migrations. A released one is never edited; a change is a new file.

use std::path::Path;

use toki_model::{Code, Problem, Result};

use super::{Access, Database, Dialect, FromRow, ToValue};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_requests.sql"),
    include_str!("../../migrations/0002_history.sql"),
    include_str!("../../migrations/0003_storage.sql"),
    include_str!("../../migrations/0004_audit.sql"),
];

pub(crate) const LATEST: u32 = MIGRATIONS.len() as u32;
pub(crate) const VERSION: &str = "SELECT coalesce(max(version), 0) FROM toki_migrations";

/// Applies what is missing, all or nothing, after putting a backup into `backups`.
pub(super) fn run(database: &dyn Database, backups: Option<&Path>) -> Result<()> {
    let mut tx = database.begin(Access::Write)?;
    let found = version(&mut *tx)?;
    if let Some(folder) = backups.filter(|_| (1..LATEST).contains(&found)) {
        drop(tx);
        crate::backup::before_migration(database, found, folder).map_err(|problem| Problem {
            message: format!("not migrated, for want of a backup: {}", problem.message),
            ..problem
        })?;
        tx = database.begin(Access::Write)?;
    }
    apply(&mut *tx, LATEST)?;
    tx.commit()
}

/// Brings the schema up to `wanted`, and gives the version that it had.
pub(crate) fn apply(tx: &mut dyn Dialect, wanted: u32) -> Result<u32> {
    let found = version(tx)?;
    for (version, script) in (1..=wanted).zip(MIGRATIONS).skip(found as usize) {
        tx.define(script)?;
        tx.query("INSERT INTO toki_migrations (version) VALUES ($1)", &[version.to_value()])?;
    }
    Ok(found)
}

/// Zero for an empty database.
pub(crate) fn version(tx: &mut dyn Dialect) -> Result<u32> {
    tx.define("CREATE TABLE IF NOT EXISTS toki_migrations (version BIGINT PRIMARY KEY)")?;
    let found = tx.query(VERSION, &[])?.first_mut().map_or(Ok(0), u32::from_row)?;
    refuse_newer(found).map(|()| found)
}

pub(crate) fn refuse_newer(found: u32) -> Result<()> {
    if found <= LATEST {
        return Ok(());
    }
    Err(Problem::new(
        Code::StateTooNew,
        format!("the ledger has schema {found}, and this Toki knows up to {LATEST}"),
        "upgrade Toki; the ledger has not been changed",
    ))
}
