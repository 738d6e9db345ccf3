//! `toki toolchain provision`: installs what a checkout pins, and records the result.

use std::{ffi::OsString, fmt, path::Path};

use serde::Serialize;
use toki_blob::{StateLock, create_private_folder};
use toki_model::{
    Code, IoContext, Platform, Problem, Result, RustRequirement, Toolchain, ToolchainRequirement,
};

use crate::{
    environment::Environment,
    installed::InstalledToolchain,
    manifest::{ManifestTools, ToolchainManifest},
    pin::ToolchainPin,
    record::{ProvisionRecord, ProvisionedToolchain},
    system::System,
    tools::{Tools, choose},
};

/// The result of [`provision`], which `toki toolchain provision` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Provisioned {
    /// This machine's operating system and architecture.
    pub platform: Platform,
    /// The Linux distribution, such as `debian-12`, or else the operating system.
    pub system: String,
    /// The Rust toolchain's full name.
    pub name: String,
    /// Whether rustup had to install anything.
    pub installed: bool,
    /// The fingerprint that was recorded.
    #[serde(flatten)]
    pub toolchain: Toolchain,
}

/// Installs what the checkout pins, and records the fingerprint that workers with this `state` must
/// match afterwards. `environment` must be their base environment. A failure leaves the record as
/// it was.
pub fn provision(
    checkout_root: &Path,
    state: &Path,
    environment: &[(OsString, OsString)],
) -> Result<Provisioned> {
    let system = System::host()?;
    let manifest = ToolchainManifest::read(checkout_root, system.platform)?;
    system.check_supported(manifest.as_ref())?;
    let manifest = manifest.unwrap_or_default();
    let pin = ToolchainPin::of_checkout(checkout_root)?;

    create_private_folder(state)?;
    let _lock = StateLock::take(&state.join("provision.lock"), "`toki toolchain provision`")?;
    let mut record = match ProvisionRecord::read(state) {
        Err(problem) if problem.code == Code::StateCorrupt => ProvisionRecord::default(),
        read => read?,
    };
    let tools = Tools::new(state, environment);
    let requirement = ToolchainRequirement::Rust(pin.requirement.clone());
    let gap = choose(&requirement, tools.installed()).err();
    if let Some(gap) = &gap {
        install(&pin, gap, &tools)?;
    }
    let rust = choose(&requirement, tools.installed()).map_err(|gap| {
        let message = format!("rustup succeeded, yet this machine {gap}");
        Problem::new(Code::ToolchainUnavailable, message, "put rustup's rustc first on the PATH")
    })?;

    let entry = |installed: &InstalledToolchain,
                 manifest_tools: ManifestTools|
     -> Result<ProvisionedToolchain> {
        let measured =
            tools.measure_current(installed, &manifest_tools, tools.base_environment())?;
        Ok(ProvisionedToolchain { toolchain: measured.toolchain().clone(), manifest_tools })
    };
    let measured = entry(&rust, manifest.tools.clone())?;
    let toolchain = measured.toolchain.clone();
    manifest.check(&toolchain)?;
    record.toolchains.insert(rust.offer.name.clone(), measured);
    if let Ok(node) = &choose(&ToolchainRequirement::Node, tools.installed()) {
        record.toolchains.insert(node.offer.name.clone(), entry(node, ManifestTools::new())?);
    }
    record.write(state)?;
    let System { platform, name: system, .. } = system;
    Ok(Provisioned { platform, system, name: rust.offer.name, installed: gap.is_some(), toolchain })
}

/// Has rustup install the channel, components and targets of `pin`. `gap` says what is missing.
fn install(pin: &ToolchainPin, gap: &str, tools: &Tools) -> Result<()> {
    let unavailable =
        |hint| Problem::new(Code::ToolchainUnavailable, format!("this machine {gap}"), hint);
    let rustup = tools
        .base_environment()
        .which("rustup")
        .ok_or_else(|| unavailable("install rustup, and put it on the PATH"))?;
    let channel_only =
        RustRequirement { channel: pin.requirement.channel.clone(), ..Default::default() };
    let rustup = |args: &[&str]| run_rustup(&rustup, args, tools.base_environment());
    // Adding to a toolchain, unlike installing it again, does not move `stable` to a new release.
    let name = match (
        choose(&ToolchainRequirement::Rust(channel_only), tools.installed()),
        &pin.requirement.channel,
    ) {
        (Ok(installed), _) => installed.offer.name,
        (Err(_), None) => return Err(unavailable("pin a channel in rust-toolchain.toml")),
        (Err(_), Some(channel)) => {
            let profile = pin.profile.as_deref().unwrap_or("minimal");
            let mut args = vec!["toolchain", "install", channel, "--no-self-update"];
            args.extend(["--profile", profile]);
            args.extend(pin.requirement.components.iter().flat_map(|name| ["--component", name]));
            args.extend(pin.requirement.targets.iter().flat_map(|name| ["--target", name]));
            return rustup(&args);
        }
    };
    for (kind, names) in
        [("component", &pin.requirement.components), ("target", &pin.requirement.targets)]
    {
        if !names.is_empty() {
            let names = names.iter().map(String::as_str);
            rustup(&Vec::from_iter([kind, "add", "--toolchain", &name].into_iter().chain(names)))?;
        }
    }
    Ok(())
}

fn run_rustup(rustup: &Path, args: &[&str], environment: Environment) -> Result<()> {
    let mut command = environment.command(rustup);
    command.args(args).env("RUSTUP_TERM_COLOR", "never").env_remove("RUST_BACKTRACE");
    let output = command.output().at("run", rustup)?;
    if output.status.success() {
        return Ok(());
    }
    let output = String::from_utf8_lossy(&output.stderr);
    let output = output.lines().filter(|line| !line.is_empty() && !line.starts_with("info:"));
    let details: String = output.map(|line| format!("\n  {line}")).collect();
    Err(Problem::new(
        Code::ToolchainUnavailable,
        format!("`rustup {}` failed{details}", args.join(" ")),
        "check rust-toolchain.toml and this machine's access to the Rust download server, then try again",
    ))
}

impl fmt::Display for Provisioned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { platform, system, name, installed, toolchain } = self;
        let verb = if *installed { "installed and provisioned" } else { "provisioned" };
        write!(f, "{verb} {name} on {system} ({platform})\n{toolchain}")
    }
}
