//! `toki toolchain show`: measures this machine's toolchains, and compares them with what was
//! provisioned.

use std::{ffi::OsString, fmt, path::Path};

use serde::Serialize;
use toki_model::{Platform, Result, Toolchain, ToolchainRequirement};

use crate::{
    manifest::{ManifestTools, ToolchainManifest},
    pin::ToolchainPin,
    record::ProvisionRecord,
    system::System,
    tools::{Tools, choose},
};

/// The result of [`show`], which `toki toolchain show` prints.
#[derive(Clone, Debug, Serialize)]
pub struct ToolchainReport {
    /// This machine's operating system and architecture.
    pub platform: Platform,
    /// The Linux distribution, such as `debian-12`, or else the operating system.
    pub system: String,
    /// The file name of the checkout's manifest for this platform, if it has one.
    pub manifest: Option<String>,
    /// What is missing, if no installed toolchain meets the checkout's requirement.
    pub gap: Option<String>,
    /// Every installed toolchain.
    pub toolchains: Vec<ToolchainStatus>,
}

/// One installed toolchain in a [`ToolchainReport`].
#[derive(Clone, Debug, Serialize)]
pub struct ToolchainStatus {
    /// Its full name, such as `stable-x86_64-unknown-linux-gnu` or `node`.
    pub name: String,
    /// Whether a command that names no toolchain uses it.
    pub default: bool,
    /// Whether it is the one that the checkout's commands use.
    pub selected: bool,
    /// How it compares with what was provisioned.
    #[serde(rename = "standing")]
    pub install_state: InstallState,
    /// The names of the tools that have changed since it was provisioned.
    pub changed: Vec<String>,
    /// Its current fingerprint.
    #[serde(flatten)]
    pub toolchain: Toolchain,
}

/// How an installed toolchain compares with what was provisioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum InstallState {
    /// It was never provisioned.
    Found,
    /// It is as it was provisioned.
    Provisioned,
    /// It has changed since it was provisioned.
    Drifted,
}

/// Measures every toolchain as a worker would, on any system. It installs nothing.
pub fn show(
    checkout_root: &Path,
    state: &Path,
    environment: &[(OsString, OsString)],
) -> Result<ToolchainReport> {
    let System { platform, name: system, .. } = System::host()?;
    let manifest = ToolchainManifest::read(checkout_root, platform)?
        .map(|_| ToolchainManifest::file_name(platform));
    let record = ProvisionRecord::read(state)?;
    let tools = Tools::new(state, environment);
    let selected = choose(
        &ToolchainRequirement::Rust(ToolchainPin::of_checkout(checkout_root)?.requirement),
        tools.installed(),
    );

    let mut toolchains = Vec::new();
    for installed in tools.installed() {
        let measure = |manifest_tools: &ManifestTools| {
            tools.measure_current(&installed, manifest_tools, tools.base_environment())
        };
        // A manifest's tool that has gone missing is reported as a change, not as an error.
        let mut manifest_tools = record.manifest_tools(&installed).clone();
        manifest_tools.retain(|name, tool| measure(&[(name.clone(), tool.clone())].into()).is_ok());
        let toolchain = measure(&manifest_tools)?.toolchain().clone();
        let changed = record.toolchain(&installed).map(|then| then.differences(&toolchain));
        toolchains.push(ToolchainStatus {
            default: installed.offer.default,
            selected: selected.as_ref().is_ok_and(|chosen| chosen.offer == installed.offer),
            install_state: match &changed {
                None => InstallState::Found,
                Some(changed) if changed.is_empty() => InstallState::Provisioned,
                Some(_) => InstallState::Drifted,
            },
            changed: changed.into_iter().flatten().map(str::to_owned).collect(),
            name: installed.offer.name,
            toolchain,
        });
    }
    Ok(ToolchainReport { platform, system, manifest, gap: selected.err(), toolchains })
}

impl fmt::Display for ToolchainReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.system, self.platform)?;
        if let Some(name) = &self.manifest {
            write!(f, ", with the manifest {name}")?;
        }
        for toolchain in &self.toolchains {
            write!(f, "\n\n{toolchain}")?;
        }
        if let Some(gap) = &self.gap {
            write!(f, "\n\nfor this checkout, this machine {gap}")?;
        }
        Ok(())
    }
}

impl fmt::Display for ToolchainStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let install_state = match self.install_state {
            InstallState::Found => "not provisioned".to_owned(),
            InstallState::Provisioned => "provisioned".to_owned(),
            InstallState::Drifted => format!("drifted: {} changed", self.changed.join(", ")),
        };
        let default = if self.default { "default, " } else { "" };
        let selected = if self.selected { "this checkout's, " } else { "" };
        write!(f, "{} ({default}{selected}{install_state})\n{}", self.name, self.toolchain)
    }
}
