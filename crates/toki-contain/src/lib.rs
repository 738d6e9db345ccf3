//! Runs a command so that its whole process tree can be limited, measured and killed.
//!
//! ```text
//! worker ── control channel ──▶ supervisor ──▶ command ──▶ its descendants
//! ```
//!
//! The supervisor is the worker's own executable, started with [`SUPERVISE`]. It enforces the
//! time-out, and kills the tree when the command ends or the channel closes. A [`KillHandle`] and the
//! worker's death both close the channel, so a cancellation and a crash run the same code.
//!
//! | System | Boundary | If worker and supervisor are both killed |
//! |---|---|---|
//! | Linux, in a delegated cgroup | a cgroup | [`kill_leftovers`] empties the cgroup |
//! | Linux otherwise | the supervisor adopts orphans | [`kill_leftovers`] finds an inherited marker |
//! | Windows | a Job Object | the system kills the job |
//! | macOS | descendants seen by polling | [`kill_leftovers`] finds those seen |
//!
//! [`trace`] reports the paths that a process tree uses, and a [`Mount`] shows it a folder at a
//! fixed path.
//!
//! This is for trusted, cooperative work. It is not a sandbox.
//!
//! This crate is internal to Toki: its API may change in any release.

#![allow(unsafe_code, reason = "the one crate that calls the operating system directly")]

mod containment;
mod error;
mod executable;
mod exit;
mod jobserver;
mod launch;
mod leftovers;
mod limits;
mod message;
mod mount;
mod record;
mod report;
mod running;
mod support;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;
mod trace;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::Path,
    process::{Child, Command, ExitCode, Stdio},
};

#[cfg(unix)]
pub use self::system::hangup::is_hangup_ignored;
pub use self::{
    containment::Containment,
    executable::own_executable,
    exit::exit_like,
    jobserver::{JOBSERVER_VARIABLE, TokenPipe, withhold_jobserver},
    launch::{Launch, Terminal},
    leftovers::kill_leftovers,
    limits::{Enforceable, Limits},
    message::SUPERVISE,
    mount::Mount,
    report::{Boundary, End, ExitReport, Figure, Scope, Stream, Usage},
    running::{KillHandle, Running, Supervisor},
    trace::{
        PathEvent, PathUse, Preload, Resolver, Traced, check_tracing, is_port_unused, respond,
        trace, trace_with_sockets,
    },
};

/// Runs this process as a supervisor, and returns its exit code. Call it before starting any thread.
pub fn supervise() -> ExitCode {
    match system::supervise() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: the supervisor cannot reach a worker: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Starts a background process that outlives the caller and its terminal.
///
/// It writes to `log`, and inherits the environment but no descriptor or handle. If the caller is
/// part of a contained command, so is the new process.
///
/// On Windows this makes all of the caller's handles uninheritable, so no other thread may be
/// starting a process meanwhile.
pub fn spawn_daemon(
    program: &Path,
    args: &[OsString],
    directory: &Path,
    log: File,
) -> io::Result<Child> {
    let mut command = Command::new(program);
    command.args(args).current_dir(directory);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    system::detach(&mut command)?;
    command.spawn()
}
