//! Copies the source files that a run changed back into a checkout, never over a local edit.

use std::{fs, path::Path};

use serde::Serialize;
use toki_model::{ChangedFile, Code, Digest, IoContext, Problem, RelativePath, Result};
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

impl AppliedChanges {
    /// Fails with `apply_conflict` if a file was left alone.
    pub fn require_no_conflict(&self) -> Result<()> {
        let number = match self.conflicts.len() {
            0 => return Ok(()),
            1 => "1 file".to_owned(),
            count => format!("{count} files"),
        };
        let paths = String::from_iter(
            self.conflicts.iter().map(|it| format!("\n{}", it.as_str().escape_debug())),
        );
        Err(Problem::new(
            Code::ApplyConflict,
            format!("kept {number} that changed here since the run's source was sent{paths}"),
            "run the command again on what you have now, and apply that",
        ))
    }
}

/// The changes of a run, beside what a checkout has now.
#[derive(Debug, Default, Serialize)]
pub struct ChangesPreview {
    /// The patch that applying them would make.
    pub diff: String,
    /// The files that have been edited locally since they were sent, and would be left alone.
    pub conflicts: Vec<RelativePath>,
}

/// How a local file stands to a run's change of it.
#[derive(PartialEq, Eq)]
pub(crate) enum LocalState {
    /// It is as the run left it.
    Applied,
    /// It is as it was sent.
    Pending,
    /// It has been edited since.
    Conflicting,
}

impl LocalState {
    pub(crate) fn of(checkout: &Checkout, file: &ChangedFile) -> Result<Self> {
        let path = safe_path(checkout.root(), &file.path)?;
        let local = fs::read(&path).ok().map(|bytes| Digest::of(&bytes));
        let same_mode = file.after.is_none()
            || is_executable(&path).is_none_or(|local| local == file.executable);
        Ok(if local == file.after && same_mode {
            Self::Applied
        } else if checkout.holds(&file.path, file.before.as_ref())? && !path.is_dir() {
            Self::Pending
        } else {
            Self::Conflicting
        })
    }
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
        let list = match LocalState::of(checkout, file)? {
            LocalState::Applied => &mut changes.unchanged,
            LocalState::Pending if replace(client, checkout, file).await? => &mut changes.applied,
            _ => &mut changes.conflicts,
        };
        list.push(file.path.clone());
    }
    Ok(changes)
}

/// Returns what [`apply`] would do, and changes nothing.
pub(crate) async fn preview(
    client: &ReconnectingClient,
    checkout: &Checkout,
    files: &[ChangedFile],
) -> Result<ChangesPreview> {
    let folder = tempfile::tempdir().at("create", "a temporary folder")?;
    let [before, after] = ["a", "b"].map(|side| folder.path().join(side));
    [&before, &after].into_iter().try_for_each(|it| fs::create_dir(it).at("create", it))?;
    let mut conflicts = Vec::new();
    for file in files {
        match LocalState::of(checkout, file)? {
            LocalState::Applied => {}
            LocalState::Conflicting => conflicts.push(file.path.clone()),
            LocalState::Pending => {
                if file.before.is_some() {
                    let (local, copy) =
                        (safe_path(checkout.root(), &file.path)?, safe_path(&before, &file.path)?);
                    let made = fs::create_dir_all(copy.parent().unwrap_or(&before));
                    made.and_then(|()| fs::copy(&local, &copy)).at("copy", &local)?;
                }
                if let Some(digest) = &file.after {
                    let path = safe_path(&after, &file.path)?;
                    StagedFile::download(client, digest, &path, file.executable, |_| ())
                        .await?
                        .persist()?;
                }
            }
        }
    }
    let diff = String::from_utf8_lossy(&toki_source::diff(folder.path())?).into_owned();
    Ok(ChangesPreview { diff, conflicts })
}

/// Replaces or removes a file that is as it was sent. Returns false, and leaves it alone, if it is
/// edited during the download.
async fn replace(
    client: &ReconnectingClient,
    checkout: &Checkout,
    file: &ChangedFile,
) -> Result<bool> {
    let path = safe_path(checkout.root(), &file.path)?;
    let Some(digest) = &file.after else {
        return fs::remove_file(&path).at("remove", &path).map(|()| true);
    };
    let staged = StagedFile::download(client, digest, &path, file.executable, |_| ()).await?;
    if LocalState::of(checkout, file)? == LocalState::Conflicting {
        return Ok(false);
    }
    staged.persist().map(|()| true)
}

/// Returns the file's executable bit, or `None` if it is missing or the system has no such bit.
fn is_executable(path: &Path) -> Option<bool> {
    let permissions = fs::metadata(path).ok()?.permissions();
    cfg_select! {
        unix => Some(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o100 != 0),
        _ => { _ = permissions; None }
    }
}
