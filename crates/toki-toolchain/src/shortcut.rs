//! Starts a toolchain's own Cargo as rustup's proxy would, which spares every run the proxy's 10 ms.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::{
    installed::{Installed, Place, is_proxy},
    variables::{Variables, executable},
    watch::Watch,
};

/// A program to start in the place of `cargo`, and the variables that it needs on top.
pub struct Shortcut {
    pub program: PathBuf,
    pub variables: Vec<(OsString, OsString)>,
}

/// The toolchain's folder, if `cargo` leads there by way of the proxy and nothing else. On other
/// systems the proxy does more.
pub(crate) fn sysroot(installed: &Installed, variables: Variables) -> Option<PathBuf> {
    let Place::Rustup(sysroot) = &installed.place else { return None };
    let is_direct = cfg!(target_os = "linux")
        && is_proxy(&Watch::default().find("cargo", &variables.path())?)
        && executable(&sysroot.join("bin"), "cargo").is_file();
    is_direct.then(|| sysroot.clone())
}

impl Shortcut {
    pub(crate) fn to(sysroot: &Path, variables: Variables) -> Option<Self> {
        let home = |name, default| variables.home(name, default).filter(|it| it.is_absolute());
        let (cargo, rustup) = (home("CARGO_HOME", ".cargo")?, home("RUSTUP_HOME", ".rustup")?);
        let with = |name: &str, folder: PathBuf| {
            let listed: Vec<_> =
                variables.get(name).into_iter().flat_map(env::split_paths).collect();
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
