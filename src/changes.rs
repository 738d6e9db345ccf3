//! Brings files that a run changed back into the checkout, and never over a newer edit.

use std::{fs, path::Path};

use serde::Serialize;
use toki_model::{ChangedFile, Digest, IoContext, Problem, RelativePath, Result};
use toki_source::Checkout;

use crate::{
    connection::Connection,
    landing::{Arrival, destination},
};

#[derive(Debug, Default, Serialize)]
pub(crate) struct Applied {
    pub(crate) applied: Vec<RelativePath>,
    /// They are as the run left them already.
    pub(crate) unchanged: Vec<RelativePath>,
    /// They were edited here since they were sent, and stay as they are.
    pub(crate) conflicts: Vec<RelativePath>,
}

pub(crate) fn is_lock_file(path: &RelativePath) -> bool {
    path.as_str().rsplit('/').next() == Some("Cargo.lock")
}

pub(crate) async fn apply(
    connection: &Connection,
    checkout: &Checkout,
    files: impl IntoIterator<Item = &ChangedFile>,
) -> Result<Applied> {
    let mut result = Applied::default();
    for file in files {
        let path = destination(checkout.root(), &file.path)?;
        let local = fs::read(&path).ok().map(|bytes| Digest::of(&bytes));
        let same_mode = file.after.is_none()
            || is_executable(&path).is_none_or(|local| local == file.executable);
        let list = if local == file.after && same_mode {
            &mut result.unchanged
        } else if replace(connection, checkout, file, &path).await? {
            &mut result.applied
        } else {
            &mut result.conflicts
        };
        list.push(file.path.clone());
    }
    Ok(result)
}

/// False if the local file is no longer the one that was sent.
async fn replace(
    connection: &Connection,
    checkout: &Checkout,
    file: &ChangedFile,
    path: &Path,
) -> Result<bool> {
    let is_as_sent =
        || Ok::<_, Problem>(checkout.object_of(&file.path)? == file.before && !path.is_dir());
    if !is_as_sent()? {
        return Ok(false);
    }
    let Some(digest) = &file.after else {
        return fs::remove_file(path).at("remove", path).map(|()| true);
    };

    let arrival = Arrival::fetch(connection, digest, path, file.executable, |_| ()).await?;
    // Again, since the download took time.
    if !is_as_sent()? {
        return Ok(false);
    }
    arrival.land().map(|()| true)
}

/// None where files have no such bit.
fn is_executable(path: &Path) -> Option<bool> {
    let permissions = fs::metadata(path).ok()?.permissions();
    cfg_select! {
        unix => Some(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o100 != 0),
        _ => { _ = permissions; None }
    }
}
