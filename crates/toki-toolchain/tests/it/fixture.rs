//! A fake machine in a temporary folder, whose tools are small scripts that log each time they run.

use std::{
    ffi::OsString,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use toki_model::{Result, RustRequirement, ToolchainRequirement};
use toki_toolchain::{MeasuredToolchain, Tools};

pub(crate) const HOST: &str = "x86_64-unknown-linux-gnu";

/// A temporary folder of tools, and the environment that finds them.
pub(crate) struct FakeMachine {
    folder: TempDir,
    pub(crate) environment: Vec<(OsString, OsString)>,
}

impl FakeMachine {
    /// Creates a machine with a C compiler, a linker and Node, and no Rust.
    pub(crate) fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let variable = |name: &str, path| (name.into(), folder.path().join(path).into());
        let environment = vec![
            ("PATH".into(), format!("{0}/front:{0}/bin", folder.path().display()).into()),
            variable("HOME", "home"),
            variable("RUSTUP_HOME", "rustup"),
            variable("CARGO_HOME", "cargo"),
            variable("LOG", "log"),
        ];
        let machine = Self { folder, environment };
        machine.script("bin/cc", r#"case $1 in -print*) echo "${1#*=}";; *) echo cc 1;; esac"#);
        machine.script("bin/ld", "echo ld 1");
        machine.script("bin/node", "echo v20.1.0");
        machine
    }

    /// Creates a machine that also has rustup's folders for `stable`, the default, and `1.80.0`.
    pub(crate) fn new() -> Self {
        let machine = Self::bare();
        machine.script("bin/rustup", "exit 1");
        machine.proxies();
        let settings = format!("default_toolchain = 'stable'\ndefault_host_triple = '{HOST}'");
        machine.write("rustup/settings.toml", &settings);
        for channel in ["stable", "1.80.0"] {
            machine.sysroot(&in_rustup(channel, ""), channel);
        }
        machine.script(&in_rustup("stable", "bin/cargo-clippy"), "echo clippy 1");
        machine
    }

    /// Links `rustc` and `cargo` to rustup.
    pub(crate) fn proxies(&self) {
        for name in ["bin/rustc", "bin/cargo"] {
            symlink("rustup", self.path(name)).unwrap();
        }
    }

    /// Creates a Rust toolchain in `folder` that reports the version `release`.
    pub(crate) fn sysroot(&self, folder: &str, release: &str) {
        let rustc = format!(
            r#"case $1 in --print) echo "${{0%/bin/rustc}}";;
               *) printf 'rustc {release}\nhost: {HOST}\nrelease: {release}\n';; esac"#
        );
        self.script(&format!("{folder}/bin/rustc"), &rustc);
        self.script(&format!("{folder}/bin/cargo"), "echo cargo 1");
        self.write(&format!("{folder}/lib/rustlib/{HOST}/lib/libstd.rlib"), release);
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    /// Creates an executable script. A child process writes it, because a file cannot be run while
    /// a process forked by another test's thread holds it open for writing.
    pub(crate) fn script(&self, path: &str, body: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        let text = format!("#!/bin/sh\necho \"${{0##*/}} $*\" >> \"$LOG\"\n{body}\n");
        self.shell(r#"printf %s "$2" > "$1" && chmod +x "$1""#, &[path, &text]);
    }

    pub(crate) fn shell(&self, line: &str, args: &[&str]) {
        let mut shell = Command::new("sh");
        shell.args(["-c", line, "sh"]).args(args).current_dir(self.folder.path());
        assert!(shell.status().unwrap().success(), "{line}");
    }

    /// Returns the command lines of the tools that ran since the last call.
    pub(crate) fn runs(&self) -> Vec<String> {
        let log = fs::read_to_string(self.path("log")).unwrap();
        self.write("log", "");
        log.lines().map(str::to_owned).collect()
    }

    pub(crate) fn tools(&self) -> Tools {
        Tools::open(&self.path("state"), &self.environment).unwrap()
    }

    /// Measures a toolchain as a worker that has just started would.
    pub(crate) fn measure(&self, requirement: &ToolchainRequirement) -> Result<MeasuredToolchain> {
        self.tools().measure(requirement, &self.environment)
    }
}

/// Returns the machine-relative path of a file in one of rustup's toolchains.
pub(crate) fn in_rustup(channel: &str, path: &str) -> String {
    format!("rustup/toolchains/{channel}-{HOST}/{path}")
}

pub(crate) fn rust(channel: Option<&str>, components: &[&str]) -> ToolchainRequirement {
    let components = components.iter().map(|&name| name.to_owned()).collect();
    ToolchainRequirement::Rust(RustRequirement {
        channel: channel.map(str::to_owned),
        components,
        ..RustRequirement::default()
    })
}
