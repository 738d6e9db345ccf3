//! A private Wine prefix, set up so that Rust programs and Node start in it.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};

use crate::{
    tools::{self, output},
    workspace_root,
};

pub(super) const COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// The locked prefix, with its server running. Dropping it ends every process in it.
pub(super) struct Prefix {
    folder: PathBuf,
    _lock: File,
}

impl Prefix {
    pub(super) fn open() -> Result<Self> {
        tools::require("wine", "wine and wine64")?;
        tools::require(COMPILER, "gcc-mingw-w64-x86-64-win32")?;
        let folder = tools::cached("wine", |folder| {
            // Stdout is not a pipe, which Wine's services would keep open.
            let quiet = |args: &[&str]| {
                let mut wine = in_prefix(folder, "wine");
                let status = wine.args(args).stdout(Stdio::null()).status()?;
                ensure!(status.success(), "`wine {}` failed ({status})", args.join(" "));
                Ok(())
            };
            quiet(&["wineboot", "--init"])?;
            quiet(&["winecfg", "-v", "win10"])?;
            let library = folder.join("drive_c/windows/system32/bcryptprimitives.dll");
            if !library.exists() {
                compile("random.c", &["-shared", "-ladvapi32"], &library)?;
            }
            output(in_prefix(folder, "wineserver").arg("--wait")).map(drop)
        })?;
        let lock = File::open(&folder).and_then(|file| file.lock().map(|()| file));
        let lock = lock.with_context(|| format!("cannot lock {}", folder.display()))?;
        let prefix = Self { folder, _lock: lock };
        // Start Wine's services now, or they would inherit a later command's pipe and keep it open.
        for (program, args) in [("wineserver", &["--persistent"][..]), ("wine", &["wineboot"])] {
            let mut command = in_prefix(&prefix.folder, program);
            command.args(args).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
        }
        Ok(prefix)
    }

    /// Returns a command that runs a Windows program.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut wine = in_prefix(&self.folder, "wine");
        wine.arg(program);
        wine
    }

    pub(super) fn drive_c(&self) -> PathBuf {
        self.folder.join("drive_c")
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        _ = in_prefix(&self.folder, "wineserver").arg("--kill").status();
    }
}

/// Builds one of the C files beside this module.
pub(super) fn compile(source: &str, flags: &[&str], output_file: &Path) -> Result<()> {
    let mut gcc = Command::new(COMPILER);
    gcc.arg(workspace_root().join("crates/xtask/src/wine").join(source));
    output(gcc.args(["-Wall", "-Wextra", "-Werror"]).args(flags).arg("-o").arg(output_file))
        .map(drop)
}

fn in_prefix(folder: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = with_fixed_addresses(program.as_ref());
    command.env("WINEPREFIX", folder).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8");
    // Without this, Wine offers to download Mono and Gecko, and adds to the desktop's menus.
    // The linker would also start the desktop, which keeps the linker's pipes open.
    command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,explorer.exe=");
    command.stdin(Stdio::null());
    command
}

/// Returns a command without address randomisation, unless a container forbids that.
///
/// Debian's Wine has no preloader to reserve the addresses that Windows needs. Linux now and then
/// puts a new process's heap there, and the process cannot start.
fn with_fixed_addresses(program: &OsStr) -> Command {
    fn setarch(program: &OsStr) -> Command {
        let mut setarch = Command::new("setarch");
        setarch.arg("--addr-no-randomize").arg(program);
        setarch
    }
    static IS_ALLOWED: LazyLock<bool> =
        LazyLock::new(|| setarch("true".as_ref()).output().is_ok_and(|it| it.status.success()));
    if *IS_ALLOWED { setarch(program) } else { Command::new(program) }
}
