//! `toki apply` and `toki fetch`: bring a run's files into this checkout.

use std::path::{Path, PathBuf};

use toki_model::Result;

use super::Context;
use crate::{
    cli::RequestArg,
    console::{count, plain, print},
    output::Printer,
    project::current_folder,
    run_files::RunFiles,
};

/// The most fetched files that are listed one by one.
const MAX_LISTED: usize = 20;

impl Context {
    /// Copies the files that a run changed into this checkout.
    pub(super) async fn apply(&self, reference: &RequestArg) -> Result<()> {
        let files = self.run_files(reference).await?;
        let result = files.apply().await?;
        for path in &result.applied {
            self.console.note(format_args!("updated {path}"));
        }
        result.require_no_conflict()?;
        self.console.report(&result, String::new);
        self.advise(&files, result.applied.is_empty()).await
    }

    /// Prints the patch that [`Self::apply`] would make.
    pub(super) async fn preview(&self, reference: &RequestArg) -> Result<()> {
        let files = self.run_files(reference).await?;
        let preview = files.preview().await?;
        match self.console.json {
            true => self.console.report(&preview, String::new),
            false => print(&preview.diff),
        }
        for path in &preview.conflicts {
            self.console
                .warn(format_args!("{path} has changed here too, so `toki apply` will keep yours"));
        }
        self.advise(&files, preview.diff.is_empty() && preview.conflicts.is_empty()).await
    }

    /// Downloads files that a run left on its worker.
    pub(super) async fn fetch(
        &self,
        reference: &RequestArg,
        paths: &[PathBuf],
        out: Option<&Path>,
    ) -> Result<()> {
        let (files, folder) = (self.run_files(reference).await?, current_folder()?);
        let printer = Printer::start(self.view(None, false));
        let out = out.map(|out| folder.join(out));
        let fetched = files.fetch(paths, out, async |event| printer.print(event).await).await;
        printer.finish().await;

        let fetched = fetched?;
        self.console.report(&fetched, || {
            Vec::from_iter(fetched.iter().take(MAX_LISTED).map(|file| plain(&file.path))).join("\n")
        });
        if fetched.len() > MAX_LISTED {
            self.console
                .note(format_args!("and {}", count(fetched.len() - MAX_LISTED, "other file")));
        }
        Ok(())
    }

    async fn run_files(&self, reference: &RequestArg) -> Result<RunFiles<'_>> {
        let id = self.connection.resolve(&reference.request).await?;
        RunFiles::open(&self.connection, id, &current_folder()?).await
    }

    /// Says what else there is to bring back, or that there is nothing.
    async fn advise(&self, files: &RunFiles<'_>, had_no_change: bool) -> Result<()> {
        let advice = files.advice().await?;
        if had_no_change && advice.is_empty() {
            self.console.note("there is nothing to bring back");
        }
        for line in advice {
            self.console.note(line);
        }
        Ok(())
    }
}
