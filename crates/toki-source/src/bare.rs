//! Folders of our own: repositories made without Git's templates, and the locks that share them.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::TempDir;
use toki_model::{IoContext, ObjectFormat, Result};

/// The `HEAD` of a repository that has no commit.
pub(crate) const UNBORN_HEAD: &str = "ref: refs/heads/main\n";

/// The least configuration that makes a repository of this format.
pub(crate) fn config(format: ObjectFormat) -> &'static str {
    match format {
        ObjectFormat::Sha1 => "[core]\n\trepositoryformatversion = 0\n",
        ObjectFormat::Sha256 => {
            "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
        }
    }
}

/// Makes an empty repository unless there is one. It appears whole or not at all, by way of a
/// folder in `temporary`. Its `attributes` outrank those of any tree.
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
        files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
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

/// A new folder that goes when it is dropped.
pub(crate) fn folder_in(parent: &Path) -> Result<TempDir> {
    fs::create_dir_all(parent).at("create", parent)?;
    TempDir::new_in(parent).at("create a folder in", parent)
}

/// Keeps others from tidying a folder that is in use.
#[derive(Debug)]
pub(crate) struct Share(File);

impl Drop for Share {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child has yet to close its copy.
        _ = self.0.unlock();
    }
}

/// Takes a share of `folder`. If nobody else has one, `tidy` runs first, with the folder to itself.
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
