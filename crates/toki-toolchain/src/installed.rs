//! Lists the installed toolchains. With rustup, it reads folders and starts no process.

use std::{
    collections::BTreeSet,
    env::consts::ARCH,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toki_model::{ToolchainKind, ToolchainOffer};

use crate::{
    environment::{Environment, executable},
    probes::{self, ProbeCache},
    watch::{WatchedPaths, names_in},
};

/// What follows the architecture in the triple that rustup assumes on this system.
const USUAL_SYSTEM: &str = cfg_select! {
    windows => "pc-windows-msvc",
    target_os = "macos" => "apple-darwin",
    _ => "unknown-linux-gnu",
};

/// An installed toolchain: what a worker advertises of it, and how it was installed.
pub(crate) struct InstalledToolchain {
    pub(crate) offer: ToolchainOffer,
    pub(crate) installation: Installation,
}

/// How a toolchain is installed, with its sysroot if it is Rust.
pub(crate) enum Installation {
    /// By rustup, in a folder of its own, where rustup finds it by name.
    Rustup(PathBuf),
    /// Without rustup, in a sysroot that it may share with the rest of the system.
    Standalone(PathBuf),
    /// As `node` on the `PATH`.
    Node,
}

impl InstalledToolchain {
    /// Lists the toolchains that a command with this environment can use.
    pub(crate) fn all(environment: Environment, probes: &ProbeCache) -> Vec<Self> {
        let path = environment.path();
        let mut watch = WatchedPaths::default();
        let chosen = environment.get("RUSTUP_TOOLCHAIN").map(Path::new);
        let mut all = match watch.find("rustc", &path) {
            Some(rustc) if is_proxy(&rustc) && !chosen.is_some_and(Path::is_absolute) => {
                rustup_toolchains(environment).unwrap_or_default()
            }
            Some(rustc) => {
                standalone(&rustc, &mut watch, environment, probes).into_iter().collect()
            }
            None => Vec::new(),
        };
        if environment.which("node").is_some() {
            let offer =
                ToolchainOffer { default: true, ..empty_offer(ToolchainKind::Node, "node") };
            all.push(Self { offer, installation: Installation::Node });
        }
        all
    }

    /// Returns the variables that select this toolchain, overriding any `rust-toolchain` file.
    pub(crate) fn selecting_variables(&self) -> Vec<(OsString, OsString)> {
        let toolchain = match &self.installation {
            Installation::Rustup(_) => self.offer.name.clone().into(),
            // The compiler on the `PATH` may be a wrapper that calls rustup.
            Installation::Standalone(sysroot) => sysroot.into(),
            Installation::Node => return Vec::new(),
        };
        vec![("RUSTUP_TOOLCHAIN".into(), toolchain), ("RUSTUP_AUTO_INSTALL".into(), "0".into())]
    }
}

/// Whether `program` is a rustup proxy: a link to rustup, or a copy of it in the same folder.
pub(crate) fn is_proxy(program: &Path) -> bool {
    let size = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.len());
    let is_rustup = |path: PathBuf| {
        path.file_stem().is_some_and(|stem| stem == "rustup" || stem == "rustup-init")
    };
    fs::read_link(program).is_ok_and(is_rustup)
        || program.parent().and_then(|folder| size(&executable(folder, "rustup"))) == size(program)
}

/// The keys that Toki reads from rustup's `settings.toml`.
#[derive(Default, Deserialize)]
struct RustupSettings {
    default_toolchain: Option<String>,
    default_host_triple: Option<String>,
}

/// Lists the toolchains in rustup's home.
fn rustup_toolchains(environment: Environment) -> Option<Vec<InstalledToolchain>> {
    let home = environment.home("RUSTUP_HOME", ".rustup")?;
    let settings = fs::read_to_string(home.join("settings.toml")).unwrap_or_default();
    let settings: RustupSettings = toml::from_str(&settings).unwrap_or_default();
    let host = settings.default_host_triple.unwrap_or_else(|| format!("{ARCH}-{USUAL_SYSTEM}"));
    let chosen =
        environment.get("RUSTUP_TOOLCHAIN").map(|name| name.to_string_lossy().into_owned());
    let default = chosen.or(settings.default_toolchain).unwrap_or_default();

    let folder = home.join("toolchains");
    let installed = names_in(&folder).ok()?.into_iter().filter_map(|name| {
        let sysroot = folder.join(&name);
        executable(&sysroot.join("bin"), "rustc").is_file().then(|| {
            let mut offer = rust_offer(&name, &sysroot);
            offer.aliases = aliases(&name, &host);
            offer.default = name == default || offer.aliases.contains(&default);
            InstalledToolchain { offer, installation: Installation::Rustup(sysroot) }
        })
    });
    Some(installed.collect())
}

/// Returns the shorter names of the toolchain `name`. rustup completes a partial target triple from
/// the `host`.
fn aliases(name: &str, host: &str) -> BTreeSet<String> {
    let (system, _) = host.rsplit_once('-').unwrap_or_default();
    let sibling = name.rsplit_once('-').and_then(|(rest, abi)| {
        Some(format!("{}-{abi}", rest.strip_suffix(system)?.strip_suffix('-')?))
    });
    let channel = name.strip_suffix(host).and_then(|rest| rest.strip_suffix('-'));
    channel.map(str::to_owned).into_iter().chain(sibling).collect()
}

/// Describes a compiler from a distribution, Nix or a tarball. Its aliases are its version and its
/// channel.
fn standalone(
    rustc: &Path,
    watch: &mut WatchedPaths,
    environment: Environment,
    probes: &ProbeCache,
) -> Option<InstalledToolchain> {
    const PRINT_SYSROOT: &[&str] = &["--print", "sysroot"];
    let chosen = environment.get("RUSTUP_TOOLCHAIN").map(Path::new);
    if let Some(path) = chosen
        && path.is_absolute()
    {
        watch.follow(path);
    }
    let sysroot = (probes.output(rustc, PRINT_SYSROOT, watch.digest(), environment))
        .filter(|sysroot| Path::new(sysroot).is_dir())
        .or_else(|| probes::run(rustc, PRINT_SYSROOT, environment))
        .map(PathBuf::from)?;
    let compiler = watch.find("rustc", &[sysroot.join("bin")]).unwrap_or_else(|| rustc.into());
    let about = probes.output(&compiler, &["-vV"], watch.digest(), environment)?;
    let field = |name| about.lines().find_map(|line| line.strip_prefix(name));
    let (release, host) = (field("release: ")?, field("host: ")?);
    let channels = match release.split_once('-') {
        Some((_, suffix)) => vec![suffix.split('.').next()?],
        None => vec!["stable", release, release.rsplit_once('.')?.0],
    };
    let mut offer = rust_offer(&format!("{release}-{host}"), &sysroot);
    offer.aliases = channels.into_iter().map(str::to_owned).collect();
    offer.default = true;
    for (component, program) in
        [("cargo", "cargo"), ("clippy", "cargo-clippy"), ("rustfmt", "cargo-fmt")]
    {
        if environment.which(program).is_some_and(|found| !is_proxy(&found)) {
            offer.components.insert(component.to_owned());
        }
    }
    Some(InstalledToolchain { offer, installation: Installation::Standalone(sysroot) })
}

/// Returns the offer for the Rust toolchain in `sysroot`, with its components and targets.
fn rust_offer(name: &str, sysroot: &Path) -> ToolchainOffer {
    let rustlib = sysroot.join("lib").join("rustlib");
    let mut targets = names_in(&rustlib).unwrap_or_default();
    targets.retain(|name| !name.starts_with("manifest-") && has_std(&rustlib.join(name)));

    let listed = fs::read_to_string(rustlib.join("components")).unwrap_or_default();
    let mut components = BTreeSet::from(["rustc".to_owned(), "rust-std".to_owned()]);
    components.extend(listed.lines().map(|line| {
        let short = targets.iter().find_map(|target| line.strip_suffix(target)?.strip_suffix('-'));
        short.unwrap_or(line).trim_end_matches("-preview").to_owned()
    }));
    // A toolchain that was built or unpacked by hand has no `components` file.
    let present = [
        ("clippy", executable(&sysroot.join("bin"), "cargo-clippy")),
        ("rustfmt", executable(&sysroot.join("bin"), "cargo-fmt")),
        ("rust-src", rustlib.join("src")),
    ];
    components.extend(present.iter().filter(|(_, path)| path.exists()).map(|it| it.0.to_owned()));
    let targets = targets.into_iter().collect();
    ToolchainOffer { components, targets, ..empty_offer(ToolchainKind::Rust, name) }
}

/// Whether a target's folder holds a standard library. Removing a target can leave it empty.
fn has_std(target: &Path) -> bool {
    fs::read_dir(target.join("lib")).is_ok_and(|entries| {
        entries.flatten().any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lib"))
    })
}

/// Returns an offer with no aliases, components, targets or digest.
fn empty_offer(kind: ToolchainKind, name: &str) -> ToolchainOffer {
    let [aliases, components, targets] = Default::default();
    let name = name.to_owned();
    ToolchainOffer { kind, name, aliases, default: false, components, targets, digest: None }
}
