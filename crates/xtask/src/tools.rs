//! Runs other programs, and installs missing tools into the user's cache folder.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};

/// The version of Rust installed from conda-forge, which has its standard library for every target
/// that we check. A standard library works only with the compiler that built it.
pub(crate) const CONDA_RUST: &str = "1.96.0";

/// Runs a command that must succeed, and returns its stdout without trailing white space.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

/// Returns a command for the compiler that Cargo uses.
pub(crate) fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
}

/// Runs `rustc` with these arguments, and returns its stdout.
pub(crate) fn ask_rustc(args: &[&str]) -> Result<String> {
    output(rustc().args(args))
}

/// Finds a program on the `PATH`. The error names the Debian package that has it.
pub(crate) fn require(program: &str, package: &str) -> Result<PathBuf> {
    which::which(program).map_err(|_| {
        anyhow!("`{program}` is not on the PATH\nhint: install the Debian package {package}")
    })
}

/// Returns the cache's folder with this name. On first use, `install` creates it, under a lock.
pub(crate) fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("this account has no cache folder")?.join("toki-xtask");
    let folder = cache.join(name);
    let _lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join(format!("{name}.lock"))))
        .and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", folder.display()))?;

    let complete = folder.join("complete");
    if !complete.exists() {
        eprintln!("Installing {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        File::create(&complete).with_context(|| format!("cannot write {}", complete.display()))?;
    }
    Ok(folder)
}

/// Installs packages from conda-forge into the cache, without their dependencies, and returns the
/// folder. `specs` may hold options of micromamba too.
pub(crate) fn conda(name: &str, specs: impl IntoIterator<Item = String>) -> Result<PathBuf> {
    cached(name, |prefix| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--override-channels", "--no-deps"]);
        create.args(["--channel", "conda-forge", "--prefix"]).arg(prefix).args(specs);
        output(&mut create).map(drop)
    })
}
