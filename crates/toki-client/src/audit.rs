//! The calls for the audit trail.

use reqwest::Method;
use toki_model::Result;
use toki_wire::{AuditEntry, AuditQuery, Release};

use crate::Client;

impl Client {
    /// Returns entries of the audit trail, newest first.
    pub async fn audit(&self, query: &AuditQuery) -> Result<Vec<AuditEntry>> {
        self.json(self.call(Method::GET, &["audit"])?.query(query)).await
    }

    /// Records in the audit trail that `toki cas release` was run on this worker.
    pub async fn report_release(&self, release: &Release) -> Result<()> {
        self.json(self.call(Method::POST, &["audit", "releases"])?.json(release)).await
    }

    /// The released name of [`Self::report_release`].
    #[deprecated(note = "renamed to `report_release`")]
    pub async fn released(&self, release: &Release) -> Result<()> {
        self.report_release(release).await
    }
}
