//! Toki under the name `cargo`: it sends builds and tests to a worker, and leaves the rest to Cargo.
//!
//! It never enters itself. Whatever it starts has a `PATH` without it, a worker gives its commands
//! and probes such a `PATH` too, and it steps aside wherever Cargo is already at work.

mod installation;
mod routing;

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use toki_model::{Code, IoContext, Problem, Result};
use toki_worker::without_shims;

pub(crate) use self::installation::{Shim, Standing};
use crate::variables;

/// Whether this process was started as `cargo`.
pub(crate) fn is_called() -> bool {
    env::args_os().next().is_some_and(|program| installation::is_named_cargo(program.as_ref()))
}

/// Gives the exit status, on a system where it returns at all.
pub(crate) fn run() -> Result<i32> {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    let path = without_shims(&env::var_os("PATH").unwrap_or_default());
    let toki = installation::toki_behind_this_process();
    let (program, args) = match toki.and_then(|toki| Some((toki, routing::for_toki(&args)?))) {
        Some(sent) => sent,
        None => (real_cargo(&path)?, args),
    };
    hand_over(Command::new(program).args(args).env("PATH", path).env(variables::SHIM, "off"))
}

/// The files that `name` could mean on this `PATH`, the one that wins first.
pub(crate) fn on_path(name: &str, path: &OsStr) -> impl Iterator<Item = PathBuf> {
    let file = Path::new(name).with_extension(env::consts::EXE_EXTENSION);
    env::split_paths(path).map(move |folder| folder.join(&file)).filter(|file| file.is_file())
}

/// Somebody's own link to the shim is not Cargo either.
fn real_cargo(path: &OsStr) -> Result<PathBuf> {
    let own = env::current_exe().and_then(|own| own.canonicalize()).ok();
    on_path("cargo", path).find(|cargo| cargo.canonicalize().ok() != own).ok_or_else(|| {
        Problem::new(
            Code::ToolchainUnavailable,
            "this command is for the real Cargo, and the PATH has only Toki's shim",
            "install Rust, or put Cargo's folder on the PATH behind the shim's",
        )
    })
}

#[cfg(unix)]
fn hand_over(command: &mut Command) -> Result<i32> {
    Err(std::os::unix::process::CommandExt::exec(command)).at("start", command.get_program())
}

/// Ctrl-C reaches the child too, and it is the child's status that counts.
#[cfg(windows)]
fn hand_over(command: &mut Command) -> Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Problem::internal)?;
    let _signals = runtime.block_on(async { crate::signals::Signals::catch() })?;
    let status = command.status().at("start", command.get_program())?;
    Ok(status.code().unwrap_or(toki_model::status::UNABLE))
}
