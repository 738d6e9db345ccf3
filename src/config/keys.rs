//! The keys of `toki.toml`, described once for hints, `toki init` and the reference.

/// The description of one key.
pub(crate) struct Key {
    pub(crate) name: &'static str,
    /// An example value, as TOML.
    pub(crate) example: &'static str,
    /// What the key does, in sentences for the user.
    pub(crate) meaning: &'static str,
}

const fn key(name: &'static str, example: &'static str, meaning: &'static str) -> Key {
    Key { name, example, meaning }
}

/// Every key, in the order in which the template and the reference list them.
#[rustfmt::skip]
pub(crate) const KEYS: &[Key] = &[
    key("project", r#""shop""#, "Checkouts of one project share workspaces and test history. By default, clones agree on a name."),
    key("env", r#"["DATABASE_URL", "SHOP_*"]"#, "Variables to send when they are set. A command inherits no others."),
    key("runtime-env", r#"["SHOP_TEST_SERVER"]"#, "Variables to send when they are set, for the tests but not for the build. A new value rebuilds nothing."),
    key("local-env", r#"["SHOP_THEME"]"#, "Variables to leave behind with no warning, although the source names them."),
    key("include", r#"["fixtures/generated"]"#, "Paths to send although Git ignores them."),
    key("verbatim", r#"["tests/fixtures"]"#, "Paths to send byte for byte, although Git would change their line endings."),
    key("history", "true", "Send the commit's ancestors and the tags, for a build that runs `git describe`."),
    key("allow", r#"["cargo xtask", "npm test"]"#, "Further commands that the background worker may run, by their first words. A fleet's workers have their own --allow."),
    key("timeout", r#""20m""#, "How long a command may run; 1h by default."),
    key("queue-timeout", r#""5m""#, "How long a request may wait for a worker; 1h by default."),
    key("platform", r#""linux-x86_64""#, "The platform to run on. A list makes one request for each."),
    key("worker", r#""class:large""#, "Which workers may take a request: a name, or `class:LABEL`."),
    key("toolchain-digest", r#""0000000000000000000000000000000000000000000000000000000000000000""#, "Run only with the tools of this digest, which `toki toolchain show` prints."),
    key("cpus", "4", "Limit the number of CPUs that a command may use."),
    key("memory", r#""8GiB""#, "Limit a command's memory."),
    key("tasks", "2000", "Limit the number of a command's processes and threads."),
    key("fresh", "true", "Always run in a new workspace, which is deleted afterwards."),
    key("warm", "true", "Run in a warm workspace, which keeps its build output, even for a commit. It excludes `fresh`."),
    key("keep", r#"["target/criterion"]"#, "Ignored paths that a warm workspace keeps between runs, from the repository's root."),
    key("fixed-path", "false", "Run at the workspace's real path, in no mount namespace, for tests that need sudo or Docker. A new workspace then compiles more."),
    key("artifact", r#"["reports/**/*.xml"]"#, "Files to keep and fetch after a run."),
    key("pull", "true", "Keep and fetch Cargo's final outputs."),
    key("out", r#""dist""#, "Where artefacts go, from the repository's root; `target/toki/OS-ARCH` by default."),
    key("require-tests", r#""required-tests.json""#, "A JSON file that lists the tests that must run and pass. `select` is another name for this key."),
    key("plain-suites", r#"["shop::cli"]"#, "Globs of suites to start exactly as Cargo does, for tests that read their arguments, close descriptors or start themselves again."),
    key("parallel", "true", "Run the test binaries and doctests of `cargo test` at once."),
    key("shards", "4", "Spread the tests of `cargo test` and nextest over this many workers."),
    key("serial-suites", r#"["shop::db*"]"#, "Globs of suites that never overlap one another under `parallel` or `shards`, such as those that share a database."),
    key("quarantine", r#"[{ suite = "shop::cart", name = "rounds", reason = "races with the clock", until = 2030-01-31 }]"#, "Tests that are known to fail, which `--allow-quarantined` excuses. Each can also be a `[[quarantine]]` table."),
    key("allow-no-tests", "true", "Exit 0 when no test ran. The verdict stays `no-tests`."),
    key("max-files", "1000000", "The most files that a source may have; 500,000 by default."),
    key("max-size", r#""20GiB""#, "The most bytes that a source may have; 10GiB by default."),
];

/// Returns a `toki.toml` that explains every key and sets none.
pub(crate) fn template() -> String {
    let heading = "# Toki's defaults for this repository. The command line wins over them.\n\
                   # Every key is optional: take the # off a line to set it.\n";
    KEYS.iter().fold(heading.to_owned(), |text, Key { name, example, meaning }| {
        format!("{text}\n# {meaning}\n#{name} = {example}\n")
    })
}
