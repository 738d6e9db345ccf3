//! Puts the launcher in place of a build script that has just been compiled.
//!
//! Cargo has no wrapper for build scripts. A link to the hook cannot take a script's place, since
//! Cargo compares the file's time with its dependencies', and a copy of the hook would be large. So a
//! small program is compiled once for each workspace, and copied.

#[cfg(test)]
#[expect(dead_code, reason = "it is included so that it is formatted and checked")]
#[allow(clippy::uninlined_format_args, reason = "old compilers lack them")]
mod program;

use std::{
    env::consts::EXE_SUFFIX,
    ffi::OsStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use toki_model::{IoContext, Result};

use super::settings::{HookFolder, LAUNCHER};

/// The name that the script gets, beside the launcher. The launcher knows it too.
const REAL_SCRIPT: &str = "build-script-real";

/// Moves `script` aside, and copies the launcher to its path. `linker` holds the arguments that
/// chose the script's linker.
///
/// If the launcher does not compile, the script stays as it is, and its runs are not observed.
pub(super) fn put_in_place_of(
    script: &Path,
    hooks: &HookFolder,
    rustc: &OsStr,
    linker: &[String],
) -> Result<()> {
    let Ok(launcher) = compile_once(hooks, rustc, linker) else { return Ok(()) };
    let replace = || {
        let compiled = fs::metadata(script)?.modified()?;
        fs::rename(script, script.with_file_name(format!("{REAL_SCRIPT}{EXE_SUFFIX}")))?;
        fs::copy(launcher, script)?;
        // On macOS and Windows a copy keeps the original's time.
        File::options().write(true).open(script)?.set_modified(compiled)
    };
    replace().at("replace", script)
}

fn compile_once(hooks: &HookFolder, rustc: &OsStr, linker: &[String]) -> io::Result<PathBuf> {
    let launcher = hooks.program(LAUNCHER);
    let lock = File::create(hooks.0.join("launcher.lock"))?;
    lock.lock()?;
    if !launcher.exists() {
        let (source, unfinished) = (hooks.0.join("launcher.rs"), hooks.program("unfinished"));
        fs::write(&source, include_str!("program.rs"))?;
        let status = Command::new(rustc)
            .args(["--edition=2018", "-Cpanic=abort", "-Cstrip=symbols", "-o"])
            .args([&unfinished, &source])
            .args(linker)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        if !status.success() {
            return Err(io::Error::other(status.to_string()));
        }
        fs::rename(unfinished, &launcher)?;
    }
    Ok(launcher)
}
