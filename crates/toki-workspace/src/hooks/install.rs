//! Puts the hooks in a workspace, and makes Cargo use them.

use std::{
    collections::BTreeSet,
    env::consts::EXE_SUFFIX,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use toki_cargo::{CargoInvocation, variable};
use toki_contain::{Mount, Preload};
use toki_model::{IoContext, Observation, Result};

use super::{
    settings::{HookFolder, HookSettings, LAUNCHER, RESPONDER, RUSTC_HOOK, WRAPPER_VARIABLE},
    side_outputs::SideOutputs,
};
use crate::files::{Slot, StoredPath, disk, os, storage};

/// The program that serves as every hook, and whether it can trace builds on this machine.
#[derive(Clone)]
pub struct BuildHooks {
    helper: PathBuf,
    cannot_trace: Option<String>,
}

/// What the hooks of one run depend on.
pub(crate) struct HookRequest<'a> {
    pub(crate) cargo: Option<&'a CargoInvocation>,
    pub(crate) mount: Option<&'a Mount>,
    /// The base, as the command sees it.
    pub(crate) base: StoredPath,
    pub(crate) environment: &'a [(OsString, OsString)],
    pub(crate) outputs: Vec<StoredPath>,
    pub(crate) assembly_crates: BTreeSet<StoredPath>,
    pub(crate) side_outputs: Vec<SideOutputs>,
}

impl BuildHooks {
    /// Returns hooks that observe builds, if one traced run of `helper` shows that they can. The
    /// `main` of `helper` must start with [`intercept`](crate::intercept).
    pub fn observing(helper: &Path) -> Self {
        let cannot_trace = toki_contain::check_tracing(helper, RESPONDER).err();
        Self { helper: helper.to_owned(), cannot_trace }
    }

    /// Returns hooks that trace nothing, for this reason.
    pub fn conservative(helper: &Path, reason: &str) -> Self {
        Self { helper: helper.to_owned(), cannot_trace: Some(reason.to_owned()) }
    }

    pub(crate) fn observation(&self) -> Observation {
        self.cannot_trace.as_deref().map_or_else(Observation::observed, Observation::conservative)
    }

    /// Readies a workspace's hooks, whose settings are `installed` if this process has done so
    /// before. Returns the variables that the command needs.
    pub(crate) fn install(
        &self,
        slot: &Slot,
        request: HookRequest,
        installed: &mut Option<HookSettings>,
    ) -> Result<Vec<(OsString, OsString)>> {
        let folder = HookFolder(slot.hooks());
        let wrapper = request.cargo.and_then(|cargo| cargo.tool("rustc-wrapper"));
        let settings = HookSettings {
            base: request.base,
            real_base: slot.base().into(),
            wrapper: wrapper.clone().filter(|it| !it.as_os_str().is_empty()).map(Into::into),
            wrapper_variable: variable(request.environment, WRAPPER_VARIABLE).map(Into::into),
            outputs: request.outputs,
            cannot_trace: self.cannot_trace.clone(),
            assembly_crates: request.assembly_crates,
            side_outputs: request.side_outputs,
        };
        let config = slot.cargo_config();
        if !folder.is_complete() {
            *installed = None;
        }
        if installed.as_ref().is_none_or(|installed| installed.base != settings.base) {
            for folder in [&folder.traces(), &folder.marks(), config.parent().unwrap_or(&config)] {
                fs::create_dir_all(folder).at("create", folder)?;
            }
            // The helper's path may be valid only while this process lives.
            let helper = request.mount.map_or_else(|| self.helper.clone(), Mount::executable);
            for hook in folder.hooks() {
                disk::remove(&hook)?;
                os::link_program(&helper, &hook).at("create", &hook)?;
            }
            let library = folder.preload();
            disk::remove(&library)?;
            Preload::write_library(&library).at("write", &library)?;
        }
        if installed.as_ref() != Some(&settings) {
            storage::save(&folder.settings(), &settings)?;
            *installed = Some(settings);
        }
        let text = format!("build.rustc-wrapper = 'hooks/{RUSTC_HOOK}{EXE_SUFFIX}'\n");
        fs::write(&config, text).at("write", &config)?;
        // The user's own setting may outrank the file.
        let override_it = |_| (WRAPPER_VARIABLE.into(), folder.program(RUSTC_HOOK).into());
        Ok(wrapper.map(override_it).into_iter().collect())
    }
}

/// Gives a clone what the hooks have learnt in its origin: which crates are free of macros, and the
/// compiled launcher.
pub(crate) fn copy_state(origin: &Slot, clone: &Slot) -> Result<()> {
    let (from, to) = (HookFolder(origin.hooks()), HookFolder(clone.hooks()));
    fs::create_dir_all(to.marks()).at("create", to.marks())?;
    for mark in disk::children(&from.marks())? {
        let path = to.marks().join(mark.file_name());
        fs::write(&path, "").at("write", &path)?;
    }
    let (launcher, copy) = (from.program(LAUNCHER), to.program(LAUNCHER));
    if launcher.exists() { fs::copy(launcher, &copy).map(drop).at("write", &copy) } else { Ok(()) }
}

/// Removes the hooks' configuration file, so that only the user's configuration is found.
pub(crate) fn hide_from_cargo(slot: &Slot) -> Result<()> {
    disk::remove(&slot.cargo_config())
}
