//! The variables that a request declares, and what may be said about their values.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declared variables. Printing one for debugging shows the names alone.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The variables that may change what a build produces.
    pub fn build_time(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(name, _)| !is_run_time(name))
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

/// Whether the variable steers only how tests run or how output looks, so that a workspace's
/// output stays valid when it changes.
pub fn is_run_time(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "RUST_LOG",
        "RUST_BACKTRACE",
        "RUST_LIB_BACKTRACE",
        "CARGO_BUILD_JOBS",
        "NO_COLOR",
        "TERM",
        "COLORTERM",
        "SSH_AUTH_SOCK",
    ];
    const PREFIXES: &[&str] = &[
        "RUST_TEST_",
        "CARGO_TERM_",
        "CLICOLOR",
        "NEXTEST_",
        "PROPTEST_",
        "INSTA_",
        "QUICKCHECK_",
    ];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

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
    fn secrets_are_told_by_their_names() {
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
