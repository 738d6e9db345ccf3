//! An administrator's calls for garbage collection and backups.

use std::path::Path;

use reqwest::Method;
use toki_model::Result;
use toki_wire::{BackupQuery, Collection, CollectionOptions, FullCollection};

use crate::Client;

impl Client {
    /// Runs a garbage collection, which deletes what exceeds the coordinator's storage budgets.
    pub async fn collect(&self, options: CollectionOptions) -> Result<Collection> {
        Ok(self.collect_full(options).await?.base)
    }

    /// Like [`Client::collect`], with the report's later fields.
    #[doc(hidden)]
    pub async fn collect_full(&self, options: CollectionOptions) -> Result<FullCollection> {
        self.slow_json(self.call(Method::POST, &["gc"])?.json(&options)).await
    }

    /// Writes a backup to the file at `path`. This does not check that the backup is complete.
    pub async fn back_up(&self, options: BackupQuery, path: &Path) -> Result<()> {
        let call = self.call(Method::GET, &["backup"])?.query(&options);
        self.receive_file(call, path, |_| ()).await.map(drop)
    }
}
