//! The conditions under which tests ran. History compares only runs whose conditions match.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, Digester, Environment, VariableClass, looks_secret};

/// The settings, besides the source and the platform, that can change a test's outcome.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Configuration {
    /// The toolchain's version, as `rustc -V` or `node --version` prints it; none if it is unknown.
    pub toolchain: Option<String>,
    /// Cargo's profile.
    pub profile: Option<String>,
    /// The features asked for, with `default` unless it was turned off, or `*` for all. For Node,
    /// its options other than the test runner's.
    pub features: BTreeSet<String>,
    /// The target triples asked for; empty for the host.
    pub targets: BTreeSet<String>,
    /// The digest of the declared variables; none if none of them counts.
    pub variables: Option<Digest>,
}

impl Configuration {
    /// Returns a digest of the declared variables' names, and of their values unless the name looks
    /// secret. Variables that change only how output looks are left out; none if nothing remains.
    pub fn digest_variables(declared: &Environment) -> Option<Digest> {
        let mut variables =
            declared.iter().filter(|(name, _)| !VariableClass::Cosmetic.includes(name)).peekable();
        variables.peek()?;
        let mut digester = Digester::new("toki.variables/v1");
        for (name, value) in variables {
            digester.field(name).field(if looks_secret(name) { "" } else { value });
        }
        Some(digester.finish())
    }

    /// Returns a digest that is equal for runs configured alike; none if the toolchain is unknown.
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

/// The hardware and system on which tests ran, for comparing durations. It does not name the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Machine {
    /// The processor's model.
    pub cpu: Option<String>,
    /// How many threads the worker can run at once.
    pub cores: Option<usize>,
    /// The total physical memory.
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
