//! File locks that give one process sole use of some state.

use std::{
    fs::{File, TryLockError},
    path::Path,
    thread,
    time::Duration,
};

use toki_model::{Code, IoContext, Problem, Result};

/// An exclusive lock on a file. It is released when dropped, or when its process dies in any way.
#[derive(Debug)]
pub struct StateLock {
    file: File,
}

impl StateLock {
    /// Takes the lock at `path`, retrying for half a second. `holder` names the kind of process
    /// that takes this lock, such as `worker`, for the error message.
    pub fn take(path: &Path, holder: &str) -> Result<Self> {
        let file =
            File::options().create(true).append(true).read(true).open(path).at("open", path)?;
        // `is_held` holds the lock for an instant, and so does a process that is dying.
        for _ in 0..50 {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file }),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error).at("lock", path),
            }
        }
        Err(Problem::new(
            Code::StateLocked,
            format!("another {holder} holds {}", path.display()),
            "stop that one first, or give this one a TOKI_HOME of its own",
        ))
    }

    /// Returns whether the locked file is still the one at `path`. A deleted one excludes nobody.
    pub fn is_at(&self, path: &Path) -> bool {
        let (Ok(locked), Ok(found)) = (self.file.metadata(), path.metadata()) else { return false };
        #[cfg(unix)]
        let identity = std::os::unix::fs::MetadataExt::ino;
        #[cfg(not(unix))]
        let identity = |file: &std::fs::Metadata| file.created().ok();
        identity(&locked) == identity(&found)
    }

    /// Returns whether a live process holds the lock at `path`.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
