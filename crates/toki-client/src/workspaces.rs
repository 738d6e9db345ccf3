//! The calls that list, drop and read a fleet's workspaces. They are internal to Toki.

use reqwest::Method;
use toki_model::{RequestId, Result};
use toki_wire::{
    DropOptions, DroppedWorkspaces, FetchOptions, LeftFiles, Protocols, WORKSPACES_PROTOCOL,
    WorkspaceList,
};

use crate::Client;

/// The protocol versions that have these routes. An older coordinator says to upgrade it.
const PROTOCOLS: Protocols = Protocols { min: WORKSPACES_PROTOCOL, ..Protocols::OURS };

#[doc(hidden)]
impl Client {
    /// Asks every connected machine for its warm workspaces.
    pub async fn workspaces(&self) -> Result<WorkspaceList> {
        self.slow_json(self.call_in(PROTOCOLS, Method::GET, &["workspaces"])?).await
    }

    /// Has the machine that ran a request upload files that it left, and lists them.
    pub async fn left_files(&self, id: &RequestId, options: &FetchOptions) -> Result<LeftFiles> {
        let call = self.call_in(PROTOCOLS, Method::POST, &["requests", id.as_str(), "fetch"])?;
        self.slow_json(call.json(options)).await
    }

    /// Has every connected machine delete idle workspaces, and returns once they are gone.
    pub async fn drop_workspaces(&self, options: &DropOptions) -> Result<DroppedWorkspaces> {
        let call = self.call_in(PROTOCOLS, Method::POST, &["workspaces", "drop"])?;
        self.slow_json(call.json(options)).await
    }
}
