//! Finds a Clippy that has a target's standard library: the user's own, or one from conda-forge.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow, ensure};

use super::TARGETS;

/// A standard library fits only its own compiler, and conda-forge has every target's for this one.
const CONDA_RUST: &str = "1.96.0";

pub(super) fn clippy_for(target: &str) -> Result<Command> {
    if Path::new(&ask_rustc(&["--print", "target-libdir", "--target", target])?).is_dir() {
        let mut clippy = Command::new(env!("CARGO"));
        clippy.arg("clippy");
        return Ok(clippy);
    }
    let tools = conda_rust().map_err(|cause| {
        anyhow!(
            "there is no standard library for {target}: {cause:#}\n\
             hint: run `rustup target add {target}`, or install micromamba"
        )
    })?;
    // `cargo clippy` would prefer the Clippy in Cargo's home.
    let mut clippy = Command::new(tools.join("cargo-clippy"));
    clippy.arg("clippy").env("CARGO", tools.join("cargo")).env("RUSTC", tools.join("rustc"));
    Ok(clippy)
}

/// The folder of programs of a toolchain for all targets, installed on first use.
fn conda_rust() -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("this account has no cache folder")?.join("toki-xtask");
    let prefix = cache.join(format!("rust-{CONDA_RUST}"));
    let _lock = fs::create_dir_all(&cache)
        .and_then(|()| File::create(cache.join("lock")))
        .and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", cache.display()))?;

    let complete = prefix.join("complete");
    if !complete.exists() {
        eprintln!("Installing Rust {CONDA_RUST} from conda-forge into {}", prefix.display());
        install(&prefix)?;
        File::create(&complete).with_context(|| format!("cannot write {}", complete.display()))?;
    }
    Ok(prefix.join("bin"))
}

fn install(prefix: &Path) -> Result<()> {
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot clear {}", prefix.display()))?;
    }
    let host = ask_rustc(&["--print", "host-tuple"])?;
    let libraries = TARGETS.into_iter().chain([host.as_str()]);
    let status = Command::new("micromamba")
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
        // What it depends on is a C toolchain, and the machine has one.
        .args(["--no-deps", "--prefix"])
        .arg(prefix)
        .arg(format!("rust={CONDA_RUST}"))
        .args(libraries.map(|target| format!("rust-std-{target}={CONDA_RUST}")))
        .status()
        .context("cannot start micromamba")?;
    ensure!(status.success(), "micromamba could not install Rust {CONDA_RUST} ({status})");
    Ok(())
}

fn ask_rustc(args: &[&str]) -> Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).args(args).output().context("cannot start rustc")?;
    ensure!(output.status.success(), "rustc failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}
