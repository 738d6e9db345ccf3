//! The environment variables that configure Toki itself.

use std::{env, fmt::Display, str::FromStr};

use toki_model::{Code, Problem, Result};

/// The folder that holds all state; by default `toki` in the account's data folder.
pub(crate) const HOME: &str = "TOKI_HOME";
/// A token from `toki token`, which is used in place of a login.
pub(crate) const TOKEN: &str = "TOKI_TOKEN";
/// The command to use in place of `ssh`, with any options; the shell reads it, as it does `GIT_SSH_COMMAND`.
pub(crate) const SSH: &str = "TOKI_SSH";
/// How much the daemons log: `warn`, `info` or `debug`.
pub(crate) const LOG: &str = "TOKI_LOG";
/// The coordinator's `--database`, as a variable so that `ps` does not show it.
pub(crate) const DATABASE: &str = "TOKI_DATABASE";
/// The worker's `--join`, as a variable so that `ps` does not show it.
pub(crate) const JOIN: &str = "TOKI_JOIN";
/// How long a client keeps trying to reconnect to its coordinator; 90s by default.
pub(crate) const RECONNECT_TIMEOUT: &str = "TOKI_RECONNECT_TIMEOUT";
/// How long the background process may be idle before it exits; 30m by default.
pub(crate) const IDLE_TIMEOUT: &str = "TOKI_IDLE_TIMEOUT";
/// The background worker's `--disk-budget`.
pub(crate) const DISK_BUDGET: &str = "TOKI_DISK_BUDGET";
/// How many commands the background process runs at once, up to 64; by default one per core, from 4 to 8.
pub(crate) const WORKERS: &str = "TOKI_WORKERS";
/// If `off`, the background worker runs with `--no-observe`.
pub(crate) const OBSERVE: &str = "TOKI_OBSERVE";
/// If `off`, the background worker runs with `--no-fixed-path`.
pub(crate) const FIXED_PATH: &str = "TOKI_FIXED_PATH";
/// If `off`, the shim passes every command to the real Cargo. If `run`, it sends `cargo run` to Toki too.
pub(crate) const SHIM: &str = "TOKI_SHIM";
/// Turns Toki's colour off, and is sent with the command.
pub(crate) const NO_COLOR: &str = "NO_COLOR";

/// Parses the variable `name`. Returns `None` if it is unset or empty.
pub(crate) fn read<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(|value| value.to_string_lossy().parse()).transpose().map_err(|error| {
        Problem::new(
            Code::InvalidConfiguration,
            format!("{name} cannot be used: {error}"),
            "correct it, or unset it",
        )
    })
}
