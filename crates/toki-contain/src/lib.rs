//! Runs a command so that its whole process tree can be limited, measured and killed.
//!
//! ```text
//! worker ── control channel ──▶ supervisor ──▶ command ──▶ its descendants
//! ```
//!
//! The supervisor is the worker's own executable, started with [`SUPERVISE`]. It enforces the
//! time-out, and kills the tree when the command ends or the channel closes. A [`Killer`] and the
//! worker's death both close the channel, so a cancellation and a crash run the same code.
//!
//! | System | Boundary | If worker and supervisor are both killed |
//! |---|---|---|
//! | Linux, in a delegated cgroup | a cgroup | [`kill_leftovers`] empties the cgroup |
//! | Linux otherwise | the supervisor adopts orphans | [`kill_leftovers`] finds an inherited marker |
//! | Windows | a Job Object | the system kills the job |
//! | macOS | descendants seen by polling | [`kill_leftovers`] finds those seen |
//!
//! This is for trusted, cooperative work. It is not a sandbox.
//!
//! This crate is internal to Toki: its API may change in any release.

#![allow(unsafe_code, reason = "the one crate that calls the operating system directly")]

mod containment;
mod launch;
mod limits;
mod message;
mod record;
mod report;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode, Stdio},
};

pub use self::{
    containment::Containment,
    launch::{Launch, Terminal},
    limits::{Enforceable, Limits},
    report::{Boundary, End, Figure, Report, Scope, Stream, Usage},
};

/// The first argument of a supervisor. A `main` that sees it must call [`supervise`] at once.
pub const SUPERVISE: &str = "__supervise";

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

/// A command that has started. Dropping it kills the tree, and waits until that is gone.
#[derive(Debug)]
pub struct Running(system::Running);

impl Running {
    /// Returns a handle with which another thread can kill the command.
    pub fn killer(&self) -> Killer {
        Killer(self.0.killer())
    }

    /// Passes the output to `sink` until the main process has ended and the whole tree is gone.
    ///
    /// A slow `sink` slows the command, but delays neither the time-out nor a [`Killer`]. An error
    /// means that the outcome is unknown; all that could be found of the tree has been killed.
    pub fn wait(self, sink: impl FnMut(Stream, &[u8])) -> io::Result<Report> {
        self.0.wait(sink)
    }
}

/// A handle that kills a running command's process tree from any thread.
#[derive(Clone, Debug)]
pub struct Killer(system::Killer);

impl Killer {
    /// Tells the supervisor to kill the tree, without waiting. Does nothing once the run has ended.
    pub fn kill(&self) {
        self.0.kill();
    }
}

/// Kills the processes that the process record at `record` identifies, waits until they are gone,
/// and returns how many there were.
///
/// Processes are left only if the worker and the supervisor were both killed. A missing or partly
/// written record is not an error; one from a newer Toki is [`io::ErrorKind::Unsupported`].
pub fn kill_leftovers(record: &Path) -> io::Result<u32> {
    let Some(selectors) = record::read(record)? else { return Ok(0) };
    let killed = system::kill_matching(selectors)?;
    // A record that cannot be removed is harmless: it matches nothing more that can be killed.
    _ = fs::remove_file(record);
    Ok(killed)
}

/// Returns a path by which this process and its descendants can run this program.
///
/// On Linux the path is valid for as long as this process lives, even after the executable was
/// replaced or deleted. Other systems have no such path, so there it is the executable's own.
pub fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok(format!("/proc/{}/exe", std::process::id()).into())
    } else {
        std::env::current_exe()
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

/// Adds the failed action and its path to an error. `NotFound` becomes `Other`, because callers
/// take `NotFound` to mean that the command's program is missing.
fn path_error(doing: &str, path: impl AsRef<Path>, cause: io::Error) -> io::Error {
    let kind = match cause.kind() {
        io::ErrorKind::NotFound => io::ErrorKind::Other,
        kind => kind,
    };
    io::Error::new(kind, format!("cannot {doing} {}: {cause}", path.as_ref().display()))
}
