//! Keeps sources, logs, artefacts and requests within the operator's budgets.
//!
//! Expiring something only drops the reference to its blobs; [`sweep`] then deletes the blobs that
//! nothing refers to. Each step reads without locks and writes only if the row is still as it was
//! read, so any number of collections may run beside all other work, and stop at any point.

mod requests;
mod scale;
mod shelves;
mod sweep;

use std::time::Duration;

use toki_blob::ObjectName;
use toki_model::{Result, Timestamp};
use toki_wire::Collection;

use crate::{Ledger, sql::Transaction};

/// Rows that one transaction reads or deletes.
const PAGE: u32 = 256;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How long things of one kind are kept, and how many bytes of them. The newest stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub age: Duration,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Retention {
    pub sources: Budget,
    pub logs: Budget,
    pub artifacts: Budget,
    pub requests: Budget,
    /// How often one of the coordinators collects by itself.
    pub interval: Duration,
}

impl Default for Retention {
    /// Keeps everything.
    fn default() -> Self {
        let all = Budget { age: Duration::MAX, bytes: u64::MAX };
        Self { sources: all, logs: all, artifacts: all, requests: all, interval: DAY }
    }
}

impl Ledger {
    /// Applies the budgets. `discard` gets each object once the ledger has let go of it for good.
    pub fn collect(
        &self,
        retention: &Retention,
        dry_run: bool,
        discard: &mut dyn FnMut(&ObjectName) -> Result<()>,
    ) -> Result<Collection> {
        let pass = Pass { ledger: self, now: self.read(|tx| tx.now())?, dry_run };
        let leftovers = pass.sweep(discard)?;
        let sources = pass.sources(retention.sources)?;
        let logs = pass.logs(retention.logs)?;
        let artifacts = pass.artifacts(retention.artifacts)?;
        let (requests, held_by_outbox) = pass.requests(retention.requests)?;
        if !dry_run {
            pass.sweep(discard)?;
        }
        Ok(Collection { dry_run, sources, logs, artifacts, requests, leftovers, held_by_outbox })
    }

    /// True for one caller in each `interval`, across coordinators and their restarts.
    pub fn take_turn(&self, chore: &str, interval: Duration) -> Result<bool> {
        let name = format!("last {chore}");
        let sql = "SELECT value FROM settings WHERE name = $1";
        let (last, now) = self.read(|tx| Ok((tx.first::<String>(sql, &[&name])?, tx.now()?)))?;
        let then = last.as_ref().and_then(|text| text.parse().ok()).map(Timestamp);
        if then.is_some_and(|then| (then..then + interval).contains(&now)) {
            return Ok(false);
        }
        let sql = "INSERT INTO settings (name, value) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET value = $2 WHERE settings.value = $3 RETURNING 1";
        Ok(self.write(|tx| tx.first::<()>(sql, &[&name, &now.0.to_string(), &last]))?.is_some())
    }
}

/// One collection.
struct Pass<'a> {
    ledger: &'a Ledger,
    now: Timestamp,
    dry_run: bool,
}

impl Pass<'_> {
    /// Reads page after page, each from behind the last row of the one before, and drops the rows
    /// that `is_due` picks.
    fn cull<T: Clone>(
        &self,
        page: impl Fn(&mut Transaction<'_>, Option<&T>) -> Result<Vec<T>>,
        mut is_due: impl FnMut(&mut Transaction<'_>, &T) -> Result<bool>,
        drop: impl Fn(&mut Transaction<'_>, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let mut last = None;
        loop {
            let mut due = Vec::new();
            self.ledger.read(|tx| {
                for row in page(tx, last.take().as_ref())? {
                    if is_due(tx, &row)? {
                        due.push(row.clone());
                    }
                    last = Some(row);
                }
                Ok(())
            })?;
            if !due.is_empty() && !self.dry_run {
                self.ledger.write(|tx| drop(tx, due))?;
            }
            if last.is_none() {
                return Ok(());
            }
        }
    }

    fn ago(&self, age: Duration) -> Timestamp {
        Timestamp(self.now.0.saturating_sub_unsigned(toki_model::millis(age)))
    }
}
