//! `toki openapi`: prints the OpenAPI document of this release's HTTP API.

use toki_model::Result;

use super::Context;

impl Context {
    pub(super) fn openapi(&self) -> Result<()> {
        let document = toki_coordinator::openapi();
        self.console.report(&document, || format!("{document:#}"));
        Ok(())
    }
}
