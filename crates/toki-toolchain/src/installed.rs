//! Lists the toolchains that are installed. With rustup that takes no process, only its folders.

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
    probes::{self, Probes},
    variables::{Variables, executable},
    watch::{Watch, names_in},
};

/// What follows the architecture in the triple that rustup assumes on this system.
const USUAL_SYSTEM: &str = cfg_select! {
    windows => "pc-windows-msvc",
    target_os = "macos" => "apple-darwin",
    _ => "unknown-linux-gnu",
};

pub(crate) struct Installed {
    pub(crate) offer: ToolchainOffer,
    pub(crate) place: Place,
}

pub(crate) enum Place {
    /// In a folder of its own, where rustup finds it by name.
    Rustup(PathBuf),
    /// In a sysroot that it may share with the rest of the system.
    Standalone(PathBuf),
    Node,
}

impl Installed {
    pub(crate) fn all(variables: Variables, probes: &Probes) -> Vec<Self> {
        let path = variables.path();
        let mut watch = Watch::default();
        let chosen = variables.get("RUSTUP_TOOLCHAIN").map(Path::new);
        let mut all = match watch.find("rustc", &path) {
            Some(rustc) if is_proxy(&rustc) && !chosen.is_some_and(Path::is_absolute) => {
                of_rustup(variables).unwrap_or_default()
            }
            Some(rustc) => standalone(&rustc, &mut watch, variables, probes).into_iter().collect(),
            None => Vec::new(),
        };
        if watch.find("node", &path).is_some() {
            let offer = ToolchainOffer { default: true, ..bare(ToolchainKind::Node, "node") };
            all.push(Self { offer, place: Place::Node });
        }
        all
    }

    /// The variables under which a command gets this toolchain, whatever files lie around it.
    pub(crate) fn pins(&self) -> Vec<(OsString, OsString)> {
        let toolchain = match &self.place {
            Place::Rustup(_) => self.offer.name.clone().into(),
            // The compiler on the path may be a wrapper that ends up in rustup after all.
            Place::Standalone(sysroot) => sysroot.into(),
            Place::Node => return Vec::new(),
        };
        vec![("RUSTUP_TOOLCHAIN".into(), toolchain), ("RUSTUP_AUTO_INSTALL".into(), "0".into())]
    }
}

/// Whether this program is rustup under another name: a link to it, or a copy beside it.
pub(crate) fn is_proxy(program: &Path) -> bool {
    let size = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.len());
    let is_rustup = |path: PathBuf| {
        path.file_stem().is_some_and(|stem| stem == "rustup" || stem == "rustup-init")
    };
    fs::read_link(program).is_ok_and(is_rustup)
        || program.parent().and_then(|folder| size(&executable(folder, "rustup"))) == size(program)
}

#[derive(Default, Deserialize)]
struct Settings {
    default_toolchain: Option<String>,
    default_host_triple: Option<String>,
}

fn of_rustup(variables: Variables) -> Option<Vec<Installed>> {
    let home = variables.home("RUSTUP_HOME", ".rustup")?;
    let settings = fs::read_to_string(home.join("settings.toml")).unwrap_or_default();
    let settings: Settings = toml::from_str(&settings).unwrap_or_default();
    let host = settings.default_host_triple.unwrap_or_else(|| format!("{ARCH}-{USUAL_SYSTEM}"));
    let chosen = variables.get("RUSTUP_TOOLCHAIN").map(|name| name.to_string_lossy().into_owned());
    let default = chosen.or(settings.default_toolchain).unwrap_or_default();

    let folder = home.join("toolchains");
    let installed = names_in(&folder).ok()?.into_iter().filter_map(|name| {
        let sysroot = folder.join(&name);
        executable(&sysroot.join("bin"), "rustc").is_file().then(|| {
            let mut offer = rust_offer(&name, &sysroot);
            offer.aliases = aliases(&name, &host);
            offer.default = name == default || offer.aliases.contains(&default);
            Installed { offer, place: Place::Rustup(sysroot) }
        })
    });
    Some(installed.collect())
}

/// rustup fills in from the host whichever parts of a triple a name leaves out.
fn aliases(name: &str, host: &str) -> BTreeSet<String> {
    let (system, _) = host.rsplit_once('-').unwrap_or_default();
    let sibling = name.rsplit_once('-').and_then(|(rest, environment)| {
        Some(format!("{}-{environment}", rest.strip_suffix(system)?.strip_suffix('-')?))
    });
    let channel = name.strip_suffix(host).and_then(|rest| rest.strip_suffix('-'));
    channel.map(str::to_owned).into_iter().chain(sibling).collect()
}

/// A compiler from a distribution, Nix or a tarball. It answers to its version and its channel.
fn standalone(
    rustc: &Path,
    watch: &mut Watch,
    variables: Variables,
    probes: &Probes,
) -> Option<Installed> {
    const WHERE: &[&str] = &["--print", "sysroot"];
    let chosen = variables.get("RUSTUP_TOOLCHAIN").map(Path::new);
    chosen.filter(|path| path.is_absolute()).map(|path| watch.follow(path));
    let sysroot = (probes.output(rustc, WHERE, watch.digest(), variables))
        .filter(|sysroot| Path::new(sysroot).is_dir())
        .or_else(|| probes::run(rustc, WHERE, variables))
        .map(PathBuf::from)?;
    let compiler = watch.find("rustc", &[sysroot.join("bin")]).unwrap_or_else(|| rustc.into());
    let about = probes.output(&compiler, &["-vV"], watch.digest(), variables)?;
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
        if watch.find(program, &variables.path()).is_some_and(|found| !is_proxy(&found)) {
            offer.components.insert(component.to_owned());
        }
    }
    Some(Installed { offer, place: Place::Standalone(sysroot) })
}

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
    // A toolchain that was built or unpacked by hand has no list.
    let present = [
        ("clippy", executable(&sysroot.join("bin"), "cargo-clippy")),
        ("rustfmt", executable(&sysroot.join("bin"), "cargo-fmt")),
        ("rust-src", rustlib.join("src")),
    ];
    components.extend(present.iter().filter(|(_, path)| path.exists()).map(|it| it.0.to_owned()));
    let targets = targets.into_iter().collect();
    ToolchainOffer { components, targets, ..bare(ToolchainKind::Rust, name) }
}

/// Removing a target can leave its folders behind, empty.
fn has_std(target: &Path) -> bool {
    fs::read_dir(target.join("lib")).is_ok_and(|entries| {
        entries.flatten().any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lib"))
    })
}

fn bare(kind: ToolchainKind, name: &str) -> ToolchainOffer {
    let [aliases, components, targets] = Default::default();
    let name = name.to_owned();
    ToolchainOffer { kind, name, aliases, default: false, components, targets, digest: None }
}
