//! The pipe through which a command takes and returns the tokens of a GNU make jobserver.
//!
//! The command inherits it as two descriptors, as build scripts do from plain Cargo. It is not given
//! as `fifo:PATH`, since build scripts pass the setting on to make, and make 4.3 fails on that form.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

/// The variable in which Cargo looks for a jobserver first.
pub const JOBSERVER_VARIABLE: &str = "CARGO_MAKEFLAGS";

/// The lowest descriptor of the pipe in a command. It is above all of the supervisor's own, so that
/// the variable has the same value in every run.
#[cfg(unix)]
const FIRST_DESCRIPTOR: i32 = 100;

/// The server's end of one command's jobserver: a named pipe that holds one byte for each token.
/// No method blocks.
#[derive(Debug)]
pub struct TokenPipe {
    file: File,
    path: PathBuf,
}

impl TokenPipe {
    /// Creates an empty pipe at `path`. On Windows it fails with [`io::ErrorKind::Unsupported`].
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: create_named_pipe(path)?, path: path.to_owned() })
    }

    /// Returns the value for [`Launch::jobserver`](crate::Launch::jobserver).
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds up to `count` tokens, and returns how many it added.
    pub fn put(&self, count: usize) -> usize {
        (&self.file).write(&vec![b'|'; count]).unwrap_or(0)
    }

    /// Removes up to `count` tokens, and returns how many it removed.
    pub fn take(&self, count: usize) -> usize {
        (&self.file).read(&mut vec![0; count]).unwrap_or(0)
    }
}

/// Keeps the jobserver's descriptors, if this process inherited any, from the programs that it
/// starts. Cargo opens the pipe again and passes those on too, with numbers that no variable gives.
pub fn withhold_jobserver() {
    #[cfg(unix)]
    {
        let file_of = |descriptor| {
            // SAFETY: the struct is plain numbers. The call writes only that, and fails harmlessly
            // on a closed descriptor.
            unsafe {
                let mut status: libc::stat = std::mem::zeroed();
                (libc::fstat(descriptor, &raw mut status) == 0)
                    .then_some((status.st_dev, status.st_ino))
            }
        };
        let flags = std::env::var(JOBSERVER_VARIABLE).unwrap_or_default();
        let is_ours = flags.contains(&format!("--jobserver-auth={FIRST_DESCRIPTOR},"));
        let Some(pipe) = file_of(FIRST_DESCRIPTOR).filter(|_| is_ours) else { return };
        for descriptor in (3..=FIRST_DESCRIPTOR + 1).filter(|it| file_of(*it) == Some(pipe)) {
            // SAFETY: the call touches no memory.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

#[cfg(windows)]
fn create_named_pipe(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
fn create_named_pipe(path: &Path) -> io::Result<File> {
    use std::{
        ffi::CString,
        os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    };

    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(crate::error::path_error("create", path, io::Error::last_os_error()));
    }
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Makes `command` a client of the pipe at `path`. Call it after `detach`, which would keep the
/// descriptors from the command.
#[cfg(unix)]
pub(crate) fn connect(command: &mut std::process::Command, path: &Path) -> io::Result<()> {
    use std::os::{fd::AsRawFd, unix::process::CommandExt};

    use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

    // Each is opened by itself, because make sets the one that it reads to be non-blocking.
    let open = || -> io::Result<_> {
        let file = (File::options().read(true).write(true).open(path))
            .map_err(|cause| crate::error::path_error("open", path, cause))?;
        Ok(fcntl_dupfd_cloexec(file, FIRST_DESCRIPTOR)?)
    };
    let ends = [open()?, open()?];
    let pair = format!("{},{}", ends[0].as_raw_fd(), ends[1].as_raw_fd());
    command.env(JOBSERVER_VARIABLE, format!("-j --jobserver-fds={pair} --jobserver-auth={pair}"));
    let inherit = move || ends.iter().try_for_each(|end| Ok(fcntl_setfd(end, FdFlags::empty())?));
    // SAFETY: the closure allocates nothing, and makes only async-signal-safe calls.
    unsafe { command.pre_exec(inherit) };
    Ok(())
}
