//! The shim's folder: a `cargo` that leads to Toki, and a record that proves whose it is.
//!
//! On Unix `cargo` is a link, so it follows an upgrade. On Windows, where programs look only for a
//! `cargo.exe` and links take a privilege, it is a copy that hands over to the recorded `toki`.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use toki_model::{Code, Digest, IoContext, Problem, Result};
use toki_worker::SHIM_RECORD;

use super::on_path;
use crate::home::Home;

pub(crate) struct Shim {
    /// It holds nothing else, so that taking it off a `PATH` hides no other program.
    pub(crate) folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Absent,
    /// The `toki` that it leads to is gone.
    Broken,
    /// Another `cargo` comes first on the `PATH`.
    Shadowed,
    Active,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "format")]
enum Record {
    #[serde(rename = "shim/v1")]
    Installed { toki: PathBuf, fingerprint: Digest },
}

impl Shim {
    pub(crate) fn of(home: &Home) -> Self {
        Self { folder: home.0.join("shim") }
    }

    pub(crate) fn cargo(&self) -> PathBuf {
        self.folder.join("cargo").with_extension(env::consts::EXE_EXTENSION)
    }

    pub(crate) fn standing(&self) -> Standing {
        let Some(Record::Installed { toki, .. }) = self.record() else { return Standing::Absent };
        let first = on_path("cargo", &env::var_os("PATH").unwrap_or_default()).next();
        let folder = first.and_then(|cargo| cargo.parent()?.canonicalize().ok());
        if !toki.is_file() || !self.cargo().is_file() {
            Standing::Broken
        } else if folder == self.folder.canonicalize().ok() {
            Standing::Active
        } else {
            Standing::Shadowed
        }
    }

    /// Also repairs and updates one that is there.
    pub(crate) fn install(&self) -> Result<()> {
        self.remove_cargo()?;
        toki_blob::create_private_folder(&self.folder)?;
        let (toki, cargo) = (lasting_path()?, self.cargo());
        let fingerprint = cfg_select! {
            unix => Digest::of(toki.as_os_str().as_encoded_bytes()),
            _ => Digest::of(&fs::read(&toki).at("read", &toki)?),
        };
        // The record comes first, so that no `cargo` is ever there without its proof.
        let record = serde_json::to_vec(&Record::Installed { toki: toki.clone(), fingerprint });
        toki_blob::replace(&self.folder.join(SHIM_RECORD), &record.map_err(Problem::internal)?)?;
        let made = cfg_select! {
            unix => std::os::unix::fs::symlink(&toki, &cargo),
            _ => fs::copy(&toki, &cargo).map(drop),
        };
        made.at("create", &cargo)
    }

    /// False if there was none.
    pub(crate) fn uninstall(&self) -> Result<bool> {
        self.remove_cargo()?;
        if self.record().is_none() {
            return Ok(false);
        }
        let record = self.folder.join(SHIM_RECORD);
        fs::remove_file(&record).at("remove", &record)?;
        // It stays if somebody keeps files in it.
        _ = fs::remove_dir(&self.folder);
        Ok(true)
    }

    fn remove_cargo(&self) -> Result<()> {
        let cargo = self.cargo();
        let found = cfg_select! {
            unix => fs::read_link(&cargo).map(|to| Digest::of(to.as_os_str().as_encoded_bytes())),
            _ => fs::read(&cargo).map(|bytes| Digest::of(&bytes)),
        };
        match (found, self.record()) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            (Ok(found), Some(Record::Installed { fingerprint, .. })) if found == fingerprint => {
                fs::remove_file(&cargo).at("remove", &cargo)
            }
            _ => Err(Problem::new(
                Code::InvalidConfiguration,
                format!("{} is not Toki's shim, so it stays as it is", cargo.display()),
                "move it away, and try again",
            )),
        }
    }

    fn record(&self) -> Option<Record> {
        serde_json::from_slice(&fs::read(self.folder.join(SHIM_RECORD)).ok()?).ok()
    }
}

/// This executable, by its name on the `PATH` if it has one: a package manager keeps that name
/// across upgrades, and moves the file behind it.
fn lasting_path() -> Result<PathBuf> {
    let own = env::current_exe().at("find", "Toki's own executable")?;
    let path = env::var_os("PATH").unwrap_or_default();
    let is_own =
        |toki: &PathBuf| toki.is_absolute() && toki.canonicalize().ok() == own.canonicalize().ok();
    let named = on_path("toki", &path).find(is_own);
    Ok(named.unwrap_or(own))
}

/// The `toki` that the running shim stands for. It is never called `cargo`, or it would be the shim.
pub(super) fn toki_behind_this_process() -> Option<PathBuf> {
    let own = env::current_exe().ok()?;
    let recorded = own.parent().and_then(|folder| Shim { folder: folder.to_owned() }.record());
    let recorded = recorded.map(|Record::Installed { toki, .. }| toki);
    let path = env::var_os("PATH").unwrap_or_default();
    let is_usable = |toki: &PathBuf| toki.is_file() && !is_named_cargo(toki);
    let mut candidates =
        recorded.into_iter().chain(own.canonicalize()).chain(on_path("toki", &path));
    candidates.find(is_usable)
}

pub(super) fn is_named_cargo(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("cargo"))
}
