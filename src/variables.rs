//! Every environment variable that steers Toki itself.

use std::{env, fmt::Display, str::FromStr};

use toki_model::{Code, Problem, Result};

/// The folder that holds all state; by default `toki` in the account's data folder.
pub(crate) const HOME: &str = "TOKI_HOME";
/// A line from `toki token`, which stands in for a login.
pub(crate) const TOKEN: &str = "TOKI_TOKEN";
/// How much the daemons log: `warn`, `info` or `debug`.
pub(crate) const LOG: &str = "TOKI_LOG";
/// The coordinator's `--database`, kept out of the list of processes.
pub(crate) const DATABASE: &str = "TOKI_DATABASE";
/// The worker's `--join`, kept out of the list of processes.
pub(crate) const JOIN: &str = "TOKI_JOIN";
/// How long a client goes on trying to reach a coordinator that it has lost; 90s by default.
pub(crate) const RECONNECT_TIMEOUT: &str = "TOKI_RECONNECT_TIMEOUT";
/// How long the background process stays with nothing to do; 30m by default.
pub(crate) const IDLE_TIMEOUT: &str = "TOKI_IDLE_TIMEOUT";
/// The background worker's `--disk-budget`.
pub(crate) const DISK_BUDGET: &str = "TOKI_DISK_BUDGET";
/// Set to `off`, it has the shim leave every command to the real Cargo.
pub(crate) const SHIM: &str = "TOKI_SHIM";
/// Turns Toki's colour off, and is declared for the command.
pub(crate) const NO_COLOR: &str = "NO_COLOR";

/// An empty variable counts as unset.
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
