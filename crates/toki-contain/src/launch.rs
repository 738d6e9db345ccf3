//! What to run, and finding its program.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{Limits, failed, system};

/// A command to run. Its standard input is empty.
#[derive(Clone)]
pub struct Launch {
    /// A name to look up in the `PATH` of `environment`, or a path from `directory`.
    pub program: OsString,
    pub args: Vec<OsString>,
    pub directory: PathBuf,
    /// The complete environment: nothing is inherited. The last value of a name counts.
    pub environment: Vec<(OsString, OsString)>,
    pub timeout: Duration,
    pub limits: Limits,
    pub terminal: Option<Terminal>,
    /// Where to keep what [`kill_leftovers`](crate::kill_leftovers) needs. Its folder must exist,
    /// and no two runs may share it. The file is removed once the tree is gone.
    pub record: PathBuf,
}

/// Which streams the command sees as terminals, so that it colours them and draws progress bars.
///
/// Each is a pseudo-terminal of its own that leaves bytes unchanged. Windows always uses pipes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terminal {
    pub stdout: bool,
    pub stderr: bool,
    pub columns: u16,
    pub rows: u16,
}

/// A checked [`Launch`], as the supervisor gets it. Paths are `OsString`s because serde refuses a
/// `PathBuf` that is not Unicode.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) executable: OsString,
    pub(crate) program: OsString,
    args: Vec<OsString>,
    directory: OsString,
    environment: Vec<(OsString, OsString)>,
    pub(crate) timeout: Duration,
    pub(crate) limits: Limits,
    /// Where to make the command's cgroup.
    pub(crate) subtree: Option<OsString>,
    pub(crate) terminal: Option<Terminal>,
    pub(crate) record: OsString,
}

impl Launch {
    pub(crate) fn plan(self, subtree: Option<PathBuf>) -> io::Result<Plan> {
        let directory = path::absolute(&self.directory)
            .and_then(|directory| directory.read_dir().map(|_| directory))
            .map_err(|cause| failed("run a command in", &self.directory, cause))?;
        Ok(Plan {
            executable: self.find_program(&directory)?.into(),
            program: self.program,
            args: self.args,
            directory: directory.into(),
            environment: self.environment,
            timeout: self.timeout,
            limits: self.limits,
            subtree: subtree.map(Into::into),
            terminal: self.terminal,
            record: self.record.into(),
        })
    }

    /// The standard library's search would fall back on folders that the launch does not name.
    fn find_program(&self, directory: &Path) -> io::Result<PathBuf> {
        let program = Path::new(&self.program);
        if program.file_name() != Some(&self.program) {
            return Ok(directory.join(program));
        }
        let path = self.environment.iter().rfind(|(name, _)| is_path_variable(name));
        path.into_iter()
            .flat_map(|(_, folders)| env::split_paths(folders))
            .find_map(|folder| system::executable(directory.join(folder).join(program)))
            .ok_or_else(|| {
                let message = format!("`{}` is not on the command's PATH", program.display());
                io::Error::new(io::ErrorKind::NotFound, message)
            })
    }
}

fn is_path_variable(name: &OsStr) -> bool {
    if cfg!(windows) { name.eq_ignore_ascii_case("PATH") } else { name == "PATH" }
}

impl Plan {
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.args).current_dir(&self.directory).stdin(Stdio::null());
        command.env_clear().envs(self.environment.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Names the program in an error from starting it.
    pub(crate) fn not_started(&self, cause: io::Error) -> io::Error {
        io::Error::new(cause.kind(), format!("cannot start `{}`: {cause}", self.program.display()))
    }
}
