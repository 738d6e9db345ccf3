//! The commands that work on the local checkout: `source`, `verify` and `apply`.

use std::{fs, io::Read, path::Path};

use serde_json::json;
use toki_model::{Code, ExecutionPayload, Expectation, IoContext, Problem, Result, decode_text};

use super::{CHECK_FAILED, Context};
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

    /// Checks that a saved receipt shows a pass for this checkout's source, and returns the exit
    /// status. With `fresh`, a run in a warm workspace does not count.
    pub(super) fn verify(&self, file: &Path, fresh: bool) -> Result<i32> {
        let mut bytes = Vec::new();
        if file == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes).at("read", "stdin")?;
        } else {
            bytes = fs::read(file).at("read", file)?;
        }
        // PowerShell saves redirected output as UTF-16.
        let verified =
            match ExecutionPayload::read(&decode_text(&bytes).map_or(bytes, String::into_bytes)) {
                Ok(payload) => {
                    let snapshot = LocalProject::find()?.snapshot(
                        &self.home,
                        None,
                        &payload.asked.directory,
                        Some(&payload.asked.command),
                    )?;
                    payload
                        .verify(Expectation { source: snapshot.source().identity(), fresh })
                        .map(|()| payload)
                }
                Err(problem) => Err(problem),
            };
        let ExecutionPayload { receipt, asked, source, workspace, worker, .. } = match verified {
            Ok(payload) => payload,
            Err(problem) => {
                self.console.error(&problem);
                return Ok(CHECK_FAILED);
            }
        };
        let document = json!({ "verified": true, "receipt": receipt, "source": source.identity, "workspace": workspace });
        self.console.report(&document, || {
            plain(&format!(
                "{receipt}: `{}` passed for this source, {workspace} on {worker}",
                asked.command
            ))
        });
        Ok(0)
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
