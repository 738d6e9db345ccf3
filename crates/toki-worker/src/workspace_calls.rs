//! Performs what a coordinator asks of the machine's workspaces: lists them, drops them, or uploads
//! files from one.

use std::{fs, path::Path};

use toki_client::Client;
use toki_model::{Artifact, AttemptId, Result};
use toki_wire::{FetchOptions, WorkspaceAction, WorkspaceReport};
use tokio::runtime::Handle;

use crate::{run::store_files, shared::SharedState};

/// Performs `action`, on a thread that may block. `scratch` is a path for a temporary file.
pub(crate) fn perform(
    shared: &SharedState,
    client: &Client,
    action: &WorkspaceAction,
    scratch: &Path,
) -> Result<WorkspaceReport> {
    let dropped = match action {
        WorkspaceAction::List => Vec::new(),
        WorkspaceAction::Drop(project) => shared.workspaces.drop_idle(project.as_ref())?,
        WorkspaceAction::Fetch(attempt, options) => {
            let files = upload(shared, client, attempt, options, scratch)?;
            return Ok(WorkspaceReport { files, ..WorkspaceReport::default() });
        }
    };
    Ok(WorkspaceReport { dropped, kept: shared.workspaces.list(), files: Vec::new() })
}

/// Uploads files that an attempt left. They are copied first, so that no run waits for the network.
fn upload(
    shared: &SharedState,
    client: &Client,
    attempt: &AttemptId,
    FetchOptions { paths, in_place }: &FetchOptions,
    scratch: &Path,
) -> Result<Vec<Artifact>> {
    let files =
        shared.workspaces.left_by(attempt, paths, *in_place, |it| store_files(shared, it))?;
    for Artifact { digest, .. } in &files {
        let sent = (shared.cas.checkout(digest, scratch))
            .and_then(|()| Handle::current().block_on(client.upload(digest, scratch, |_| ())));
        _ = fs::remove_file(scratch);
        sent?;
    }
    Ok(files)
}
