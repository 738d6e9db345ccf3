//! Copies the source files that a run changed back into a checkout, never over a local edit.

use std::{fs, path::Path};

use serde::Serialize;
use toki_model::{ChangedFile, Digest, IoContext, Problem, RelativePath, Result};
use toki_source::Checkout;

use crate::{
    client::ReconnectingClient,
    download::{StagedFile, safe_path},
};

/// What became of each file that a run changed.
#[derive(Debug, Default, Serialize)]
pub struct AppliedChanges {
    /// The files that were written or removed.
    pub applied: Vec<RelativePath>,
    /// The files that were already as the run left them.
    pub unchanged: Vec<RelativePath>,
    /// The files that have been edited locally since they were sent, and so were left alone.
    pub conflicts: Vec<RelativePath>,
}

/// Whether `path` is a `Cargo.lock`, in any folder.
pub(crate) fn is_lock_file(path: &RelativePath) -> bool {
    path.as_str().rsplit('/').next() == Some("Cargo.lock")
}

/// Applies the changes in `files` to the checkout's working tree.
pub(crate) async fn apply(
    client: &ReconnectingClient,
    checkout: &Checkout,
    files: impl IntoIterator<Item = &ChangedFile>,
) -> Result<AppliedChanges> {
    let mut changes = AppliedChanges::default();
    for file in files {
        let path = safe_path(checkout.root(), &file.path)?;
        let local = fs::read(&path).ok().map(|bytes| Digest::of(&bytes));
        let same_mode = file.after.is_none()
            || is_executable(&path).is_none_or(|local| local == file.executable);
        let list = if local == file.after && same_mode {
            &mut changes.unchanged
        } else if replace(client, checkout, file, &path).await? {
            &mut changes.applied
        } else {
            &mut changes.conflicts
        };
        list.push(file.path.clone());
    }
    Ok(changes)
}

/// Replaces or removes the file at `path`. Returns false, and leaves it alone, if it differs from
/// the one that was sent.
async fn replace(
    client: &ReconnectingClient,
    checkout: &Checkout,
    file: &ChangedFile,
    path: &Path,
) -> Result<bool> {
    let is_as_sent =
        || Ok::<_, Problem>(checkout.holds(&file.path, file.before.as_ref())? && !path.is_dir());
    if !is_as_sent()? {
        return Ok(false);
    }
    let Some(digest) = &file.after else {
        fs::remove_file(path).at("remove", path)?;
        return Ok(true);
    };

    let staged = StagedFile::download(client, digest, path, file.executable, |_| ()).await?;
    // The file may have been edited during the download.
    if !is_as_sent()? {
        return Ok(false);
    }
    staged.persist()?;
    Ok(true)
}

/// Returns the file's executable bit, or `None` if it is missing or the system has no such bit.
fn is_executable(path: &Path) -> Option<bool> {
    let permissions = fs::metadata(path).ok()?.permissions();
    cfg_select! {
        unix => Some(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o100 != 0),
        _ => { _ = permissions; None }
    }
}
