//! The schema's numbered migrations. Never edit a released one; add a new file.

use toki_model::{Code, Problem, Result};

use super::{
    column::{FromRow, ToValue},
    database::Dialect,
};

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_requests.sql"),
    include_str!("../../migrations/0002_history.sql"),
    include_str!("../../migrations/0003_storage.sql"),
    include_str!("../../migrations/0004_audit.sql"),
    include_str!("../../migrations/0005_seeds.sql"),
    include_str!("../../migrations/0006_suites.sql"),
    include_str!("../../migrations/0007_groups.sql"),
    include_str!("../../migrations/0008_lost_workers.sql"),
    include_str!("../../migrations/0009_marks.sql"),
];

/// The newest schema version that this program knows.
pub(crate) const LATEST: u32 = MIGRATIONS.len() as u32;
/// The query for a database's schema version.
pub(crate) const VERSION: &str = "SELECT coalesce(max(version), 0) FROM toki_migrations";

/// Migrates the schema up to version `wanted`, and returns the version that it had before.
pub(crate) fn apply(tx: &mut dyn Dialect, wanted: u32) -> Result<u32> {
    let found = version(tx)?;
    for (version, script) in (1..=wanted).zip(MIGRATIONS).skip(found as usize) {
        tx.define(script)?;
        tx.query("INSERT INTO toki_migrations (version) VALUES ($1)", &[version.to_value()])?;
    }
    Ok(found)
}

/// Returns the schema version, which is zero for an empty database. Fails if it is too new.
pub(crate) fn version(tx: &mut dyn Dialect) -> Result<u32> {
    tx.define("CREATE TABLE IF NOT EXISTS toki_migrations (version BIGINT PRIMARY KEY)")?;
    let found = tx.query(VERSION, &[])?.first_mut().map_or(Ok(0), u32::from_row)?;
    refuse_newer(found).map(|()| found)
}

/// Fails if the schema version is newer than this program knows.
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
