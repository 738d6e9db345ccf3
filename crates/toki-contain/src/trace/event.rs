//! What a trace reports.

use std::{collections::BTreeSet, path::PathBuf, process::ExitStatus};

/// One use of a path, which is about to happen and may fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathEvent {
    /// An absolute path. It may hold links and `..`.
    pub path: PathBuf,
    /// What the process does with it.
    pub usage: PathUse,
    /// Whether the call acts on the target if the last component is a link.
    pub follows_link: bool,
}

/// What a system call does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathUse {
    /// It learns whether the path exists, its permissions, or where it links to.
    Lookup,
    /// It opens the path to read or execute it, or reads its size and times.
    Read,
    /// It lists the folder.
    List,
    /// It creates the path, and fails if that exists.
    Create,
    /// It writes, removes or changes the path.
    Write,
    /// It moves a file or a whole folder to the path.
    RenameTo,
}

/// The outcome of a traced command.
#[derive(Debug)]
pub struct Traced {
    /// How the command ended.
    pub status: ExitStatus,
    /// Why the command may have used paths that were not reported; none if all were.
    pub gap: Option<String>,
    /// If sockets were watched: the local UDP ports that it addressed while nothing was there.
    pub unused_ports: BTreeSet<u16>,
}

/// What a trace watches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watched {
    /// Paths, and connections to local servers, which may read files for their clients.
    Paths,
    /// Paths, and every socket that is reached.
    PathsAndSockets,
}
