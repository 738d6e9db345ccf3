//! Shows a folder at a fixed path, in a mount namespace that is private to one command.
//!
//! The namespace gets a new root in memory, which holds everything at the top of the real root and
//! the fixed path beside it. So nothing is created on the machine, the path leads nowhere outside
//! the namespace, and every real path stays valid inside it.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod system;

use std::{
    env, io,
    path::{Path, PathBuf},
};

pub(crate) use self::system::{SUPPORT, remedy};

/// A folder, and the path at which a command sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// The folder's real, absolute path.
    pub folder: PathBuf,
    /// The path at which the command sees it: one name below the root, such as `/toki-1a2b3c4d`.
    pub path: PathBuf,
}

impl Mount {
    /// Returns the path at which the command sees `real`. One outside the folder is unchanged.
    pub fn inside(&self, real: &Path) -> PathBuf {
        rebase(real, &self.folder, &self.path)
    }

    /// Returns the real path of what the command sees at `seen`. One outside the mount is unchanged.
    pub fn outside(&self, seen: &Path) -> PathBuf {
        rebase(seen, &self.path, &self.folder)
    }

    /// Returns a path by which the descendants of the process that [entered](Self::enter) can run
    /// its program, for as long as it lives.
    ///
    /// They cannot use the worker's [`own_executable`](crate::own_executable), since a process in a
    /// user namespace may not follow the links in `/proc` of a process outside it.
    pub fn executable(&self) -> PathBuf {
        self.path.with_added_extension("exe")
    }

    /// Moves this process, which must have only one thread, into a new namespace with this mount.
    ///
    /// The working directory becomes its own [inside](Self::inside) path, or `/` if it has none.
    /// After an error the process may be half-way, and should exit.
    pub fn enter(&self) -> io::Result<()> {
        let directory = env::current_dir();
        system::enter(&self.folder, &self.path, &self.executable())?;
        if let Ok(directory) = directory {
            _ = env::set_current_dir(self.inside(&directory));
        }
        Ok(())
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    match path.strip_prefix(from) {
        // Joining an empty path would add a separator.
        Ok(rest) if rest.as_os_str().is_empty() => to.into(),
        Ok(rest) => to.join(rest),
        Err(_) => path.into(),
    }
}
