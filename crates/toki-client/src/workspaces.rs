//! The calls that list and drop a fleet's workspaces. They are internal to Toki.

use reqwest::Method;
use toki_model::Result;
use toki_wire::{DropOptions, DroppedWorkspaces, Protocols, WORKSPACES_PROTOCOL, WorkspaceList};

use crate::Client;

/// The protocol versions that have these routes. An older coordinator says to upgrade it.
const PROTOCOLS: Protocols = Protocols { min: WORKSPACES_PROTOCOL, ..Protocols::OURS };

#[doc(hidden)]
impl Client {
    /// Asks every connected machine for its warm workspaces.
    pub async fn workspaces(&self) -> Result<WorkspaceList> {
        self.slow_json(self.call_in(PROTOCOLS, Method::GET, &["workspaces"])?).await
    }

    /// Has every connected machine delete idle workspaces, and returns once they are gone.
    pub async fn drop_workspaces(&self, options: &DropOptions) -> Result<DroppedWorkspaces> {
        let call = self.call_in(PROTOCOLS, Method::POST, &["workspaces", "drop"])?;
        self.slow_json(call.json(options)).await
    }
}
