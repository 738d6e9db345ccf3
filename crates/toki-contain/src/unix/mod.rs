//! Containment on Linux and macOS. What differs between the two is in `os`.

mod cgroup;
mod clue;
mod detach;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod output;
mod running;
mod search;
mod supervisor;
mod tree;
mod usage;

use std::path::PathBuf;

use rustix::fs::{Access, access};

pub(crate) use self::{
    clue::Clue,
    detach::detach,
    os::{boot, establish},
    running::{Killer, Running},
    search::kill_matching,
    supervisor::supervise,
};

/// The program that `candidate` names, if there is one.
pub(crate) fn executable(candidate: PathBuf) -> Option<PathBuf> {
    (candidate.is_file() && access(&candidate, Access::EXEC_OK).is_ok()).then_some(candidate)
}
