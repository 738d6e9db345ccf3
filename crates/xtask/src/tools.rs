//! Runs other programs, and installs into this account's cache those that a machine may lack.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// A standard library fits only its own compiler, and conda-forge has every target's for this one.
pub(crate) const CONDA_RUST: &str = "1.96.0";

/// Gives what a program printed, and fails if it did.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {name}"))?;
    ensure!(output.status.success(), "{name} failed ({})", output.status);
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

pub(crate) fn ask_rustc(args: &[&str]) -> Result<String> {
    output(Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into())).args(args))
}

/// Finds a program on the `PATH`, or names the Debian package that has it.
pub(crate) fn require(program: &str, package: &str) -> Result<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
        .with_context(|| {
            format!("`{program}` is not on the PATH\nhint: Debian has it in {package}")
        })
}

/// A folder in the cache. On first use, `install` creates it.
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

/// Packages from conda-forge, without what they depend on. `specs` may hold options too.
pub(crate) fn conda(name: &str, specs: impl IntoIterator<Item = String>) -> Result<PathBuf> {
    cached(name, |prefix| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--quiet", "--override-channels", "--no-deps"]);
        create.args(["--channel", "conda-forge", "--prefix"]).arg(prefix).args(specs);
        output(&mut create).map(drop)
    })
}

/// The executables that a Cargo command builds.
pub(crate) struct Built(Vec<(String, PathBuf)>);

impl Built {
    pub(crate) fn by(cargo: &mut Command) -> Result<Self> {
        cargo.current_dir(crate::workspace_root()).arg("--message-format=json-render-diagnostics");
        let executable = |line: &str| {
            let message: serde_json::Value = serde_json::from_str(line).ok()?;
            let (name, path) = (&message["target"]["name"], &message["executable"]);
            Some((name.as_str()?.into(), path.as_str()?.into()))
        };
        Ok(Self(output(cargo)?.lines().filter_map(executable).collect()))
    }

    pub(crate) fn executable(&self, target: &str) -> Result<&Path> {
        let found = self.0.iter().find(|(name, _)| name == target);
        found.map(|(_, path)| &**path).with_context(|| format!("Cargo did not build `{target}`"))
    }
}
