//! Containment on Linux and macOS. What differs between the two is in `os`.

mod cgroup;
mod detach;
pub(crate) mod hangup;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod output;
mod process;
mod running;
mod search;
mod selector;
mod supervisor;
mod tree;
mod usage;

use std::path::{Path, PathBuf};

pub(crate) use self::{
    detach::detach,
    os::{boot_id, establish},
    running::{KillHandle, Running},
    search::kill_matching,
    selector::Selector,
    supervisor::supervise,
};

/// Returns the name of the file that holds the program called `program`.
pub(crate) fn executable_name(program: &Path) -> PathBuf {
    program.into()
}
