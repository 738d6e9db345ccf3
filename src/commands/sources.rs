//! The commands that work on the local checkout: `source` and `apply`.

use serde_json::json;
use toki_model::{Code, Problem, Result};

use super::Context;
use crate::{
    cli::RequestArg,
    console::{count, plain},
    project::LocalProject,
};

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

    /// Copies the files that a run changed into this checkout, which must be of the same project.
    pub(super) async fn apply(&self, reference: &RequestArg) -> Result<()> {
        let local = LocalProject::find()?;
        let handle = self.connection.handle(&reference.request).await?;
        let payload = handle.payload().await?;
        let is_related =
            payload.source.commit.as_ref().is_some_and(|commit| local.checkout.has_commit(commit));
        if !is_related && local.project()? != payload.asked.project {
            let message = format!(
                "that request is of the project {}, and this checkout is not",
                payload.asked.project
            );
            return Err(Problem::new(
                Code::SourceMismatch,
                message,
                "run `toki apply` in the checkout that it came from",
            ));
        }
        let result = handle.apply_changes(&payload, &local.checkout).await?;
        for path in &result.applied {
            self.console.note(format_args!("updated {path}"));
        }
        if !result.conflicts.is_empty() {
            let paths: String =
                result.conflicts.iter().map(|path| format!("\n{}", plain(path.as_str()))).collect();
            let message = format!(
                "kept {} that changed here since the run's source was sent{paths}",
                count(result.conflicts.len(), "file")
            );
            return Err(Problem::new(
                Code::ApplyConflict,
                message,
                "run the command again on what you have now, and apply that",
            ));
        }
        self.console.report(&result, String::new);
        if result.applied.is_empty() {
            self.console.note("there is nothing to bring back");
        }
        Ok(())
    }
}
