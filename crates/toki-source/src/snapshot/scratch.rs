//! Where a snapshot's new objects go, so that the user's repository gets none.
//!
//! They are kept between commands: an untracked file is then compressed once, and sent once.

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

const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);
const MAX_UPLOAD: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// Room for one source at the default limit, so that even it is not stored anew every hour.
const BUDGET: u64 = 12 << 30;

#[derive(Debug)]
pub(crate) struct Scratch {
    root: PathBuf,
    /// A repository of ours, shared by all worktrees of the user's.
    cache: PathBuf,
    /// The object folders of the user's repository and its submodules.
    borrowed: Vec<String>,
    temporary: TempDir,
    _share: bare::Share,
}

impl Scratch {
    pub(super) fn open(folder: &Path, repository: &Repository) -> Result<Self> {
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

    /// Makes this repository's objects readable through every command from here.
    pub(super) fn borrow(&mut self, repository: &Repository) {
        let objects = git::quoted(&repository.objects());
        if !self.borrowed.contains(&objects) {
            self.borrowed.push(objects);
        }
    }

    /// Git on our own objects alone. What it writes stays whole when the user collects garbage.
    pub(super) fn own_git(&self) -> Git {
        Git::pinned(&self.cache).set("core.looseCompression", "1")
    }

    /// Git on our own objects and the borrowed ones.
    pub(crate) fn git(&self) -> Git {
        self.reading_borrowed(self.own_git())
    }

    /// Git in the user's repository, with all that it writes led here.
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

    pub(super) fn store(&self, bytes: impl Into<Vec<u8>>) -> Result<ObjectId> {
        self.own_git().call("hash-object -w --no-filters --stdin").input(bytes).object()
    }

    /// A folder that goes with the snapshot at the latest.
    pub(super) fn folder(&self) -> Result<TempDir> {
        bare::folder_in(self.temporary.path())
    }

    /// A file that may outlive the snapshot.
    pub(crate) fn file(&self) -> Result<NamedTempFile> {
        let folder = self.root.join("tmp");
        NamedTempFile::new_in(&folder).at("create a file in", &folder)
    }

    /// A file for notes about our objects, which goes when they do.
    pub(super) fn memo(&self, checkout: &Path, purpose: &str) -> PathBuf {
        let mut key = Digester::new("toki.source.memo/v1");
        key.field(checkout.as_os_str().as_encoded_bytes()).field(purpose);
        self.cache.join(format!("memo-{}", key.finish().short()))
    }

    /// Has the next command start afresh if this failure may come from damage to our objects,
    /// which are never synced.
    pub(super) fn suspect(&self, problem: &Problem) {
        let signs = ["corrupt", "is empty", "bad object", "bad tree", "unable to read", "invalid"];
        if signs.iter().any(|sign| problem.message.contains(sign)) {
            _ = fs::write(self.cache.join("damaged"), "");
            _ = fs::remove_file(self.root.join("swept"));
        }
    }
}

/// Removes old caches, those past the budget, and what killed clients left. It is only a cache,
/// so a failure here stops nothing.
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
        // A pack's file may still be on its way to a coordinator.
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
            // In one step: a memo must never outlive the objects that it names.
            _ = fs::rename(&cache, bin.path().join("cache"));
        }
    }
    _ = fs::write(root.join("swept"), "swept\n");
}

/// When a folder was last written to, and its size.
fn measure(folder: &Path) -> (Option<SystemTime>, u64) {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|file| file.metadata().ok());
    files.fold((None, 0), |(written, bytes), file| {
        (written.max(file.modified().ok()), bytes + file.len())
    })
}
