//! The variables and files that well-known dependencies read, which a project's own code never names.

use std::{collections::BTreeSet, fs, path::Path};

use toki_model::RelativePath;

/// Crates, or `node`, and the variables that they read. A `*` stands for any end of a name.
const VARIABLES: &[(&[&str], &[&str])] = &[
    (&["bindgen"], &["BINDGEN_EXTRA_CLANG_ARGS*", "CLANG_PATH", "LIBCLANG_PATH"]),
    (&["cc"], &["AR", "CC", "CC_*", "CFLAGS*", "CXX", "CXX_*", "CXXFLAGS*"]),
    (&["chrono", "jiff", "time", "node"], &["TZ"]),
    (&["cmake"], &["CMAKE*"]),
    (&["diesel"], &["DATABASE_URL"]),
    (&["openssl-sys"], &["OPENSSL_*"]),
    (&["pkg-config"], &["PKG_CONFIG*"]),
    (&["pq-sys", "sqlx"], &["PGDATABASE", "PGHOST*", "PGPASS*", "PGPORT", "PGSSL*", "PGUSER"]),
    (&["prost-build"], &["PROTOC*"]),
    (&["pyo3-build-config"], &["PYO3_*"]),
    (&["sqlx"], &["DATABASE_URL", "SQLX_*"]),
];

/// The crates that read settings from variables with names such as `PG__HOST`.
const NESTED_SETTINGS: &[&str] = &["config", "figment"];

/// The same as [`VARIABLES`], and the files or folders that they read.
const PATHS: &[(&[&str], &str)] =
    &[(&["dotenv", "dotenvy"], ".env"), (&["node"], "node_modules"), (&["sqlx"], ".sqlx")];

/// The crates that read Git's tags.
const HISTORY: &[&str] = &["built", "git-testament", "git-version", "shadow-rs", "vergen"];

/// The names of a command's program and of the packages in its `Cargo.lock`.
pub(super) struct Tools(BTreeSet<String>);

impl Tools {
    /// Returns the tools of a `program` that starts in `directory` of the checkout at `root`.
    pub(super) fn of(program: &str, root: &Path, directory: &RelativePath) -> Self {
        let start = directory.below(root).filter(|_| program == "cargo");
        let mut folders =
            start.iter().flat_map(|it| it.ancestors()).take_while(|it| it.starts_with(root));
        let lock = folders
            .find_map(|it| fs::read_to_string(it.join("Cargo.lock")).ok())
            .unwrap_or_default();
        let packages =
            lock.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
        Self(packages.chain([program]).map(str::to_owned).collect())
    }

    /// Returns a tool that reads this variable.
    pub(super) fn reader_of(&self, variable: &str) -> Option<&'static str> {
        let matches = |pattern: &&str| {
            pattern.strip_suffix('*').map_or(variable == *pattern, |it| variable.starts_with(it))
        };
        let is_nested = variable.contains("__") && !variable.starts_with('_');
        VARIABLES
            .iter()
            .filter(|(_, patterns)| patterns.iter().any(matches))
            .find_map(|(tools, _)| self.first_of(tools))
            .or_else(|| self.first_of(NESTED_SETTINGS).filter(|_| is_nested))
    }

    /// Whether a tool reads files or folders of this name.
    pub(super) fn reads(&self, name: &str) -> bool {
        PATHS.iter().any(|(tools, path)| *path == name && self.first_of(tools).is_some())
    }

    /// Returns a tool that reads Git's tags.
    pub(super) fn reader_of_history(&self) -> Option<&'static str> {
        self.first_of(HISTORY)
    }

    fn first_of(&self, tools: &[&'static str]) -> Option<&'static str> {
        tools.iter().copied().find(|tool| self.0.contains(*tool))
    }
}

#[test]
fn a_settings_crate_reads_the_variables_with_nested_names() {
    let tools = |name: &str| Tools([name.to_owned()].into());
    assert_eq!(tools("config").reader_of("PG__HOST"), Some("config"));
    assert_eq!(tools("config").reader_of("__CF_USER_TEXT_ENCODING"), None);
    assert_eq!(tools("serde").reader_of("PG__HOST"), None);
}
