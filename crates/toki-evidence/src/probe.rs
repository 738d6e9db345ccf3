//! Asks a tool about itself, as the command would find it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Run, records::Gap};

/// Where the command's `PATH` has this program.
pub(crate) fn find(run: &Run<'_>, program: &str) -> Result<PathBuf, Gap> {
    which::which_in(program, run.variable("PATH"), run.invocation.start())
        .map_err(|_| format!("`{program}` is not on the worker's PATH"))
}

/// A tool, to be started in the command's folder and environment.
pub(crate) fn tool(run: &Run<'_>, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(run.invocation.start()).stdin(Stdio::null());
    // The tool runs outside the command's mount, where a `TMPDIR` inside it would lead nowhere.
    let real = |value: &OsString| match run.mount {
        Some(mount) => mount.outside(value.as_ref()).into(),
        None => value.clone(),
    };
    command.env_clear().envs(run.environment.iter().map(|(name, value)| (name, real(value))));
    command
}

/// What a tool that succeeds prints on stdout.
pub(crate) fn answer(command: &mut Command) -> Result<String, Gap> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot start {program}: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!(
            "{program} does not work: {}",
            said.lines().next().unwrap_or_default()
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
