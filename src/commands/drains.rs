//! `toki workers drain` and `resume`: take a machine out of service, and put it back.

use serde_json::json;
use toki_model::{Result, Subject};

use super::Context;

/// The subcommands of `toki workers`.
#[derive(Debug, clap::Subcommand)]
pub(crate) enum Service {
    /// Let a machine finish its running commands, and assign it no more
    Drain {
        /// The machine's name, as in its invite; this covers all its workers if it has a --count
        name: Subject,
    },
    /// Assign work to a drained machine again
    Resume {
        /// The name given to `toki workers drain`
        name: Subject,
    },
}

impl Context {
    pub(super) async fn change_service(&self, change: Service) -> Result<()> {
        match change {
            Service::Drain { name } => {
                self.connection.call(async |client| client.drain(&name).await).await?;
                let message = format_args!(
                    "{name} takes no more work; `toki workers` shows it as drained once it is idle"
                );
                self.console.done(&json!({ "drained": name }), message);
            }
            Service::Resume { name } => {
                self.connection.call(async |client| client.resume(&name).await).await?;
                let message = format_args!("{name} takes work again");
                self.console.done(&json!({ "resumed": name }), message);
            }
        }
        Ok(())
    }
}
