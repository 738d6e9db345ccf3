//! Reports the paths that a program and its descendants use, on Linux.
//!
//! A seccomp filter stops each system call that takes a path, and the tracing process reads the path
//! and lets the call go on. That needs no privilege, and sees static programs and raw system calls.
//! It has two effects on the program. Unless the tracer is privileged, set-user-id programs such as
//! `sudo` gain no privileges. And a signal whose handler lacks `SA_RESTART` can interrupt a call in
//! the microseconds before the tracer receives it.

mod event;
mod preload;
mod resolver;
#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "unsupported.rs"
)]
mod system;

use std::{io, path::Path, process::Command};

use self::event::Watched;
pub use self::{
    event::{PathEvent, PathUse, Traced},
    preload::Preload,
    resolver::Resolver,
};

/// Runs a command to its end, and calls `on_event` before each use of a path by its processes. With
/// `preload`, some uses are left out.
///
/// If tracing is impossible, the command still runs, and [`Traced::gap`] says why.
///
/// A process that outlives the command keeps the filter, and its calls would fail with nobody to
/// answer them. So in that case `responder` is started, which must call [`respond`].
pub fn trace(
    command: Command,
    responder: &Path,
    preload: Option<&Preload>,
    mut on_event: impl FnMut(PathEvent),
) -> io::Result<Traced> {
    system::trace(command, responder, Watched::Paths, preload, &mut on_event)
}

/// Does what [`trace`] does, but with another rule for sockets. The command's processes may reach
/// those that they opened themselves, and any other, here or on the network, is a gap. So is a
/// process that outlives the command.
pub fn trace_with_sockets(
    command: Command,
    responder: &Path,
    mut on_event: impl FnMut(PathEvent),
) -> io::Result<Traced> {
    system::trace(command, responder, Watched::PathsAndSockets, None, &mut on_event)
}

/// Returns whether one of [`Traced::unused_ports`] is still unused.
pub fn is_port_unused(port: u16) -> bool {
    system::is_port_unused(port)
}

/// Lets every call of the processes that a traced command left go on, until the last has ended.
pub fn respond() {
    system::respond();
}

/// Traces one short run of `program`, and returns why tracing does not work here, if it does not.
/// The program must call [`respond`] when it is started under the name `responder`.
pub fn check_tracing(program: &Path, responder: &str) -> Result<(), String> {
    system::check_tracing(program, responder)
}
