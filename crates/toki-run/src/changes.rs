//! Copies the source files that a run changed back into a checkout, never over a local edit.

use std::{fs, path::Path};

use serde::{Serialize, Serializer};
use toki_model::{ChangedFile, Code, Digest, IoContext, Problem, RelativePath, Result};
use toki_source::Checkout;
use walkdir::WalkDir;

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
    /// The patch that applying them would make, with the files' own bytes. In JSON it is text.
    #[serde(serialize_with = "serialize_as_text")]
    pub diff: Vec<u8>,
    /// The files that have been edited locally since they were sent, and would be left alone.
    pub conflicts: Vec<RelativePath>,
}

fn serialize_as_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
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
    // Removals come first, since a file may take a folder's place.
    let (removed, written): (Vec<_>, Vec<_>) = files.into_iter().partition(|it| it.after.is_none());
    for file in removed.iter().chain(&written) {
        if replaces_folder(file, removed.iter().copied()) {
            remove_empty_folders(&safe_path(checkout.root(), &file.path)?);
        }
        let list = match LocalState::of(checkout, file)? {
            LocalState::Applied => &mut changes.unchanged,
            LocalState::Pending if replace(client, checkout, file).await? => &mut changes.applied,
            _ => &mut changes.conflicts,
        };
        list.push(file.path.clone());
    }
    Ok(changes)
}

/// Whether `file` takes the place of a folder whose files are among the changes.
fn replaces_folder<'a>(
    file: &ChangedFile,
    changes: impl IntoIterator<Item = &'a ChangedFile>,
) -> bool {
    let folder = format!("{}/", file.path);
    file.after.is_some() && changes.into_iter().any(|it| it.path.as_str().starts_with(&folder))
}

/// Removes those of a folder and the folders below it that hold no file.
fn remove_empty_folders(folder: &Path) {
    let entries = WalkDir::new(folder).follow_root_links(false).contents_first(true);
    for entry in entries.into_iter().flatten().filter(|it| it.file_type().is_dir()) {
        _ = fs::remove_dir(entry.path());
    }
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
            LocalState::Conflicting if !replaces_folder(file, files) => {
                conflicts.push(file.path.clone());
            }
            LocalState::Pending | LocalState::Conflicting => {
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
    Ok(ChangesPreview { diff: toki_source::diff(folder.path())?, conflicts })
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
