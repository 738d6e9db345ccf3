//! The path of Toki's own executable, for starting it again.

use std::{env, path::PathBuf, sync::OnceLock};

use toki_model::{IoContext, Result};

/// Returns the path that the executable had at the first call.
///
/// It is cached for the sake of a long-lived process such as the MCP server: once an upgrade has
/// replaced the file, Linux reports a path that cannot be started.
pub(crate) fn path() -> Result<PathBuf> {
    static PATH: OnceLock<Result<PathBuf>> = OnceLock::new();
    PATH.get_or_init(|| env::current_exe().at("find", "Toki's own executable")).clone()
}
