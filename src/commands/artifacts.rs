//! `toki artifacts`: fetches the files that a finished run kept.

use std::path::Path;

use toki_model::Result;
use toki_run::ArtifactFolder;

use super::Context;
use crate::{cli::RequestArg, console::plain, output::Printer, project::current_folder};

impl Context {
    pub(super) async fn artifacts(&self, reference: &RequestArg, out: Option<&Path>) -> Result<()> {
        let handle = self.connection.handle(&reference.request).await?;
        let folder = match out {
            Some(out) => ArtifactFolder::Exact(current_folder()?.join(out)),
            None => ArtifactFolder::DefaultFor(current_folder()?),
        };
        let printer = Printer::start(self.view(None, false));
        let fetched =
            handle.fetch_artifacts(&folder, async |event| printer.print(event).await).await;
        printer.finish().await;

        let fetched = fetched?;
        if fetched.is_empty() {
            self.console.note("the run kept no artefacts; ask for them with --artifact or --pull");
        }
        self.console.report(&fetched, || {
            fetched.iter().map(|file| plain(&file.path)).collect::<Vec<_>>().join("\n")
        });
        Ok(())
    }
}
