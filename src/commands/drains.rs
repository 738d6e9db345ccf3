//! Commands that take a machine out of service, and put it back.

use serde_json::json;
use toki_model::{Result, Subject};

use super::Context;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Service {
    /// Let a machine finish what it is running, and give it no more
    Drain {
        /// The name that it was invited under, which covers all workers of its --count
        name: Subject,
    },
    /// Give a drained machine work again
    Resume {
        /// The name that it was drained under
        name: Subject,
    },
}

impl Context {
    pub(super) async fn change_service(&self, change: Service) -> Result<()> {
        match change {
            Service::Drain { name } => {
                self.connection.call(async |client| client.drain(&name).await).await?;
                let remark = format_args!(
                    "{name} takes no more work; `toki workers` shows it as drained once it is idle"
                );
                self.console.done(&json!({ "drained": name }), remark);
            }
            Service::Resume { name } => {
                self.connection.call(async |client| client.resume(&name).await).await?;
                let remark = format_args!("{name} takes work again");
                self.console.done(&json!({ "resumed": name }), remark);
            }
        }
        Ok(())
    }
}
