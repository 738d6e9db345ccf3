//! The shim: Toki started under the name `cargo`. It sends builds and tests to a worker, and passes
//! every other command to the real Cargo.
//!
//! The shim never calls itself. Whatever it starts has a `PATH` without it, a worker gives its
//! commands and probes such a `PATH` too, and it passes on any command that Cargo itself started.

mod installation;
mod routing;
mod search;

use std::{
    env,
    ffi::{OsStr, OsString},
    path::PathBuf,
    process::Command,
};

use toki_model::{Code, IoContext, Problem, Result};
use toki_worker::without_shims;

pub(crate) use self::installation::{Shim, ShimState};
use crate::variables;

/// Whether this process was started as `cargo`.
pub(crate) fn is_called() -> bool {
    env::args_os().next().is_some_and(|program| installation::is_named_cargo(program.as_ref()))
}

/// Runs the command through Toki or the real Cargo. On Unix that replaces this process; elsewhere
/// it returns the exit status.
pub(crate) fn run() -> Result<i32> {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    let path = without_shims(&env::var_os("PATH").unwrap_or_default());
    let toki = installation::find_toki();
    let (program, args) = match toki.and_then(|toki| Some((toki, routing::toki_arguments(&args)?)))
    {
        Some(sent) => sent,
        None => (real_cargo(&path)?, args),
    };
    run_in_place(Command::new(program).args(args).env("PATH", path).env(variables::SHIM, "off"))
}

/// Finds the real Cargo on this `PATH`, skipping any link to the shim that a user has made.
fn real_cargo(path: &OsStr) -> Result<PathBuf> {
    let own = env::current_exe().and_then(|own| own.canonicalize()).ok();
    search::on_path("cargo", path).find(|cargo| cargo.canonicalize().ok() != own).ok_or_else(|| {
        Problem::new(
            Code::ToolchainUnavailable,
            "this command is for the real Cargo, and the PATH has only Toki's shim",
            "install Rust, or put Cargo's folder on the PATH behind the shim's",
        )
    })
}

/// Replaces this process with the command.
#[cfg(unix)]
pub(crate) fn run_in_place(command: &mut Command) -> Result<i32> {
    Err(std::os::unix::process::CommandExt::exec(command)).at("start", command.get_program())
}

/// Runs the command and returns its status. Ctrl-C reaches the child too, so this process ignores it.
#[cfg(windows)]
pub(crate) fn run_in_place(command: &mut Command) -> Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Problem::internal)?;
    let _signals = runtime.block_on(async { crate::signals::Signals::catch() })?;
    let status = command.status().at("start", command.get_program())?;
    Ok(status.code().unwrap_or(toki_model::status::UNABLE))
}
