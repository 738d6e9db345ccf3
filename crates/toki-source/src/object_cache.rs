//! The client's object cache, which receives a snapshot's new Git objects so that the user's
//! repository is never written.
//!
//! Objects are kept between commands, so an untracked file is compressed once and sent once.

use std::{
    cmp::Reverse,
    fs,
    io::Write,
    path::{self, Path, PathBuf},
    time::{Duration, SystemTime},
};

use tempfile::{NamedTempFile, TempDir};
use toki_model::{Digester, IoContext, ObjectId, Problem, Result};
use walkdir::WalkDir;

use crate::{
    bare,
    git::{self, Git},
    repository::Repository,
};

/// The shortest time between two clean-ups.
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(60 * 60);
/// How long a pack file is kept, in case it is still being uploaded.
const MAX_PACK_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a repository's cache is kept after it was created.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The most bytes of all caches. One source at the default size limit fits, so even that is not
/// stored again after every clean-up.
const BUDGET: u64 = 12 << 30;

/// One snapshot's handle on the object cache of a repository.
#[derive(Debug)]
pub(crate) struct ObjectCache {
    root: PathBuf,
    /// The bare repository that holds the objects. All the user's worktrees share it.
    git_dir: PathBuf,
    /// The quoted object folders of the user's repository and its submodules.
    alternates: Vec<String>,
    temporary: TempDir,
    _lock: bare::SharedLock,
}

impl ObjectCache {
    /// Opens the cache for `repository` in `folder`, after cleaning the folder up if that is due.
    pub(crate) fn open(folder: &Path, repository: &Repository) -> Result<Self> {
        let root = path::absolute(folder).at("find", folder)?.join("v1");
        let lock = bare::lock_shared(&root, || clean_up(&root))?;
        let key = (Digester::new("toki.source.scratch/v1").field(repository.format.as_str()))
            .field(repository.common_dir.as_os_str().as_encoded_bytes())
            .finish();
        let git_dir = root.join(key.short()).with_extension("git");
        bare::create(&git_dir, repository.format, "", &root.join("tmp"))?;
        let temporary = bare::temporary_folder_in(&root.join("tmp"))?;
        let mut cache = Self { root, git_dir, alternates: Vec::new(), temporary, _lock: lock };
        cache.add_alternate(repository);
        Ok(cache)
    }

    /// Adds a repository's objects as an alternate, which [`ObjectCache::git`] and
    /// [`ObjectCache::user_git`] can read.
    pub(crate) fn add_alternate(&mut self, repository: &Repository) {
        let objects = git::quoted(&repository.objects());
        if !self.alternates.contains(&objects) {
            self.alternates.push(objects);
        }
    }

    /// Starts a Git command on the cache's objects alone. What it writes is therefore complete, and
    /// survives garbage collection in the user's repository.
    pub(crate) fn own_git(&self) -> Git {
        Git::isolated(&self.git_dir).set("core.looseCompression", "1")
    }

    /// Starts a Git command on the cache's objects and the alternates.
    pub(crate) fn git(&self) -> Git {
        self.with_alternates(self.own_git())
    }

    /// Starts a Git command in the user's repository, with all its writes redirected to the cache.
    pub(crate) fn user_git(&self, repository: &Repository) -> Git {
        (self.with_alternates(repository.git()))
            .env("GIT_OBJECT_DIRECTORY", self.git_dir.join("objects"))
            .set("gc.auto", "0")
            .set("maintenance.auto", "false")
            .set("core.sparseCheckout", "false")
            .set("index.sparse", "false")
            .set("lfs.storage", self.temporary.path().join("lfs"))
            // The LFS filter installs hooks wherever it runs.
            .set("core.hooksPath", self.temporary.path().join("hooks"))
    }

    fn with_alternates(&self, git: Git) -> Git {
        let separator = if cfg!(windows) { ";" } else { ":" };
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", self.alternates.join(separator))
    }

    /// Whether the cache itself has this object in a file of its own, which is how Git writes most.
    #[cfg(unix)]
    pub(crate) fn has_loose(&self, object: &ObjectId) -> bool {
        let (folder, name) = object.as_str().split_at(2);
        self.git_dir.join("objects").join(folder).join(name).exists()
    }

    /// Stores `bytes` as a blob.
    pub(crate) fn store_blob(&self, bytes: impl Into<Vec<u8>>) -> Result<ObjectId> {
        self.own_git().call("hash-object -w --no-filters --stdin").input(bytes).object()
    }

    /// Creates a temporary folder, which is deleted with the snapshot at the latest.
    pub(crate) fn temporary_folder(&self) -> Result<TempDir> {
        bare::temporary_folder_in(self.temporary.path())
    }

    /// Creates a temporary file that may outlive the snapshot.
    pub(crate) fn temporary_file(&self) -> Result<NamedTempFile> {
        let folder = self.root.join("tmp");
        NamedTempFile::new_in(&folder).at("create a file in", &folder)
    }

    /// Returns the path for a file that refers to the cache's objects, and so is deleted with them.
    pub(crate) fn metadata_file(&self, checkout: &Path, purpose: &str) -> PathBuf {
        let mut key = Digester::new("toki.source.memo/v1");
        key.field(checkout.as_os_str().as_encoded_bytes()).field(purpose);
        self.git_dir.join(format!("memo-{}", key.finish().short()))
    }

    /// Marks the cache for deletion by the next command, if `problem` suggests that its objects are
    /// damaged. They can be, because they are never synced.
    pub(crate) fn mark_if_damaged(&self, problem: &Problem) {
        let patterns =
            ["corrupt", "is empty", "bad object", "bad tree", "unable to read", "invalid"];
        if patterns.iter().any(|pattern| problem.message.contains(pattern)) {
            _ = fs::write(self.git_dir.join("damaged"), "");
            _ = fs::remove_file(self.root.join("swept"));
        }
    }
}

/// Replaces an [`ObjectCache::metadata_file`] in one step. An error is ignored: it only slows the
/// next run.
pub(crate) fn save_metadata(path: &Path, text: &str) {
    if let Some(Ok(mut file)) = path.parent().map(NamedTempFile::new_in)
        && file.write_all(text.as_bytes()).is_ok()
    {
        _ = file.persist(path);
    }
}

/// Removes caches that are old, damaged or past the budget, and the files that killed clients left.
/// Errors are ignored, since it is only a cache.
fn clean_up(root: &Path) {
    let age = |path: &Path| {
        let modified = path.metadata().and_then(|file| file.modified()).ok();
        modified.and_then(|time| SystemTime::now().duration_since(time).ok())
    };
    if age(&root.join("swept")).is_some_and(|age| age < CLEAN_UP_INTERVAL) {
        return;
    }
    let temporary = root.join("tmp");
    for entry in fs::read_dir(&temporary).into_iter().flatten().flatten() {
        // A pack file may still be being uploaded to a coordinator.
        if fs::remove_dir_all(entry.path()).is_err() && age(&entry.path()) > Some(MAX_PACK_AGE) {
            _ = fs::remove_file(entry.path());
        }
    }
    let mut caches: Vec<_> = (fs::read_dir(root).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "git"))
        .map(|git_dir| (last_write_and_size(&git_dir), git_dir))
        .collect();
    caches.sort_by_key(|((written, _), _)| Reverse(*written));
    let mut kept = 0;
    for ((_, bytes), git_dir) in caches {
        let young = age(&git_dir.join("HEAD")).is_some_and(|age| age < MAX_AGE);
        if young && kept + bytes <= BUDGET && !git_dir.join("damaged").exists() {
            kept += bytes;
        } else if let Ok(trash) = bare::temporary_folder_in(&temporary) {
            // Remove it atomically: a metadata file must never outlive the objects that it names.
            _ = fs::rename(&git_dir, trash.path().join("cache"));
        }
    }
    _ = fs::write(root.join("swept"), "swept\n");
}

/// Returns when a folder was last written to, and its size in bytes.
fn last_write_and_size(folder: &Path) -> (Option<SystemTime>, u64) {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|file| file.metadata().ok());
    files.fold((None, 0), |(written, bytes), file| {
        (written.max(file.modified().ok()), bytes + file.len())
    })
}
