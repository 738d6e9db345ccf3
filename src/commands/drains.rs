//! `toki workers drain` and `resume`: stop giving a machine work, and start again.

use serde_json::json;
use toki_model::Result;

use super::Context;
use crate::cli::WorkersCommand;

impl Context {
    pub(super) async fn drain_or_resume(&self, change: WorkersCommand) -> Result<()> {
        match change {
            WorkersCommand::Drain { name } => {
                self.connection.call(async |client| client.drain(&name).await).await?;
                let message = format_args!(
                    "{name} takes no more work; `toki workers` shows it as drained once it is idle"
                );
                self.console.done(&json!({ "drained": name }), message);
            }
            WorkersCommand::Resume { name } => {
                self.connection.call(async |client| client.resume(&name).await).await?;
                let message = format_args!("{name} takes work again");
                self.console.done(&json!({ "resumed": name }), message);
            }
        }
        Ok(())
    }
}
