//! Downloads and publishes seeds, which carry a workspace's build output to other machines.
//!
//! A seed is only a cache: every failure here is logged, and the command then compiles as usual.

mod blobs;
mod download;
mod publish;

use std::{collections::HashMap, time::Instant};

use parking_lot::Mutex;
use toki_model::Digest;
use toki_wire::SeedTerms;
use tokio_util::task::TaskTracker;

pub(crate) use self::{
    blobs::SeedStore,
    download::Downloader,
    publish::{Publication, publish_after_build},
};

/// A worker process's state for seeds.
#[derive(Default)]
pub(crate) struct Seeds {
    /// The terms that the coordinator last gave, or `None` if it keeps no seeds.
    terms: Mutex<Option<SeedTerms>>,
    /// When a seed last proved too large, by its scope.
    failures: Mutex<HashMap<Digest, Instant>>,
    /// A lock that is held while a seed is packed, so that packing uses one core at most.
    packing: Mutex<()>,
    publications: TaskTracker,
}

impl Seeds {
    /// Records the terms that the coordinator gave a new connection.
    pub(crate) fn set_terms(&self, terms: Option<SeedTerms>) {
        *self.terms.lock() = terms;
    }

    /// Returns the coordinator's terms, or `None` if it keeps no seeds.
    pub(crate) fn terms(&self) -> Option<SeedTerms> {
        *self.terms.lock()
    }

    /// Waits for the publications that have started, so that a worker that exits loses none.
    pub(crate) async fn finish_publishing(&self) {
        self.publications.close();
        self.publications.wait().await;
    }
}
