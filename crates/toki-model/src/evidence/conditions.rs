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
    /// Returns a digest of the declared variables' names, and of their values as far as those are not
    /// secret. Variables that change only what is printed are left out; none if nothing remains.
    pub fn digest_variables(declared: &Environment) -> Option<Digest> {
        let mut variables =
            declared.iter().filter(|(name, _)| !VariableClass::Cosmetic.includes(name)).peekable();
        variables.peek()?;
        let mut digester = Digester::new("toki.variables/v1");
        for (name, value) in variables {
            digester.field(name).field(recordable_part(name, value));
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

/// Returns the part of a value that may be digested. Of a database's address, which may hold a
/// password before its host or in its query, that is the host and the path.
fn recordable_part<'a>(name: &str, value: &'a str) -> &'a str {
    if !looks_secret(name) {
        return value;
    }
    let address = value.split_once("://").filter(|_| name.ends_with("DATABASE_URL"));
    let address = address.map_or("", |(_, rest)| rest);
    let has_query_with_at = address.find('?').is_some_and(|at| address[at..].contains('@'));
    let place = address.rsplit('@').next().filter(|_| !has_query_with_at).unwrap_or_default();
    place.split(['?', ';']).next().unwrap_or_default()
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
        assert_eq!(id(&[("CARGO_TERM_COLOR", "always"), ("RUST_BACKTRACE", "1")]), id(&[]));
    }

    #[test]
    fn a_databases_address_counts_without_its_password() {
        for (address, part) in [
            ("postgres://me:p@ss@db:5432/shop?sslpassword=x", "db:5432/shop"),
            ("postgres://db/shop?password=p@ss", ""),
            ("sqlserver://db;password=x", "db"),
            ("host=db password=x", ""),
        ] {
            assert_eq!(recordable_part("TEST_DATABASE_URL", address), part);
        }
        assert_eq!(recordable_part("HOOK_SECRET", "https://example.com/secret"), "");
    }

    #[test]
    fn an_unknown_toolchain_gives_no_identity() {
        assert_eq!(Configuration::default().id(), None);
    }
}
