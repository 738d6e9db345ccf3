//! Builds a command's environment: a base, the operator's additions, and what the request declares.

use std::{collections::BTreeMap, env, ffi::OsString, path::Path};

use toki_model::{Environment, Terminal};

/// Taken from the worker's own environment: its account, its tools, and its way to the network.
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

/// Without these, programs on Windows find neither the system nor the compiler.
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

/// Nobody is there to answer a prompt, and nothing depends on the operator's language. The
/// last stops a shim that a command puts back on its `PATH`.
const FIXED: &[(&str, &str)] = &[
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("LANG", "C.UTF-8"),
    ("TOKI_SHIM", "off"),
];

/// What a worker that is started from here, with no `--env`, gives every command.
pub fn base_environment() -> Vec<(OsString, OsString)> {
    Variables::base(&[]).to_vec()
}

/// For a receipt, which holds only digests of the values.
pub(crate) fn as_text(variables: &[(OsString, OsString)]) -> Environment {
    variables
        .iter()
        .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()))
        .collect()
}

#[derive(Clone)]
pub(crate) struct Variables(BTreeMap<OsString, OsString>);

impl Variables {
    pub(crate) fn base(operator: &[(OsString, OsString)]) -> Self {
        let names = INHERITED.iter().chain(INHERITED_ON_WINDOWS.iter().filter(|_| cfg!(windows)));
        let inherited = names.filter_map(|&name| Some((name.into(), env::var_os(name)?)));
        let fixed = FIXED.iter().map(|&(name, value)| (name.into(), value.into()));
        Self(inherited.chain(fixed).chain(operator.iter().cloned()).collect()).without_shims()
    }

    /// Gives each of `count` commands that may run at once its part of the machine's `cores`,
    /// unless the operator has chosen. A request's own choice comes later, and wins too.
    ///
    /// Test threads are left alone: the variables for those would override a project that asks in
    /// its configuration for one thread, and so could change a result.
    pub(crate) fn sharing(mut self, cores: usize, count: u16) -> Self {
        if count > 1 {
            let jobs = cores.div_ceil(count.into()).to_string();
            self.0.entry("CARGO_BUILD_JOBS".into()).or_insert(jobs.into());
        }
        self
    }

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

    pub(crate) fn with(mut self, more: &[(OsString, OsString)]) -> Self {
        self.0.extend(more.iter().cloned());
        self
    }

    pub(crate) fn to_vec(&self) -> Vec<(OsString, OsString)> {
        self.0.clone().into_iter().collect()
    }

    /// Whether a command could start `program`.
    pub(crate) fn finds(&self, program: &str) -> bool {
        let file = Path::new(program).with_extension(env::consts::EXE_EXTENSION);
        let path = self.0.get(&OsString::from("PATH"));
        path.into_iter().flat_map(env::split_paths).any(|folder| folder.join(&file).is_file())
    }
}
