//! The calls for the audit trail.

use reqwest::Method;
use toki_model::Result;
use toki_wire::{AuditEntry, AuditQuery, Release};

use crate::Client;

impl Client {
    pub async fn audit(&self, query: &AuditQuery) -> Result<Vec<AuditEntry>> {
        self.json(self.call(Method::GET, &["audit"])?.query(query)).await
    }

    /// Says that this worker's store was released.
    pub async fn released(&self, release: &Release) -> Result<()> {
        self.json(self.call(Method::POST, &["audit", "releases"])?.json(release)).await
    }
}
