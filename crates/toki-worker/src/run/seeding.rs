//! Connects an attempt to the fleet's seeds.

use std::sync::Arc;

use toki_workspace::Workspace;

use super::context::AttemptContext;
use crate::seeds::{Downloader, Publication, SeedStore, publish_after_build};

impl AttemptContext {
    /// Returns the source of seeds for a new workspace, or `None` if the coordinator keeps none.
    pub(super) fn seed_source(&self) -> Option<Downloader> {
        self.shared.seeds.terms()?;
        let control = Arc::clone(&self.control);
        Some(Downloader {
            store: self.seed_store(),
            max_bytes: self.shared.settings.disk_budget,
            is_stopped: Box::new(move || control.stop_outcome().is_some()),
        })
    }

    /// Has the running command's build published once it ends. With `is_awaited`, other workers will
    /// want it at once, so even a short build is.
    pub(super) fn publish_seed(&self, workspace: &Workspace, is_awaited: bool) -> Publication {
        publish_after_build(&self.shared.seeds, self.seed_store(), workspace, is_awaited)
    }

    fn seed_store(&self) -> SeedStore {
        SeedStore { client: self.client.clone(), runtime: self.runtime.clone() }
    }
}
