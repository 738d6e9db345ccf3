//! `toki audit`: lists the coordinator's audit trail.

use std::time::UNIX_EPOCH;

use toki_model::{Result, Timestamp};
use toki_wire::{AuditEntry, AuditQuery};

use super::Context;
use crate::console::table;

impl Context {
    pub(super) async fn audit(&self, query: AuditQuery) -> Result<()> {
        let entries = self.connection.call(async |client| client.audit(&query).await).await?;
        if entries.is_empty() {
            self.console.done(&entries, "no audit entry matches");
            return Ok(());
        }
        let header = ["NUMBER", "TIME", "BY", "ACTION", "TARGET", "DETAIL"].map(String::from);
        self.console
            .report(&entries, || table([header].into_iter().chain(entries.iter().map(row))));
        Ok(())
    }
}

fn row(AuditEntry { number, at, by, action, target, detail }: &AuditEntry) -> [String; 6] {
    [
        number.to_string(),
        humantime::format_rfc3339_seconds(UNIX_EPOCH + at.since(Timestamp(0))).to_string(),
        by.as_ref().map_or_else(|| "(coordinator)".to_owned(), ToString::to_string),
        format!("{action:?}").to_lowercase(),
        target.clone(),
        detail.clone(),
    ]
}
