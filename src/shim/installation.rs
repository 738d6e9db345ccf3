//! Installs and removes the shim's folder, which holds a `cargo` that starts Toki and a marker file
//! that shows that Toki made it.
//!
//! On Unix `cargo` is a link, so it follows an upgrade. On Windows, where programs look only for a
//! `cargo.exe` and links take a privilege, it is a copy that starts the `toki` in the marker.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, IoContext, Problem, Result};
use toki_worker::SHIM_MARKER_FILE;

use super::search::on_path;
use crate::home::Home;

/// The shim of one home, whether or not it is installed.
pub(crate) struct Shim {
    /// Its folder. That holds nothing else, so taking it off a `PATH` hides no other program.
    pub(crate) folder: PathBuf,
}

/// Whether the shim is installed and in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShimState {
    /// It is not installed.
    Absent,
    /// It is installed, but its `cargo` or the `toki` that it starts is gone.
    Broken,
    /// Another `cargo` comes first on the `PATH`.
    Shadowed,
    /// It is the first `cargo` on the `PATH`.
    Active,
}

/// The contents of the marker file: the `toki` to start, and a digest of the `cargo` that was made.
#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Marker {
    #[serde(rename = "shim/v1")]
    Installed { toki: PathBuf, fingerprint: Digest },
}

impl Shim {
    pub(crate) fn of(home: &Home) -> Self {
        Self { folder: home.0.join("shim") }
    }

    /// Returns the path of the shim's `cargo`.
    pub(crate) fn cargo(&self) -> PathBuf {
        self.folder.join("cargo").with_extension(env::consts::EXE_EXTENSION)
    }

    pub(crate) fn state(&self) -> ShimState {
        let Some(Marker::Installed { toki, .. }) = self.marker() else { return ShimState::Absent };
        let first = on_path("cargo", &env::var_os("PATH").unwrap_or_default()).next();
        let folder = first.and_then(|cargo| cargo.parent()?.canonicalize().ok());
        if !toki.is_file() || !self.cargo().is_file() {
            ShimState::Broken
        } else if folder == self.folder.canonicalize().ok() {
            ShimState::Active
        } else {
            ShimState::Shadowed
        }
    }

    /// Installs the shim, or repairs and updates one that is there.
    pub(crate) fn install(&self) -> Result<()> {
        self.remove_cargo()?;
        toki_blob::create_private_folder(&self.folder)?;
        let (toki, cargo) = (stable_executable_path()?, self.cargo());
        let fingerprint = cfg_select! {
            unix => Digest::of(toki.as_os_str().as_encoded_bytes()),
            _ => Digest::of(&fs::read(&toki).at("read", &toki)?),
        };
        // The marker comes first, so that the `cargo` is never there without it.
        let marker = serde_json::to_vec(&Marker::Installed { toki: toki.clone(), fingerprint });
        toki_blob::replace(
            &self.folder.join(SHIM_MARKER_FILE),
            &marker.map_err(Problem::internal)?,
        )?;
        let made = cfg_select! {
            unix => std::os::unix::fs::symlink(&toki, &cargo),
            _ => fs::copy(&toki, &cargo).map(drop),
        };
        made.at("create", &cargo)
    }

    /// Removes the shim, and returns whether there was one.
    pub(crate) fn uninstall(&self) -> Result<bool> {
        self.remove_cargo()?;
        if self.marker().is_none() {
            return Ok(false);
        }
        let marker = self.folder.join(SHIM_MARKER_FILE);
        fs::remove_file(&marker).at("remove", &marker)?;
        // This fails, and the folder stays, if a user keeps files in it.
        _ = fs::remove_dir(&self.folder);
        Ok(true)
    }

    /// Removes the shim's `cargo`. It refuses a file that does not match the marker.
    fn remove_cargo(&self) -> Result<()> {
        let cargo = self.cargo();
        let found = cfg_select! {
            unix => fs::read_link(&cargo).map(|to| Digest::of(to.as_os_str().as_encoded_bytes())),
            _ => fs::read(&cargo).map(|bytes| Digest::of(&bytes)),
        };
        match (found, self.marker()) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            (Ok(found), Some(Marker::Installed { fingerprint, .. })) if found == fingerprint => {
                fs::remove_file(&cargo).at("remove", &cargo)
            }
            _ => Err(Problem::new(
                Code::InvalidConfiguration,
                format!("{} is not Toki's shim, so it was not changed", cargo.display()),
                "move it away, and try again",
            )),
        }
    }

    fn marker(&self) -> Option<Marker> {
        serde_json::from_slice(&fs::read(self.folder.join(SHIM_MARKER_FILE)).ok()?).ok()
    }
}

/// Returns this executable's path, preferring its name on the `PATH`: a package manager keeps that
/// name across upgrades, and moves the file behind it.
fn stable_executable_path() -> Result<PathBuf> {
    let own = env::current_exe().at("find", "Toki's own executable")?;
    let path = env::var_os("PATH").unwrap_or_default();
    let is_own =
        |toki: &PathBuf| toki.is_absolute() && toki.canonicalize().ok() == own.canonicalize().ok();
    let named = on_path("toki", &path).find(is_own);
    Ok(named.unwrap_or(own))
}

/// Finds the `toki` that the running shim should start. A file named `cargo` would be the shim again.
pub(super) fn find_toki() -> Option<PathBuf> {
    let own = env::current_exe().ok()?;
    let marked = own.parent().and_then(|folder| Shim { folder: folder.to_owned() }.marker());
    let marked = marked.map(|Marker::Installed { toki, .. }| toki);
    let path = env::var_os("PATH").unwrap_or_default();
    let is_usable = |toki: &PathBuf| toki.is_file() && !is_named_cargo(toki);
    let mut candidates = marked.into_iter().chain(own.canonicalize()).chain(on_path("toki", &path));
    candidates.find(is_usable)
}

pub(super) fn is_named_cargo(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("cargo"))
}
