//! An administrator's calls about what the coordinator keeps.

use std::path::Path;

use reqwest::Method;
use toki_model::Result;
use toki_wire::{BackupQuery, Collection, CollectionOptions, ErrorDocument};

use crate::{Client, transport::read};

impl Client {
    /// Applies the coordinator's budgets now.
    pub async fn collect(&self, order: CollectionOptions) -> Result<Collection> {
        let call = self.call(Method::POST, &["gc"])?.json(&order);
        let body = self.bytes(call).await.map_err(|document| document.error)?;
        // A long collection has sent its status before it fails.
        match serde_json::from_slice::<ErrorDocument>(&body) {
            Ok(document) => Err(document.error),
            Err(_) => read(&body),
        }
    }

    /// Writes a backup to the file at `path`. Only reading it through shows that it is whole.
    pub async fn back_up(&self, order: BackupQuery, path: &Path) -> Result<()> {
        let call = self.call(Method::GET, &["backup"])?.query(&order);
        self.receive_file(call, path, |_| ()).await.map(drop)
    }
}
