//! Builds the working tree and a release, sharing their compiled dependencies but none of their own
//! crates.
//!
//! Both use the working tree's build directory. Cargo would give the release's crates the same file
//! names there as the working tree's, since their names, versions and relative paths are equal. So
//! the release is built through a `RUSTC_WORKSPACE_WRAPPER` of its own, whose path Cargo hashes
//! into the file names of workspace crates only. Its final executable goes to a separate target
//! directory.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use super::release::Release;
use crate::{
    cargo::{Artifacts, cargo},
    tools::output,
    workspace_root,
};

/// Selecting an example makes Cargo resolve features as `cargo test --workspace` does, so nothing
/// that the tests have built is compiled again. `failpoints` lets a check kill a worker at a step.
const BUILD: &str =
    "build --locked --workspace --bin toki --example test_commit --features toki/failpoints";

/// The debug build of the working tree.
pub(super) struct CurrentBuild {
    pub(super) artifacts: Artifacts,
    pub(super) toki: PathBuf,
    target_directory: PathBuf,
    /// Where Cargo keeps intermediate files. By default it is the target directory.
    build_directory: PathBuf,
}

impl CurrentBuild {
    pub(super) fn build() -> Result<Self> {
        let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let directory = |field: &str| {
            let path = metadata[field].as_str().map(PathBuf::from);
            path.with_context(|| format!("`cargo metadata` printed no {field}"))
        };
        let artifacts = Artifacts::build(cargo().args(BUILD.split(' ')))?;
        Ok(Self {
            toki: artifacts.executable("toki")?.to_owned(),
            artifacts,
            target_directory: directory("target_directory")?,
            build_directory: directory("build_directory")?,
        })
    }
}

/// A built release, together with the current build that it is checked against.
pub(super) struct Builds<'a> {
    pub(super) current: &'a CurrentBuild,
    pub(super) release: &'a Release,
    /// The root of the release's source tree.
    pub(super) release_source: PathBuf,
    pub(super) release_toki: PathBuf,
    /// Holds `release_toki`.
    _folder: TempDir,
}

impl<'a> Builds<'a> {
    /// Builds `release`, unless an earlier run has, and checks that it is distinct from `current`.
    pub(super) fn new(release: &'a Release, current: &'a CurrentBuild) -> Result<Self> {
        let cache = current.target_directory.join("compat").join(release.name);
        let source = cache.join("source");
        if !source.exists() {
            extract(release, &cache, &source)?;
        }

        // The wrapper also puts this text into the source paths of the release's panic messages.
        let marker = format!("toki-release-{}/crates", release.name);
        let wrapper = cache.join("rustc-wrapper");
        let flags = format!("-Cdebuginfo=0 --remap-path-prefix=crates={marker}");
        let script = format!("#!/bin/sh\nexec \"$@\" {flags}\n");
        // Another run of this task may be executing the file.
        if !fs::read_to_string(&wrapper).is_ok_and(|found| found == script) {
            fs::write(&wrapper, script)?;
        }
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;

        let mut build = cargo();
        build.current_dir(&source).args(BUILD.split(' '));
        build.arg("--target-dir").arg(cache.join("target"));
        build.env("CARGO_BUILD_BUILD_DIR", &current.build_directory);
        build.env("RUSTC_WORKSPACE_WRAPPER", &wrapper).env("CARGO_INCREMENTAL", "0");
        let artifacts = Artifacts::build(&mut build)
            .with_context(|| format!("cannot build the release {}", release.name))?;

        // Of two executables with one version, Toki takes the older file for the older build.
        let folder = tempfile::tempdir_in(&cache)?;
        let release_toki = folder.path().join("toki");
        fs::copy(artifacts.executable("toki")?, &release_toki)?;
        let earlier = fs::metadata(&current.toki)?.modified()? - Duration::from_secs(24 * 60 * 60);
        File::open(&release_toki)?.set_modified(earlier)?;

        let current_files = current.artifacts.workspace_files();
        if let Some(file) = artifacts.workspace_files().intersection(&current_files).next() {
            bail!("the current build and the release's share {}", file.display());
        }
        ensure!(contains(&release_toki, &marker)?, "the release's `toki` has none of its crates");
        ensure!(
            !contains(&current.toki, &marker)?,
            "the current build's `toki` has a crate of the release"
        );
        Ok(Self { current, release, release_source: source, release_toki, _folder: folder })
    }
}

/// Writes the release's files to `source`, which appears only once it is complete.
fn extract(release: &Release, cache: &Path, source: &Path) -> Result<()> {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(workspace_root());
        git
    };
    let found = git().args(["cat-file", "-e", release.commit]).output();
    ensure!(
        found.context("cannot start git")?.status.success(),
        "the commit of the release {} is not in this clone\n\
         hint: in a shallow clone, run `git fetch --unshallow`",
        release.name
    );
    fs::create_dir_all(cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let staging = tempfile::tempdir_in(cache)?;
    let archive = staging.path().join("source.tar");
    output(git().args(["archive", "--prefix=source/", release.commit, "--output"]).arg(archive))?;
    output(Command::new("tar").args(["-xf", "source.tar"]).current_dir(&staging))?;
    fs::rename(staging.path().join("source"), source)
        .with_context(|| format!("cannot create {}", source.display()))
}

/// Returns whether a binary file contains `text`.
fn contains(file: &Path, text: &str) -> Result<bool> {
    let status = Command::new("grep").env("LC_ALL", "C").args(["-qaF", text]).arg(file).status();
    match status.context("cannot start grep")?.code() {
        Some(0) => Ok(true),
        Some(1) => Ok(false),
        _ => bail!("grep cannot search {}", file.display()),
    }
}
