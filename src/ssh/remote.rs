//! The shell scripts that run on the other machine: they find Toki and the build tools there, copy
//! Toki there, and start the relay.

use std::{env::consts, fs::File, process::Stdio};

use serde::Serialize;
use toki_model::{Code, IoContext, Problem, Result};
use toki_wire::Protocols;

use super::{command::Ssh, relay::FORMAT};
use crate::cli::RELAY;

/// The folder for a copy of Toki, in the account's home. It is on nobody's `PATH`, so the copy
/// replaces and hides nothing.
const COPY_FOLDER: &str = ".local/lib/toki";

/// The exit status of [`relay_script`] if the machine has no Toki that fits.
pub(super) const NO_TOKI: i32 = 97;

/// The start of each line that a script reports. The shell's start-up files may print other lines.
const MARK: &str = "toki-probe";

/// A tool that builds need on the machine.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tool {
    Rust,
    Git,
    Linker,
}

impl Tool {
    const ALL: [Self; 3] = [Self::Rust, Self::Git, Self::Linker];

    /// Returns the program by which the tool is found.
    fn program(self) -> &'static str {
        match self {
            Self::Rust => "cargo",
            Self::Git => "git",
            Self::Linker => "cc",
        }
    }

    /// Returns a sentence that says that `host` lacks the tool, and one that says what to do.
    pub(crate) fn absence(self, host: &str) -> (String, String) {
        let (name, remedy) = match self {
            Self::Rust => ("Rust", "rustup, from https://rustup.rs"),
            Self::Git => ("Git", "its package `git`"),
            Self::Linker => ("a linker", "a C compiler, such as Debian's `build-essential`"),
        };
        let message = format!("{host} lacks {name}: `{}` is not on its PATH", self.program());
        (message, format!("install {remedy}"))
    }
}

/// What a machine has installed.
pub(crate) struct Machine {
    /// Its operating system and architecture, as `OS-ARCH`. Toki may not support them.
    pub(crate) platform: String,
    /// Whether it has a Toki that this one can work with.
    pub(crate) has_fitting_toki: bool,
    /// Whether it has any `toki` on its `PATH`.
    pub(crate) has_toki_on_path: bool,
    pub(crate) missing: Vec<Tool>,
}

impl Machine {
    /// Asks the machine, with one call of `ssh`.
    pub(crate) async fn probe(ssh: &mut Ssh) -> Result<Self> {
        let script = format!(
            "{}; echo; echo {MARK} system $(uname -sm); echo {MARK} fitting ${{toki:+toki}}; \
             for it in toki {}; do command -v $it >/dev/null || echo {MARK} missing $it; done",
            find_toki(),
            Tool::ALL.map(Tool::program).join(" "),
        );
        let output = ssh.prompting(async |ssh| ssh.output(&script, Stdio::null())).await?;
        Self::parse(&output).ok_or_else(|| {
            let message = format!("{} did not run Toki's shell script", ssh.destination);
            let hint =
                "use an account that may run any command, on a machine with `sh` and `uname`";
            Problem::new(Code::CoordinatorUnreachable, message, hint)
        })
    }

    fn parse(output: &str) -> Option<Self> {
        let lines: Vec<_> = output.lines().filter_map(|line| line.strip_prefix(MARK)).collect();
        let has = |fact: &str| lines.iter().any(|line| line.trim() == fact);
        let system = lines.iter().find_map(|line| line.strip_prefix(" system "))?.to_lowercase();
        let (os, arch) = system.split_once(' ')?;
        let os = os.replace("darwin", "macos");
        let arch = arch.replace("arm64", "aarch64").replace("amd64", "x86_64");
        let is_missing = |tool: &Tool| has(&format!("missing {}", tool.program()));
        Some(Self {
            platform: format!("{os}-{arch}"),
            has_fitting_toki: has("fitting toki"),
            has_toki_on_path: !has("missing toki"),
            missing: Tool::ALL.into_iter().filter(is_missing).collect(),
        })
    }

    /// Returns the platform of this executable, in the form of [`Machine::platform`].
    pub(crate) fn own_platform() -> String {
        format!("{}-{}", consts::OS, consts::ARCH)
    }

    /// Returns how to install Toki on the machine without copying this executable.
    pub(crate) fn installation_hint(&self) -> String {
        format!(
            "install Toki there: run `cargo install --locked --path .` in its source, or put a \
             release's `toki` for {} on the PATH",
            self.platform
        )
    }
}

/// Copies this executable to the machine. An earlier copy is replaced only by one that has arrived
/// whole and runs there.
pub(crate) async fn copy_executable(ssh: &mut Ssh, machine: &Machine) -> Result<()> {
    let path = toki_contain::own_executable().at("find", "Toki's own executable")?;
    let script = format!(
        "echo; {{ mkdir -p \"$HOME/{COPY_FOLDER}\" && cd \"$HOME/{COPY_FOLDER}\" && cat >new.$$ && \
         [ $(wc -c <new.$$) -eq {} ] && chmod 755 new.$$ && ./new.$$ {} --check && \
         mv -f new.$$ toki && echo {MARK} copied; }} 2>&1; rm -f \"$HOME/{COPY_FOLDER}/new.$$\"",
        path.metadata().at("read", &path)?.len(),
        relay_arguments(),
    );
    let copy = async |ssh: &Ssh| ssh.output(&script, File::open(&path).at("read", &path)?.into());
    let output = ssh.prompting(copy).await?;
    if output.contains(&format!("{MARK} copied")) {
        return Ok(());
    }
    let (host, cause) = (ssh.destination.host(), output.trim());
    let message =
        format!("cannot put a working copy of toki in ~/{COPY_FOLDER} on {host}\n{cause}");
    Err(Problem::new(Code::RemoteTokiMissing, message, machine.installation_hint()))
}

/// Returns the script that runs the relay, or exits with [`NO_TOKI`].
pub(super) fn relay_script() -> String {
    format!(
        "{}; [ \"$toki\" ] || exit {NO_TOKI}; exec \"$toki\" {}",
        find_toki(),
        relay_arguments()
    )
}

/// Returns commands that set `toki` to the first executable that fits, or to nothing. They also put
/// Cargo's folder on the `PATH`, where rustup adds it only for some kinds of shell.
fn find_toki() -> String {
    format!(
        "bin=${{CARGO_HOME:-$HOME/.cargo}}/bin; \
         case :$PATH: in *:\"$bin\":*) ;; *) export PATH=\"$bin:$PATH\" ;; esac; \
         for toki in \"$HOME/{COPY_FOLDER}/toki\" toki \"\"; do \
         \"$toki\" {} --check </dev/null >/dev/null 2>&1 && break; done",
        relay_arguments()
    )
}

fn relay_arguments() -> String {
    format!("{RELAY} {FORMAT} {}", Protocols::OURS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mac_is_named_as_rust_names_it_and_other_output_is_ignored() {
        let output = "Welcome\ntoki-probe system Darwin arm64\ntoki-probe fitting\n";
        let machine = Machine::parse(output).unwrap();
        assert_eq!((&*machine.platform, machine.has_fitting_toki), ("macos-aarch64", false));
        assert!(Machine::parse("This account is restricted.\n").is_none());
    }
}
