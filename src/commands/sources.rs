//! `toki source`: describes what a run would send.

use serde_json::json;
use toki_model::Result;

use super::Context;
use crate::{console::plain, project::LocalProject};

impl Context {
    /// Prints the identity of the source that a run would send or, with `files`, its files.
    pub(super) fn source(&self, commit: Option<&str>, files: bool) -> Result<()> {
        let local = LocalProject::find()?;
        let snapshot = local.snapshot(&self.home, commit, local.checkout.directory(), None)?;
        if files {
            let files = snapshot.files()?;
            let line = |file: &toki_source::SentFile| {
                plain(&file.path) + if file.extra { "\t(extra)" } else { "" }
            };
            self.console.report(&files, || files.iter().map(line).collect::<Vec<_>>().join("\n"));
        } else {
            let (source, project) = (snapshot.source(), local.project()?);
            let identity = source.identity();
            let document = json!({ "source": identity, "commit": source.commit, "uncommitted": source.uncommitted, "project": project });
            self.console.report(&document, || identity.to_string());
        }
        Ok(())
    }
}
