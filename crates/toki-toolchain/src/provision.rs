//! `toki toolchain provision`: installs what a checkout pins, and records the result.

use std::{ffi::OsString, fmt, path::Path};

use serde::Serialize;
use toki_blob::{StateLock, create_private_folder};
use toki_model::{
    Code, IoContext, Platform, Problem, Result, RustRequirement, Toolchain, ToolchainRequirement,
};

use crate::{
    installed::Installed,
    manifest::{Extras, Manifest},
    pin::Pin,
    record::{Entry, Record},
    system::System,
    tools::{Tools, choose},
    variables::Variables,
    watch::Watch,
};

#[derive(Clone, Debug, Serialize)]
pub struct Provisioned {
    pub platform: Platform,
    pub system: String,
    /// The Rust toolchain's full name.
    pub name: String,
    /// Whether rustup had to install anything.
    pub installed: bool,
    #[serde(flatten)]
    pub toolchain: Toolchain,
}

/// Installs what the checkout pins, and records the fingerprint that workers with this `state` must
/// match from now on. `environment` must be theirs. A failure leaves the record as it was.
pub fn provision(
    checkout_root: &Path,
    state: &Path,
    environment: &[(OsString, OsString)],
) -> Result<Provisioned> {
    let system = System::host()?;
    let manifest = Manifest::read(checkout_root, system.platform)?;
    system.admit(manifest.as_ref())?;
    let manifest = manifest.unwrap_or_default();
    let pin = Pin::of_checkout(checkout_root)?;

    create_private_folder(state)?;
    let _lock = StateLock::take(&state.join("provision.lock"), "`toki toolchain provision`")?;
    let mut record = match Record::read(state) {
        Err(problem) if problem.code == Code::StateCorrupt => Record::default(),
        read => read?,
    };
    let tools = Tools::new(state, environment);
    let ask = ToolchainRequirement::Rust(pin.ask.clone());
    let gap = choose(&ask, tools.installed()).err();
    if let Some(gap) = &gap {
        install(&pin, gap, &tools)?;
    }
    let rust = choose(&ask, tools.installed()).map_err(|gap| {
        let message = format!("rustup succeeded, yet this machine {gap}");
        Problem::new(Code::ToolchainUnavailable, message, "put rustup's rustc first on the PATH")
    })?;

    let entry = |installed: &Installed, extras: Extras| -> Result<Entry> {
        let measured = tools.measure_as_found(installed, &extras, tools.variables())?;
        Ok(Entry { toolchain: measured.toolchain().clone(), extras })
    };
    let measured = entry(&rust, manifest.tools.clone())?;
    let toolchain = measured.toolchain.clone();
    manifest.check(&toolchain)?;
    record.toolchains.insert(rust.offer.name.clone(), measured);
    if let Ok(node) = &choose(&ToolchainRequirement::Node, tools.installed()) {
        record.toolchains.insert(node.offer.name.clone(), entry(node, Extras::new())?);
    }
    record.write(state)?;
    let System { platform, name: system, .. } = system;
    Ok(Provisioned { platform, system, name: rust.offer.name, installed: gap.is_some(), toolchain })
}

fn install(pin: &Pin, gap: &str, tools: &Tools) -> Result<()> {
    let unavailable =
        |hint| Problem::new(Code::ToolchainUnavailable, format!("this machine {gap}"), hint);
    let rustup = (Watch::default().find("rustup", &tools.variables().path()))
        .ok_or_else(|| unavailable("install rustup, and put it on the PATH"))?;
    let bare = RustRequirement { channel: pin.ask.channel.clone(), ..Default::default() };
    let rustup = |args: &[&str]| run_rustup(&rustup, args, tools.variables());
    // Adding to a toolchain, unlike installing it again, does not move `stable` to a new release.
    let name =
        match (choose(&ToolchainRequirement::Rust(bare), tools.installed()), &pin.ask.channel) {
            (Ok(installed), _) => installed.offer.name,
            (Err(_), None) => return Err(unavailable("pin a channel in rust-toolchain.toml")),
            (Err(_), Some(channel)) => {
                let profile = pin.profile.as_deref().unwrap_or("minimal");
                let mut args = vec!["toolchain", "install", channel, "--no-self-update"];
                args.extend(["--profile", profile]);
                args.extend(pin.ask.components.iter().flat_map(|name| ["--component", name]));
                args.extend(pin.ask.targets.iter().flat_map(|name| ["--target", name]));
                return rustup(&args);
            }
        };
    for (kind, names) in [("component", &pin.ask.components), ("target", &pin.ask.targets)] {
        if !names.is_empty() {
            let names = names.iter().map(String::as_str);
            rustup(&Vec::from_iter([kind, "add", "--toolchain", &name].into_iter().chain(names)))?;
        }
    }
    Ok(())
}

fn run_rustup(rustup: &Path, args: &[&str], variables: Variables) -> Result<()> {
    let mut command = variables.command(rustup);
    command.args(args).env("RUSTUP_TERM_COLOR", "never").env_remove("RUST_BACKTRACE");
    let output = command.output().at("run", rustup)?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().filter(|line| !line.is_empty() && !line.starts_with("info:"));
    let details: String = said.map(|line| format!("\n  {line}")).collect();
    Err(Problem::new(
        Code::ToolchainUnavailable,
        format!("`rustup {}` failed{details}", args.join(" ")),
        "check rust-toolchain.toml and this machine's way to the Rust distribution, then try again",
    ))
}

impl fmt::Display for Provisioned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { platform, system, name, installed, toolchain } = self;
        let verb = if *installed { "installed and provisioned" } else { "provisioned" };
        write!(f, "{verb} {name} on {system} ({platform})\n{toolchain}")
    }
}
