//! The environment variables that a request declares, and the table that classifies variables.
//!
//! A variable is *declared* if the client sends it with the request, to be set for the command.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Environment variables, by name. Its `Debug` output shows the names and hides the values.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// Returns every name with its value, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the value of the variable with exactly this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Returns the variables that may change what a build produces.
    pub fn build_time(&self) -> impl Iterator<Item = (&str, &str)> {
        let classes = [VariableClass::RunTime, VariableClass::TestOnly];
        self.iter().filter(move |(name, _)| !classes.iter().any(|class| class.includes(name)))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A property of well-known variables that decides how Toki treats them. A variable can be in
/// several classes, and most are in none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableClass {
    /// The whole command gets it, as Cargo or nextest may read it. It does not change what a build
    /// produces, so a workspace stays warm when it changes.
    RunTime,
    /// It is a usual test variable: the client sends it when it is set, and asks the worker to
    /// withhold it from the build.
    TestOnly,
    /// Cargo, rustup or the compiler reads it, so it cannot be withheld from the build.
    ConfiguresTools,
    /// It changes only what is printed, or how fast the build is, so history compares runs that differ in it.
    Cosmetic,
    /// The client sends it automatically when it is set. No setting that names a program or a
    /// folder is in this class.
    Forwarded,
    /// It changes what tests do, so the client warns if it is set and not sent.
    AffectsTests,
    /// Its value may not suit another platform, so the client warns if the run was on one.
    PlatformSpecific,
    /// It describes the user's machine or session, or a worker sets its own, so the client does not
    /// warn that the source names it.
    Local,
}

impl VariableClass {
    /// Whether any row of the table that matches this name has this class.
    pub fn includes(self, name: &str) -> bool {
        let matches = |pattern: &str| match pattern.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => name == pattern,
        };
        match self {
            Self::Local => LOCAL.split(' ').any(matches),
            _ => {
                CLASSES.iter().any(|(pattern, classes)| classes.contains(&self) && matches(pattern))
            }
        }
    }
}

/// The patterns of the variables in the class [`VariableClass::Local`].
const LOCAL: &str = "APPDATA CARGO CARGO_* COLORTERM COLUMNS COMSPEC DISPLAY EDITOR GIT_SSL_CAINFO HOME \
    HOSTNAME HOSTTYPE LANG LD_LIBRARY_PATH LINES LOCALAPPDATA LOGNAME LS_COLORS NAME \
    NODE_EXTRA_CA_CERTS OLDPWD OS OUT_DIR PAGER PATH PATHEXT PWD RUSTUP_* SHELL SHLVL SSH_* SSL_CERT_* \
    SYSTEMROOT TEMP TERM TERM_* TMP TMPDIR TOKI_* USER USERNAME USERPROFILE VISUAL WAYLAND_DISPLAY \
    WINDIR XDG_* *_PROXY";

/// The classes of each well-known variable. A `*` stands for any start or any end of the name.
const CLASSES: &[(&str, &[VariableClass])] = {
    use VariableClass::{
        AffectsTests, ConfiguresTools, Cosmetic, Forwarded, PlatformSpecific, RunTime, TestOnly,
    };
    &[
        ("*RUSTFLAGS", &[ConfiguresTools, Forwarded, PlatformSpecific]),
        ("*RUSTDOCFLAGS", &[ConfiguresTools, Forwarded, PlatformSpecific]),
        ("BLESS", &[TestOnly]),
        ("CARGO_*", &[ConfiguresTools]),
        ("CARGO_BUILD_INCREMENTAL", &[Forwarded]),
        ("CARGO_BUILD_JOBS", &[RunTime, Cosmetic, Forwarded]),
        ("CARGO_BUILD_TARGET", &[Forwarded]),
        ("CARGO_BUILD_WARNINGS", &[Forwarded]),
        ("CARGO_INCREMENTAL", &[Forwarded]),
        ("CARGO_PROFILE_*", &[Forwarded]),
        ("CARGO_TERM_*", &[RunTime, Cosmetic, Forwarded]),
        ("CLICOLOR", &[Forwarded]),
        ("CLICOLOR_FORCE", &[Forwarded]),
        ("CLICOLOR*", &[RunTime, Cosmetic]),
        ("COLORTERM", &[RunTime, Cosmetic]),
        ("DYLD_FALLBACK_LIBRARY_PATH", &[ConfiguresTools]),
        ("EXPECTORATE", &[TestOnly]),
        ("FORCE_COLOR", &[Cosmetic]),
        ("HOME", &[ConfiguresTools]),
        ("INSTA_*", &[TestOnly]),
        ("K9_UPDATE_SNAPSHOTS", &[TestOnly]),
        ("LD_LIBRARY_PATH", &[ConfiguresTools]),
        ("MACROTEST", &[TestOnly]),
        ("NEXTEST_*", &[RunTime, Forwarded]),
        ("NEXTEST_*_INDENT", &[Cosmetic]),
        ("NEXTEST_*_OUTPUT", &[Cosmetic]),
        ("NEXTEST_*STATUS_LEVEL", &[Cosmetic]),
        ("NEXTEST_HIDE_PROGRESS_BAR", &[Cosmetic]),
        ("NEXTEST_SHOW_PROGRESS", &[Cosmetic]),
        ("NEXTEST_VERBOSE", &[Cosmetic]),
        ("NODE_ENV", &[AffectsTests]),
        ("NODE_OPTIONS", &[AffectsTests]),
        ("NO_COLOR", &[RunTime, Cosmetic, Forwarded]),
        ("PATH", &[ConfiguresTools]),
        ("PROPTEST_*", &[TestOnly]),
        ("QUICKCHECK_*", &[TestOnly]),
        ("REGENERATE_GOLDENFILES", &[TestOnly]),
        ("RUSTC*", &[ConfiguresTools]),
        ("RUSTC_BOOTSTRAP", &[AffectsTests]),
        ("RUSTDOC", &[ConfiguresTools]),
        ("RUSTUP_*", &[ConfiguresTools]),
        ("RUSTUP_TOOLCHAIN", &[AffectsTests]),
        ("RUST_BACKTRACE", &[RunTime, Cosmetic, Forwarded]),
        ("RUST_LIB_BACKTRACE", &[RunTime, Cosmetic, Forwarded]),
        ("RUST_LOG", &[RunTime, Cosmetic, Forwarded]),
        ("RUST_LOG_*", &[Cosmetic]),
        ("RUST_MIN_STACK", &[AffectsTests]),
        ("RUST_TEST_NOCAPTURE", &[Cosmetic]),
        ("RUST_TEST_THREADS", &[Forwarded]),
        ("RUST_TEST_*", &[RunTime, AffectsTests]),
        ("SNAPSHOTS", &[TestOnly]),
        ("SSH_AUTH_SOCK", &[RunTime]),
        ("TERM", &[RunTime, Cosmetic]),
        ("TRYBUILD", &[TestOnly]),
        ("TRYCMD", &[TestOnly]),
        ("UPDATE_EXPECT", &[TestOnly]),
        ("UPDATE_GOLDENFILES", &[TestOnly]),
    ]
};

/// Whether the name suggests a value that must never be recorded, not even as a digest.
pub fn looks_secret(name: &str) -> bool {
    const ANYWHERE: &[&str] =
        &["SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "PRIVATE"];
    const WORDS: &[&str] =
        &["KEY", "KEYS", "AUTH", "AUTHORIZATION", "PASS", "PWD", "PAT", "COOKIE", "DSN", "SESSION"];
    let name = name.to_ascii_uppercase();
    ANYWHERE.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| WORDS.contains(&word))
        // These addresses commonly carry a password.
        || name.ends_with("DATABASE_URL")
        || name.ends_with("_PROXY")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_recognised_by_their_names() {
        for name in [
            "GITHUB_TOKEN",
            "aws_secret_access_key",
            "DB_PASS",
            "SSH_KEY",
            "PGPASSWORD",
            "DATABASE_URL",
        ] {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["RUSTFLAGS", "KEYBOARD", "CARGO_PKG_AUTHORS", "PATH"] {
            assert!(!looks_secret(name), "{name}");
        }
    }

    #[test]
    fn debugging_output_holds_no_value() {
        let environment: Environment = [("API_TOKEN", "hunter2")].into_iter().collect();
        assert_eq!(format!("{environment:?}"), r#"{"API_TOKEN"}"#);
    }
}
