//! Creates the bare repositories and temporary folders that Toki owns, and locks them while in use.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::TempDir;
use toki_model::{IoContext, ObjectFormat, Result};

/// The `HEAD` of a repository that has no commit.
pub(crate) const UNBORN_HEAD: &str = "ref: refs/heads/main\n";

/// Returns the minimal configuration for a repository of this object format.
pub(crate) fn config(format: ObjectFormat) -> &'static str {
    match format {
        ObjectFormat::Sha1 => "[core]\n\trepositoryformatversion = 0\n",
        ObjectFormat::Sha256 => {
            "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
        }
    }
}

/// Creates an empty bare repository, or repairs an existing one. Creation is atomic: it renames a
/// folder made in `temporary`. The repository's `attributes` override those of any tree.
pub(crate) fn create(
    git_dir: &Path,
    format: ObjectFormat,
    attributes: &str,
    temporary: &Path,
) -> Result<()> {
    let files =
        [("HEAD", UNBORN_HEAD), ("config", config(format)), ("info/attributes", attributes)];
    let fill = |folder: &Path| -> io::Result<()> {
        for name in ["info", "objects/pack", "refs"] {
            fs::create_dir_all(folder.join(name))?;
        }
        for (name, text) in files {
            fs::write(folder.join(name), text)?;
        }
        Ok(())
    };
    let holds = |(name, text): &(&str, &str)| {
        fs::read(git_dir.join(name)).is_ok_and(|found| found == text.as_bytes())
    };
    if git_dir.exists() {
        // A power cut may have left these files empty.
        return if files.iter().all(holds) { Ok(()) } else { fill(git_dir).at("repair", git_dir) };
    }
    let draft = folder_in(temporary)?;
    fill(draft.path()).at("create", git_dir)?;
    match fs::rename(draft.path(), git_dir) {
        Err(_) if git_dir.exists() => Ok(()),
        renamed => renamed.at("create", git_dir),
    }
}

/// Creates a temporary folder in `parent`, which is deleted when it is dropped.
pub(crate) fn folder_in(parent: &Path) -> Result<TempDir> {
    fs::create_dir_all(parent).at("create", parent)?;
    TempDir::new_in(parent).at("create a folder in", parent)
}

/// A shared lock on a folder, which keeps other processes from cleaning it up while it is in use.
#[derive(Debug)]
pub(crate) struct Share(File);

impl Drop for Share {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread has forked may still hold a copy.
        _ = self.0.unlock();
    }
}

/// Takes a shared lock on `folder`. If nobody else holds one, `clean_up` runs first, under an
/// exclusive lock.
pub(crate) fn share(folder: &Path, tidy: impl FnOnce()) -> Result<Share> {
    fs::create_dir_all(folder).at("create", folder)?;
    let path = folder.join("lock");
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
    let alone = Share(open().at("open", &path)?);
    if alone.0.try_lock().is_ok() {
        tidy();
    }
    drop(alone);
    let lock = open().at("open", &path)?;
    lock.lock_shared().at("lock", &path)?;
    Ok(Share(lock))
}
