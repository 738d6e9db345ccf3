//! Describes how a suite was built and started, so that history compares only like with like.

use std::path::Path;

use toki_cargo::{CargoArgs, Subcommand};
use toki_model::{Digest, Digester};

/// nextest's options that change how a test runs.
const NEXTEST_OPTIONS: [&str; 6] = [
    "--profile",
    "--config-file",
    "--tool-config-file",
    "--test-threads",
    "--no-capture",
    "--tracer",
];

/// Returns the digest of the words that describe a suite's start.
pub(crate) fn digest(words: impl IntoIterator<Item: AsRef<[u8]>>) -> Digest {
    Digester::new("toki.suite-start/v1").fields(words).finish()
}

/// Returns the hash in the path of something that Cargo built, or else the whole path.
///
/// Cargo derives it from the features, profile, target and compiler that it resolved, for that unit
/// and for all that it depends on. It is the same in every workspace.
pub(crate) fn unit_hash(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_hash = |word: &&str| word.len() == 16 && word.bytes().all(|it| it.is_ascii_hexdigit());
    path.rsplit(['-', '.', '/', '\\']).find(is_hash).unwrap_or(&path).to_owned()
}

/// Returns the runner of a Cargo command, and its options that bear on every suite but are in no
/// [`unit_hash`].
pub(crate) fn of_cargo(args: &CargoArgs) -> Vec<String> {
    let is_nextest = args.subcommand() == Some(Subcommand::NextestRun);
    let mut words = vec![if is_nextest { "nextest" } else { "cargo test" }.to_owned()];
    let settings = args.config_values().filter(|value| !value.trim_start().starts_with("term."));
    words.extend(settings.chain(args.values("-Z")).map(str::to_owned));
    for name in NEXTEST_OPTIONS.into_iter().filter(|name| is_nextest && args.has(name)) {
        words.extend([name].into_iter().chain(args.values(name)).map(str::to_owned));
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_units_hash_is_found_in_either_layout() {
        for path in [
            "/w/aaaaaaaaaaaaaaaa/target/debug/deps/shop-0123456789abcdef",
            r"C:\target\debug\deps\shop-0123456789abcdef.exe",
            "shop=/target/debug/build/shop/0123456789abcdef/out/libshop.rlib",
        ] {
            assert_eq!(unit_hash(path.as_ref()), "0123456789abcdef");
        }
    }

    #[test]
    fn options_count_unless_they_only_select_or_print() {
        let of = |line: &str| {
            of_cargo(&CargoArgs::parse(Vec::from_iter(line.split(' ').map(str::to_owned))))
        };
        assert_eq!(
            of("test -q -p a --lib name --no-fail-fast --config term.color='never'"),
            of("t")
        );
        assert_eq!(of("nextest run --status-level all --retries 2 -E all()"), of("nextest r"));
        for line in ["nextest run", "test --config env.MODE='a'"] {
            assert_ne!(of(line), of("test"));
        }
        assert_ne!(of("nextest run -j1"), of("nextest run"));
    }
}
