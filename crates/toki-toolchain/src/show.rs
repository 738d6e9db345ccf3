//! `toki toolchain show`: this machine's tools, beside what was provisioned.

use std::{ffi::OsString, fmt, path::Path};

use serde::Serialize;
use toki_model::{Platform, Result, Toolchain, ToolchainRequirement};

use crate::{
    manifest::{Extras, Manifest},
    pin::Pin,
    record::Record,
    system::System,
    tools::{Tools, choose},
};

#[derive(Clone, Debug, Serialize)]
pub struct Shown {
    pub platform: Platform,
    pub system: String,
    /// The checkout's manifest for this platform, if it has one.
    pub manifest: Option<String>,
    /// Why no toolchain here serves the checkout.
    pub gap: Option<String>,
    pub toolchains: Vec<ShownToolchain>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ShownToolchain {
    pub name: String,
    pub default: bool,
    /// Whether it is the one that the checkout gets.
    pub selected: bool,
    pub standing: InstallState,
    /// The tools that are not as provisioned.
    pub changed: Vec<String>,
    #[serde(flatten)]
    pub toolchain: Toolchain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum InstallState {
    Found,
    Provisioned,
    Drifted,
}

/// Measures every toolchain as a worker would, on any system. It installs nothing.
pub fn show(
    checkout_root: &Path,
    state: &Path,
    environment: &[(OsString, OsString)],
) -> Result<Shown> {
    let System { platform, name: system, .. } = System::host()?;
    let manifest = Manifest::read(checkout_root, platform)?.map(|_| Manifest::file_name(platform));
    let record = Record::read(state)?;
    let tools = Tools::new(state, environment);
    let selected = choose(
        &ToolchainRequirement::Rust(Pin::of_checkout(checkout_root)?.ask),
        tools.installed(),
    );

    let mut toolchains = Vec::new();
    for installed in tools.installed() {
        let measure =
            |extras: &Extras| tools.measure_as_found(&installed, extras, tools.variables());
        // A manifest's tool that has gone missing is a change to show, and no error.
        let mut extras = record.extras(&installed).clone();
        extras.retain(|name, extra| measure(&[(name.clone(), extra.clone())].into()).is_ok());
        let toolchain = measure(&extras)?.toolchain().clone();
        let changed = record.toolchain(&installed).map(|then| then.differences(&toolchain));
        toolchains.push(ShownToolchain {
            default: installed.offer.default,
            selected: selected.as_ref().is_ok_and(|chosen| chosen.offer == installed.offer),
            standing: match &changed {
                None => InstallState::Found,
                Some(changed) if changed.is_empty() => InstallState::Provisioned,
                Some(_) => InstallState::Drifted,
            },
            changed: changed.into_iter().flatten().map(str::to_owned).collect(),
            name: installed.offer.name,
            toolchain,
        });
    }
    Ok(Shown { platform, system, manifest, gap: selected.err(), toolchains })
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.system, self.platform)?;
        self.manifest.iter().try_for_each(|name| write!(f, ", with the manifest {name}"))?;
        self.toolchains.iter().try_for_each(|toolchain| write!(f, "\n\n{toolchain}"))?;
        self.gap.iter().try_for_each(|gap| write!(f, "\n\nfor this checkout, this machine {gap}"))
    }
}

impl fmt::Display for ShownToolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let standing = match self.standing {
            InstallState::Found => "not provisioned".to_owned(),
            InstallState::Provisioned => "provisioned".to_owned(),
            InstallState::Drifted => format!("drifted: {} changed", self.changed.join(", ")),
        };
        let default = if self.default { "default, " } else { "" };
        let selected = if self.selected { "this checkout's, " } else { "" };
        write!(f, "{} ({default}{selected}{standing})\n{}", self.name, self.toolchain)
    }
}
