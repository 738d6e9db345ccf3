//! An administrator's calls for garbage collection and backups.

use std::path::Path;

use reqwest::Method;
use toki_model::Result;
use toki_wire::{BackupQuery, Collection, CollectionOptions, ErrorDocument, read_answer};

use crate::Client;

impl Client {
    /// Runs a garbage collection, which deletes what exceeds the coordinator's storage budgets.
    pub async fn collect(&self, options: CollectionOptions) -> Result<Collection> {
        let call = self.call(Method::POST, &["gc"])?.json(&options);
        let body = self.bytes(call).await.map_err(|document| document.error)?;
        // A long collection sends a success status first, so a later failure arrives in the body.
        match serde_json::from_slice::<ErrorDocument>(&body) {
            Ok(document) => Err(document.error),
            Err(_) => read_answer(&body),
        }
    }

    /// Writes a backup to the file at `path`. This does not check that the backup is complete.
    pub async fn back_up(&self, options: BackupQuery, path: &Path) -> Result<()> {
        let call = self.call(Method::GET, &["backup"])?.query(&options);
        self.receive_file(call, path, |_| ()).await.map(drop)
    }
}
