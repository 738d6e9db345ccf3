//! Brings files that a run changed back into the checkout, and never over a newer edit.

use std::{fs, path::PathBuf};

use serde::Serialize;
use toki_model::{ChangedFile, Code, Digest, IoContext, Problem, RelativePath, Result};
use toki_source::Checkout;

use crate::connection::Connection;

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
        let path = destination(checkout, &file.path)?;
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
    path: &std::path::Path,
) -> Result<bool> {
    let is_as_sent =
        || Ok::<_, Problem>(checkout.object_of(&file.path)? == file.before && !path.is_dir());
    if !is_as_sent()? {
        return Ok(false);
    }
    let Some(digest) = &file.after else {
        return fs::remove_file(path).at("remove", path).map(|()| true);
    };

    let folder = path.parent().unwrap_or(checkout.root());
    fs::create_dir_all(folder).at("create", folder)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if file.executable {
        0o777
    } else {
        0o666
    }));
    let incoming = builder.prefix(".toki").tempfile_in(folder).at("write in", folder)?;
    connection.call(async |client| client.download(digest, incoming.path()).await).await?;
    // Again, since the download took time.
    if !is_as_sent()? {
        return Ok(false);
    }
    incoming.persist(path).map_err(|failure| failure.error).at("write", path).map(|_| true)
}

/// Refuses a path that would lead into Git's own folder, or through a link.
fn destination(checkout: &Checkout, path: &RelativePath) -> Result<PathBuf> {
    let root = checkout.root();
    let into_git = path.as_str().split('/').any(|part| part.eq_ignore_ascii_case(".git"));
    let through_link = |full: &PathBuf| {
        full.ancestors().skip(1).take_while(|above| *above != root).any(|above| above.is_symlink())
    };
    path.below(root).filter(|full| !path.is_root() && !into_git && !through_link(full)).ok_or_else(
        || {
            let message = format!("{:?} does not lie plainly inside this checkout", path.as_str());
            Problem::new(Code::PathUnsupported, message, "make that change by hand")
        },
    )
}

/// None where files have no such bit.
fn is_executable(path: &std::path::Path) -> Option<bool> {
    let permissions = fs::metadata(path).ok()?.permissions();
    cfg_select! {
        unix => Some(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o100 != 0),
        _ => { _ = permissions; None }
    }
}
