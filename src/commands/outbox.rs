//! `toki outbox`: lists and acknowledges published payloads.

use toki_model::Result;

use super::Context;
use crate::{
    cli::OutboxCommand,
    console::{count, table},
};

impl Context {
    pub(super) async fn outbox(&self, command: OutboxCommand) -> Result<()> {
        match command {
            OutboxCommand::Pending { limit } => {
                let entries =
                    self.connection.call(async |client| client.pending(limit).await).await?;
                self.console.report(&entries, || {
                    table(entries.iter().map(|entry| {
                        [
                            entry.id.to_string(),
                            entry.kind.to_string(),
                            count(entry.payload.get().len(), "byte"),
                        ]
                    }))
                });
            }
            OutboxCommand::Ack { ids } => {
                let done = self
                    .connection
                    .call(async |client| client.acknowledge(ids.clone()).await)
                    .await?;
                self.console
                    .done(&done, format_args!("acknowledged {}", count(ids.len(), "payload")));
            }
        }
        Ok(())
    }
}
