//! The client's object cache, which receives a snapshot's new Git objects so that the user's
//! repository is never written.
//!
//! Objects are kept between commands, so an untracked file is compressed once and sent once.

use std::{
    cmp::Reverse,
    fs,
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
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);
/// How long a pack file is kept, in case it is still being uploaded.
const MAX_UPLOAD: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a repository's cache is kept after it was created.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The most bytes of all caches. One source at the default size limit fits, so even that is not
/// stored again after every clean-up.
const BUDGET: u64 = 12 << 30;

/// One snapshot's handle on the object cache of a repository.
#[derive(Debug)]
pub(crate) struct Scratch {
    root: PathBuf,
    /// The bare repository that holds the objects. All the user's worktrees share it.
    cache: PathBuf,
    /// The quoted object folders of the user's repository and its submodules.
    borrowed: Vec<String>,
    temporary: TempDir,
    _share: bare::Share,
}

impl Scratch {
    /// Opens the cache for `repository` in `folder`, after cleaning the folder up if that is due.
    pub(crate) fn open(folder: &Path, repository: &Repository) -> Result<Self> {
        let root = path::absolute(folder).at("find", folder)?.join("v1");
        let share = bare::share(&root, || sweep(&root))?;
        let key = (Digester::new("toki.source.scratch/v1").field(repository.format.as_str()))
            .field(repository.common_dir.as_os_str().as_encoded_bytes())
            .finish();
        let cache = root.join(key.short()).with_extension("git");
        bare::create(&cache, repository.format, "", &root.join("tmp"))?;
        let temporary = bare::folder_in(&root.join("tmp"))?;
        let mut scratch = Self { root, cache, borrowed: Vec::new(), temporary, _share: share };
        scratch.borrow(repository);
        Ok(scratch)
    }

    /// Adds a repository's objects as an alternate, which [`Scratch::git`] and
    /// [`Scratch::user_git`] can read.
    pub(crate) fn borrow(&mut self, repository: &Repository) {
        let objects = git::quoted(&repository.objects());
        if !self.borrowed.contains(&objects) {
            self.borrowed.push(objects);
        }
    }

    /// Starts a Git command on the cache's objects alone. What it writes is therefore complete, and
    /// survives garbage collection in the user's repository.
    pub(crate) fn own_git(&self) -> Git {
        Git::pinned(&self.cache).set("core.looseCompression", "1")
    }

    /// Starts a Git command on the cache's objects and the alternates.
    pub(crate) fn git(&self) -> Git {
        self.reading_borrowed(self.own_git())
    }

    /// Starts a Git command in the user's repository, with all its writes redirected to the cache.
    pub(crate) fn user_git(&self, repository: &Repository) -> Git {
        (self.reading_borrowed(repository.git()))
            .env("GIT_OBJECT_DIRECTORY", self.cache.join("objects"))
            .set("gc.auto", "0")
            .set("maintenance.auto", "false")
            .set("core.sparseCheckout", "false")
            .set("index.sparse", "false")
            .set("lfs.storage", self.temporary.path().join("lfs"))
            // The LFS filter installs hooks wherever it runs.
            .set("core.hooksPath", self.temporary.path().join("hooks"))
    }

    fn reading_borrowed(&self, git: Git) -> Git {
        let separator = if cfg!(windows) { ";" } else { ":" };
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", self.borrowed.join(separator))
    }

    /// Stores `bytes` as a blob.
    pub(crate) fn store(&self, bytes: impl Into<Vec<u8>>) -> Result<ObjectId> {
        self.own_git().call("hash-object -w --no-filters --stdin").input(bytes).object()
    }

    /// Creates a temporary folder, which is deleted with the snapshot at the latest.
    pub(crate) fn folder(&self) -> Result<TempDir> {
        bare::folder_in(self.temporary.path())
    }

    /// Creates a temporary file that may outlive the snapshot.
    pub(crate) fn file(&self) -> Result<NamedTempFile> {
        let folder = self.root.join("tmp");
        NamedTempFile::new_in(&folder).at("create a file in", &folder)
    }

    /// Returns the path for a file that refers to the cache's objects, and so is deleted with them.
    pub(crate) fn memo(&self, checkout: &Path, purpose: &str) -> PathBuf {
        let mut key = Digester::new("toki.source.memo/v1");
        key.field(checkout.as_os_str().as_encoded_bytes()).field(purpose);
        self.cache.join(format!("memo-{}", key.finish().short()))
    }

    /// Marks the cache for deletion by the next command, if `problem` suggests that its objects are
    /// damaged. They can be, because they are never synced.
    pub(crate) fn suspect(&self, problem: &Problem) {
        let signs = ["corrupt", "is empty", "bad object", "bad tree", "unable to read", "invalid"];
        if signs.iter().any(|sign| problem.message.contains(sign)) {
            _ = fs::write(self.cache.join("damaged"), "");
            _ = fs::remove_file(self.root.join("swept"));
        }
    }
}

/// Removes caches that are old, damaged or past the budget, and the files that killed clients left.
/// Errors are ignored, since it is only a cache.
fn sweep(root: &Path) {
    let age = |path: &Path| {
        let modified = path.metadata().and_then(|file| file.modified()).ok();
        modified.and_then(|time| SystemTime::now().duration_since(time).ok())
    };
    if age(&root.join("swept")).is_some_and(|age| age < SWEEP_EVERY) {
        return;
    }
    let temporary = root.join("tmp");
    for entry in fs::read_dir(&temporary).into_iter().flatten().flatten() {
        // A pack file may still be being uploaded to a coordinator.
        if fs::remove_dir_all(entry.path()).is_err() && age(&entry.path()) > Some(MAX_UPLOAD) {
            _ = fs::remove_file(entry.path());
        }
    }
    let mut caches: Vec<_> = (fs::read_dir(root).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "git"))
        .map(|cache| (measure(&cache), cache))
        .collect();
    caches.sort_by_key(|((written, _), _)| Reverse(*written));
    let mut kept = 0;
    for ((_, bytes), cache) in caches {
        let young = age(&cache.join("HEAD")).is_some_and(|age| age < MAX_AGE);
        if young && kept + bytes <= BUDGET && !cache.join("damaged").exists() {
            kept += bytes;
        } else if let Ok(bin) = bare::folder_in(&temporary) {
            // Remove it atomically: a metadata file must never outlive the objects that it names.
            _ = fs::rename(&cache, bin.path().join("cache"));
        }
    }
    _ = fs::write(root.join("swept"), "swept\n");
}

/// Returns when a folder was last written to, and its size in bytes.
fn measure(folder: &Path) -> (Option<SystemTime>, u64) {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|file| file.metadata().ok());
    files.fold((None, 0), |(written, bytes), file| {
        (written.max(file.modified().ok()), bytes + file.len())
    })
}
