//! The errors that both dialects report.

use std::fmt;

use toki_model::{Code, Problem};

/// Returns the error for stored data that is corrupt.
pub(crate) fn damaged(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::StateCorrupt,
        format!("the ledger is damaged: {why}"),
        "restore it from a backup, or move it aside to start empty; Toki has not changed it",
    )
}

/// Returns the error for a database that is not a ledger.
pub(super) fn not_a_ledger() -> Problem {
    Problem::new(
        Code::StateCorrupt,
        "this is another program's database",
        "give --database an empty one; Toki has not changed it",
    )
}

/// Returns the error for a failure that may be temporary.
pub(super) fn unavailable(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::LedgerUnavailable,
        format!("the ledger does not answer: {why}"),
        "check the coordinator's database; it is safe to try again",
    )
}

/// Returns the error for a full disk.
pub(super) fn disk_full(why: impl fmt::Display) -> Problem {
    Problem::new(
        Code::DiskFull,
        format!("the ledger cannot be written: {why}"),
        "free some space on the disk of the coordinator's database",
    )
}
