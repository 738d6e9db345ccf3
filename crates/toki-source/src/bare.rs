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
    let folders = ["info", "objects/pack", "refs"];
    let fill = |folder: &Path| -> io::Result<()> {
        for name in folders {
            fs::create_dir_all(folder.join(name))?;
        }
        for (name, text) in files {
            fs::write(folder.join(name), text)?;
        }
        Ok(())
    };
    let is_intact = |(name, text): &(&str, &str)| {
        fs::read(git_dir.join(name)).is_ok_and(|found| found == text.as_bytes())
    };
    if git_dir.exists() {
        // A power cut may have left these files empty.
        let has_folders = folders.iter().all(|name| git_dir.join(name).is_dir());
        return if has_folders && files.iter().all(is_intact) {
            Ok(())
        } else {
            fill(git_dir).at("repair", git_dir)
        };
    }
    let staged = temporary_folder_in(temporary)?;
    fill(staged.path()).at("create", git_dir)?;
    match fs::rename(staged.path(), git_dir) {
        Err(_) if git_dir.exists() => Ok(()),
        renamed => renamed.at("create", git_dir),
    }
}

/// Creates a temporary folder in `parent`, which is deleted when it is dropped.
pub(crate) fn temporary_folder_in(parent: &Path) -> Result<TempDir> {
    fs::create_dir_all(parent).at("create", parent)?;
    TempDir::new_in(parent).at("create a folder in", parent)
}

/// A shared lock on a folder, which keeps other processes from cleaning it up while it is in use.
#[derive(Debug)]
pub(crate) struct SharedLock(File);

impl Drop for SharedLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread has forked may still hold a copy.
        _ = self.0.unlock();
    }
}

/// Takes a shared lock on `folder`. If nobody else holds one, `clean_up` runs first, under an
/// exclusive lock.
pub(crate) fn lock_shared(folder: &Path, clean_up: impl FnOnce()) -> Result<SharedLock> {
    fs::create_dir_all(folder).at("create", folder)?;
    let path = folder.join("lock");
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(&path);
    let exclusive = SharedLock(open().at("open", &path)?);
    if exclusive.0.try_lock().is_ok() {
        clean_up();
    }
    drop(exclusive);
    let lock = open().at("open", &path)?;
    lock.lock_shared().at("lock", &path)?;
    Ok(SharedLock(lock))
}
