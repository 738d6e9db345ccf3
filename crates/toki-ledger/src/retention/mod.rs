//! Garbage collection: keeps sources, logs, artefacts and requests within the operator's budgets.
//!
//! Expiring something only removes its references to blobs; [`blobs`] then deletes the blobs that
//! nothing refers to. Each step reads without locks and writes only if the row is unchanged, so
//! collections may run concurrently with each other and with all other work, and may stop at any
//! point.

mod blobs;
mod budget;
mod expiry;
mod requests;

use std::time::Duration;

use toki_blob::ObjectName;
use toki_model::{Result, Timestamp};
use toki_wire::Collection;

use crate::{Ledger, Retention, sql::Transaction};

/// The most rows that one transaction reads or deletes.
const PAGE: u32 = 256;

impl Ledger {
    /// Deletes what is past its budget or, with `dry_run`, only counts it. `discard` is called with
    /// each object that the caller must delete from the store, once the ledger has committed to
    /// that.
    pub fn collect(
        &self,
        retention: &Retention,
        dry_run: bool,
        discard: &mut dyn FnMut(&ObjectName) -> Result<()>,
    ) -> Result<Collection> {
        let collector = Collector { ledger: self, now: self.read(|tx| tx.now())?, dry_run };
        let leftovers = collector.delete_unreferenced_blobs(discard)?;
        let sources = collector.expire_sources(retention.sources)?;
        let logs = collector.expire_logs(retention.logs)?;
        let artifacts = collector.expire_artifacts(retention.artifacts)?;
        let (requests, held_by_outbox) = collector.delete_old_requests(retention.requests)?;
        if !dry_run {
            collector.delete_unreferenced_blobs(discard)?;
        }
        Ok(Collection { dry_run, sources, logs, artifacts, requests, leftovers, held_by_outbox })
    }

    /// Returns `true` if the caller should run the periodic `task`. One caller in each `interval`
    /// gets `true`, across coordinators and their restarts.
    pub fn claim_periodic_task(&self, task: &str, interval: Duration) -> Result<bool> {
        let name = format!("last {task}");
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

/// One run of garbage collection.
struct Collector<'a> {
    ledger: &'a Ledger,
    now: Timestamp,
    dry_run: bool,
}

impl Collector<'_> {
    /// Pages through a table and deletes the rows that `is_due` selects. `page` returns the rows
    /// that follow the given one.
    fn delete_due<T: Clone>(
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

    /// Returns the time `age` before the start of this collection.
    fn ago(&self, age: Duration) -> Timestamp {
        Timestamp(self.now.0.saturating_sub_unsigned(toki_model::millis(age)))
    }
}
