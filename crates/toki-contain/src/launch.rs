//! Describes a command to run, and finds its program.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Limits, Mount, error::path_error, system};

/// A command to run. Its standard input is empty.
#[derive(Clone)]
pub struct Launch {
    /// A name to look up in the `PATH` of `environment`, or a path, which may be relative to
    /// `directory`.
    pub program: OsString,
    /// The arguments, without the program's name.
    pub args: Vec<OsString>,
    /// The real path of the working directory, which must exist.
    pub directory: PathBuf,
    /// A folder that the command sees at a fixed path. The command then starts at the
    /// [inside](Mount::inside) path of `directory`, and its `PATH` may name inside paths.
    pub mount: Option<Mount>,
    /// The complete environment: nothing is inherited. The last value of a name counts. On
    /// Windows, `_MSPDBSRV_ENDPOINT_` is also set, to a value that no other command has.
    pub environment: Vec<(OsString, OsString)>,
    /// The path of a [`TokenPipe`](crate::TokenPipe), from which the command is to take its jobs.
    pub jobserver: Option<PathBuf>,
    /// How long the command may run before its process tree is killed.
    pub timeout: Duration,
    /// The resource limits. Each one that is set must be enforceable.
    pub limits: Limits,
    /// The path of the process record, which [`kill_leftovers`](crate::kill_leftovers) reads after
    /// a crash. Its folder must exist, and no two runs may share it. The file is removed once the
    /// process tree is gone.
    pub record: PathBuf,
}

/// Which streams the command sees as terminals, so that it colours them and draws progress bars.
///
/// Each is a pseudo-terminal of its own that leaves bytes unchanged. Windows always uses pipes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terminal {
    /// Whether standard output is a terminal.
    pub stdout: bool,
    /// Whether standard error is a terminal.
    pub stderr: bool,
    /// The width in characters.
    pub columns: u16,
    /// The height in lines.
    pub rows: u16,
}

/// A validated [`Launch`], in the form that is sent to the supervisor. Paths are `OsString`s
/// because serde refuses a `PathBuf` that is not Unicode.
#[derive(Serialize, Deserialize)]
pub(crate) struct LaunchPlan {
    /// The absolute path of the file to run.
    pub(crate) executable: OsString,
    /// The program as the launch named it, for `argv[0]` and for error messages.
    pub(crate) program: OsString,
    args: Vec<OsString>,
    directory: OsString,
    /// The mount's folder and path.
    pub(crate) mount: Option<(OsString, OsString)>,
    environment: Vec<(OsString, OsString)>,
    pub(crate) jobserver: Option<OsString>,
    pub(crate) timeout: Duration,
    pub(crate) limits: Limits,
    /// The cgroup under which to create the command's own.
    pub(crate) delegated_cgroup: Option<OsString>,
    pub(crate) record: OsString,
}

impl Launch {
    /// Checks the working directory and finds the program.
    pub(crate) fn plan(self, delegated_cgroup: Option<PathBuf>) -> io::Result<LaunchPlan> {
        let directory = path::absolute(&self.directory)
            .and_then(|directory| directory.read_dir().map(|_| directory))
            .map_err(|cause| path_error("run a command in", &self.directory, cause))?;
        let executable = self.find_program(&directory)?;
        let [executable, directory] = [executable, directory].map(|real| match &self.mount {
            Some(mount) => mount.inside(&real),
            None => real,
        });
        Ok(LaunchPlan {
            executable: executable.into(),
            program: self.program,
            args: self.args,
            directory: directory.into(),
            mount: self.mount.map(|mount| (mount.folder.into(), mount.path.into())),
            environment: self.environment,
            jobserver: self.jobserver.map(path::absolute).transpose()?.map(Into::into),
            timeout: self.timeout,
            limits: self.limits,
            delegated_cgroup: delegated_cgroup.map(Into::into),
            record: path::absolute(self.record)?.into(),
        })
    }

    /// Returns the absolute path of the program. `Command` is not left to search for it, since it
    /// would fall back on folders that the launch's `PATH` does not name.
    fn find_program(&self, directory: &Path) -> io::Result<PathBuf> {
        let program = Path::new(&self.program);
        if program.file_name() != Some(&self.program) {
            return Ok(directory.join(program));
        }
        let path = self.environment.iter().rfind(|(name, _)| is_path_variable(name));
        let folders = match (path, &self.mount) {
            (Some((_, seen)), Some(mount)) => {
                let real = env::split_paths(seen).map(|folder| mount.outside(&folder));
                Some(env::join_paths(real).map_err(io::Error::other)?)
            }
            _ => path.map(|(_, folders)| folders.clone()),
        };
        which::which_in(system::executable_name(program), folders, directory).map_err(|_| {
            let message = format!("`{}` is not on the command's PATH", program.display());
            io::Error::new(io::ErrorKind::NotFound, message)
        })
    }
}

fn is_path_variable(name: &OsStr) -> bool {
    if cfg!(windows) { name.eq_ignore_ascii_case("PATH") } else { name == "PATH" }
}

impl LaunchPlan {
    /// Builds the command, with empty input and only the planned environment.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.args).current_dir(&self.directory).stdin(Stdio::null());
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Moves the supervisor into the mount's namespace, if there is a mount.
    #[cfg(unix)]
    pub(crate) fn enter_mount(&self) -> io::Result<()> {
        match &self.mount {
            Some((folder, path)) => Mount { folder: folder.into(), path: path.into() }.enter(),
            None => Ok(()),
        }
    }

    /// Adds the program's name to an error from starting it.
    pub(crate) fn start_error(&self, cause: io::Error) -> io::Error {
        io::Error::new(cause.kind(), format!("cannot start `{}`: {cause}", self.program.display()))
    }
}
