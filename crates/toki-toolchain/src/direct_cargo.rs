//! Starts a toolchain's Cargo directly, as rustup's proxy would, which saves every run 10 ms.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{
    environment::{Environment, executable},
    installed::{Installation, InstalledToolchain, is_proxy},
};

/// How to start a toolchain's own Cargo without rustup's proxy.
pub struct DirectCargo {
    /// The path of the toolchain's `cargo`.
    pub program: PathBuf,
    /// The variables that the proxy would have set. Add them to the command's environment.
    pub variables: Vec<(OsString, OsString)>,
}

/// Returns the toolchain's sysroot, if the `cargo` on the `PATH` is rustup's proxy and can be
/// skipped. That is only so on Linux: on other systems the proxy does more.
pub(crate) fn sysroot(installed: &InstalledToolchain, environment: Environment) -> Option<PathBuf> {
    let Installation::Rustup(sysroot) = &installed.installation else { return None };
    let is_direct = cfg!(target_os = "linux")
        && is_proxy(&environment.which("cargo")?)
        && executable(&sysroot.join("bin"), "cargo").is_file();
    is_direct.then(|| sysroot.clone())
}

impl DirectCargo {
    /// Returns how to start the Cargo in `sysroot`, or `None` if Cargo's or rustup's home is
    /// unknown.
    pub(crate) fn new(sysroot: &Path, environment: Environment) -> Option<Self> {
        let home = |name, default| environment.home(name, default).filter(|it| it.is_absolute());
        let (cargo, rustup) = (home("CARGO_HOME", ".cargo")?, home("RUSTUP_HOME", ".rustup")?);
        let with = |name: &str, folder: PathBuf| {
            let listed: Vec<_> =
                environment.get(name).into_iter().flat_map(env::split_paths).collect();
            let missing = Some(folder).filter(|folder| !listed.contains(folder));
            Some((name.into(), env::join_paths(missing.into_iter().chain(listed)).ok()?))
        };
        let variables = vec![
            with("PATH", cargo.join("bin"))?,
            with("LD_LIBRARY_PATH", sysroot.join("lib"))?,
            ("CARGO_HOME".into(), cargo.into()),
            ("RUSTUP_HOME".into(), rustup.into()),
        ];
        Some(Self { program: executable(&sysroot.join("bin"), "cargo"), variables })
    }
}
