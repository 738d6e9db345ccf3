//! `toki shim`: installs or removes a `cargo` that starts Toki.

use serde_json::json;
use toki_model::Result;

use super::Context;
use crate::{
    cli,
    console::plain,
    shim::{Shim, ShimState},
};

impl Context {
    /// Runs `toki shim install` or `toki shim uninstall`.
    pub(super) fn shim(&self, command: &cli::Shim) -> Result<()> {
        let shim = Shim::of(&self.home);
        let [folder, cargo] = [&shim.folder, &shim.cargo()].map(|path| path.display().to_string());
        match command {
            cli::Shim::Install => {
                shim.install()?;
                let is_active = shim.state() == ShimState::Active;
                self.console.note(format_args!("installed {cargo}"));
                if !is_active {
                    self.console
                        .note("put it first on the PATH, here and in your shell's profile:");
                }
                let document = json!({ "path": cargo, "folder": folder, "active": is_active });
                self.console.report(&document, || plain(&path_line(&folder)));
            }
            cli::Shim::Uninstall => {
                let removed = shim.uninstall()?;
                let message = if removed {
                    format!("removed {cargo}; a shell that has used it may need `hash -r`")
                } else {
                    "no shim is installed".to_owned()
                };
                self.console.done(&json!({ "removed": removed }), message);
            }
        }
        Ok(())
    }
}

/// Returns the PowerShell or POSIX shell command that puts `folder` first on the `PATH`.
pub(super) fn path_line(folder: &str) -> String {
    if cfg!(windows) {
        format!("$env:Path = '{};' + $env:Path", folder.replace('\'', "''"))
    } else {
        format!("export PATH='{}':\"$PATH\"", folder.replace('\'', r"'\''"))
    }
}
