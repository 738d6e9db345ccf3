//! The conditions under which tests ran, by which history tells what may be compared.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Digester, Environment, looks_secret};

/// What, besides the source and the platform, can change a test's outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Configuration {
    /// As `rustc -V` or `node --version` prints it; none if it could not be learnt.
    pub toolchain: Option<String>,
    /// Cargo's profile.
    pub profile: Option<String>,
    /// The features asked for, with `default` unless it was turned off, or `*` for all. For Node,
    /// its options other than the test runner's.
    pub features: BTreeSet<String>,
    /// The triples asked for; none for the host.
    pub targets: BTreeSet<String>,
    /// From [`Configuration::digest_variables`].
    pub variables: Option<Digest>,
}

impl Configuration {
    /// Covers the names of declared variables, and their values unless the name looks secret.
    /// Those that only shape how output looks are left out. None if nothing remains.
    pub fn digest_variables(declared: &Environment) -> Option<Digest> {
        let cosmetic = |name: &str| {
            matches!(name, "TERM" | "COLORTERM" | "NO_COLOR")
                || name.starts_with("CARGO_TERM_")
                || name.starts_with("CLICOLOR")
        };
        let mut variables = declared.iter().filter(|(name, _)| !cosmetic(name)).peekable();
        variables.peek()?;
        let mut digester = Digester::new("toki.variables/v1");
        for (name, value) in variables {
            digester.field(name).field(if looks_secret(name) { "" } else { value });
        }
        Some(digester.finish())
    }

    /// Equal for runs that are configured alike. None if the toolchain is unknown.
    pub fn id(&self) -> Option<Digest> {
        let mut digester = Digester::new("toki.configuration/v1");
        digester.field(self.toolchain.as_ref()?).field(self.profile.as_deref().unwrap_or_default());
        for set in [&self.features, &self.targets] {
            digester.count(set.len());
            for item in set {
                digester.field(item);
            }
        }
        digester.field(self.variables.as_ref().map_or(&[][..], |digest| digest.as_bytes()));
        Some(digester.finish())
    }
}

/// The kind of machine, for comparing durations. It names no host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Machine {
    /// The processor's model.
    pub cpu: Option<String>,
    /// How many threads the worker can run at once.
    pub cores: Option<usize>,
    pub memory_bytes: Option<u64>,
    /// The operating system and its release.
    pub system: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(variables: &[(&str, &str)]) -> Digest {
        let variables = Configuration::digest_variables(&variables.iter().copied().collect());
        let toolchain = Some("rustc 1.95.0".to_owned());
        Configuration { toolchain, variables, ..Configuration::default() }.id().unwrap()
    }

    #[test]
    fn a_variables_value_counts_unless_it_is_secret_or_cosmetic() {
        assert_ne!(id(&[("RUSTFLAGS", "-O")]), id(&[("RUSTFLAGS", "-g")]));
        assert_eq!(id(&[("API_TOKEN", "a")]), id(&[("API_TOKEN", "b")]));
        assert_ne!(id(&[("API_TOKEN", "a")]), id(&[]));
        assert_eq!(id(&[("CARGO_TERM_COLOR", "always")]), id(&[]));
    }

    #[test]
    fn an_unknown_toolchain_gives_no_identity() {
        assert_eq!(Configuration::default().id(), None);
    }
}
