//! Builds a command's environment: a base, the operator's additions, and what the request declares.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
};

use toki_model::{Environment, Terminal};

/// The variables that a command inherits from the worker: its account, tools and network settings.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "TMPDIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_AUTO_INSTALL",
    "RUSTUP_DIST_SERVER",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "SSH_AUTH_SOCK",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// More inherited variables, without which Windows programs find neither system nor compiler.
const INHERITED_ON_WINDOWS: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "TEMP",
    "TMP",
    "USERPROFILE",
    "USERNAME",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
];

/// The variables with fixed values. They disable prompts, which nobody could answer, and fix the
/// locale. The last disables a shim that a command puts back on its `PATH`.
const FIXED: &[(&str, &str)] = &[
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("LANG", "C.UTF-8"),
    ("TOKI_SHIM", "off"),
];

/// Returns the environment that a worker started by this process, with no `--env`, would give
/// every command.
pub fn base_environment() -> Vec<(OsString, OsString)> {
    CommandEnvironment::base(&[]).to_vec()
}

/// The environment variables of a command, by name.
#[derive(Clone)]
pub(crate) struct CommandEnvironment(BTreeMap<OsString, OsString>);

impl CommandEnvironment {
    /// Returns the inherited and fixed variables, overridden by the `operator`'s (`--env`).
    pub(crate) fn base(operator: &[(OsString, OsString)]) -> Self {
        let names = INHERITED.iter().chain(INHERITED_ON_WINDOWS.iter().filter(|_| cfg!(windows)));
        let inherited = names.filter_map(|&name| Some((name.into(), env::var_os(name)?)));
        let fixed = FIXED.iter().map(|&(name, value)| (name.into(), value.into()));
        Self(inherited.chain(fixed).chain(operator.iter().cloned()).collect()).without_shims()
    }

    /// Returns these variables plus the client's `TERM` and those that the request declares.
    pub(crate) fn for_command(&self, declared: &Environment, terminal: Option<&Terminal>) -> Self {
        let kind = terminal.map(|terminal| ("TERM", terminal.kind.as_str()));
        let mut variables = self.clone();
        variables.0.extend(
            kind.into_iter()
                .chain(declared.iter())
                .map(|(name, value)| (name.into(), value.into())),
        );
        variables.without_shims()
    }

    fn without_shims(mut self) -> Self {
        self.0.entry("PATH".into()).and_modify(|path| *path = crate::without_shims(path));
        self
    }

    /// Adds variables, replacing those of the same name.
    pub(crate) fn with(mut self, more: &[(OsString, OsString)]) -> Self {
        self.0.extend(more.iter().cloned());
        self
    }

    pub(crate) fn to_vec(&self) -> Vec<(OsString, OsString)> {
        self.0.clone().into_iter().collect()
    }

    /// Whether Cargo would find an external subcommand: on the `PATH`, or in its home.
    pub(crate) fn has_subcommand(&self, name: &str) -> bool {
        let program = format!("cargo-{name}");
        let home = toki_cargo::tool_home(&self.to_vec(), "CARGO_HOME", ".cargo");
        self.has_program(&program)
            || which::which_in(program, home.map(|home| home.join("bin")), ".").is_ok()
    }

    /// Whether `program` is on this environment's `PATH`.
    pub(crate) fn has_program(&self, program: impl AsRef<OsStr>) -> bool {
        which::which_in(program, self.0.get(&OsString::from("PATH")), ".").is_ok()
    }
}
