//! `toki gc`: has the coordinator delete what exceeds its retention limits.

use bytesize::ByteSize;
use toki_model::Result;
use toki_wire::{BlobTotal, CollectionOptions, FullCollection, StorageUsage};

use super::Context;
use crate::console::{count, table};

impl Context {
    pub(super) async fn gc(&self, dry_run: bool) -> Result<()> {
        let options = CollectionOptions { dry_run };
        let collection =
            self.connection.call(async |client| client.collect_full(options).await).await?;
        self.console.report(&collection, || describe(&collection));
        if collection.held_by_outbox > 0 {
            self.console.note(format_args!(
                "kept {} with an unacknowledged outbox entry; see `toki outbox ack`",
                count(collection.held_by_outbox as usize, "old request")
            ));
        }
        Ok(())
    }
}

/// Formats a table of how much of each kind was kept and deleted.
fn describe(collection: &FullCollection) -> String {
    let leftovers = StorageUsage { kept: BlobTotal::default(), deleted: collection.leftovers };
    let rows = [
        ("sources", collection.sources),
        ("logs", collection.logs),
        ("artefacts", collection.artifacts),
        ("requests", collection.requests),
        ("seeds", collection.details.seeds),
        ("leftovers", leftovers),
    ];
    let cell = |BlobTotal { count, bytes }| format!("{count} ({})", ByteSize(bytes));
    let header = ["", "KEPT", if collection.dry_run { "WOULD DELETE" } else { "DELETED" }];
    let rows = rows.map(|(kind, found)| [kind.to_owned(), cell(found.kept), cell(found.deleted)]);
    table([header.map(String::from)].into_iter().chain(rows))
}
