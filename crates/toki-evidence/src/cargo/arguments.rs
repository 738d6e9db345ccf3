//! Reads the command line of `cargo test` and `cargo nextest run`.

use toki_cargo::CargoArgs;
use toki_model::Configuration;

use crate::Run;

/// The options that select targets other than doctests.
pub(crate) const TARGET_OPTIONS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--test",
    "--tests",
    "--bench",
    "--benches",
    "--example",
    "--examples",
    "--all-targets",
];

/// Returns the arguments with which the runner goes on after a failure.
pub(crate) fn without_fail_fast(args: &CargoArgs) -> CargoArgs {
    let names = ["--fail-fast", "--max-fail", "--no-fail-fast"];
    args.without(|it| names.iter().any(|name| it.is(name))).with_options(&["--no-fail-fast"])
}

/// Returns the arguments to run with: the command's own, unless the plan keeps it from failing fast.
pub(super) fn planned(run: &Run<'_>, args: &CargoArgs) -> CargoArgs {
    if run.suites.runs_to_the_end { without_fail_fast(args) } else { args.clone() }
}

/// Whether the command stops short of running tests.
pub(crate) fn runs_nothing(args: &CargoArgs) -> bool {
    ["--no-run", "--help", "--unit-graph"].iter().any(|option| args.has(option))
}

/// What the arguments say of the configuration.
pub(super) fn configuration(args: &CargoArgs) -> Configuration {
    let named = (args.values("--features").flat_map(|list| list.split([',', ' '])))
        .filter(|feature| !feature.is_empty())
        .chain((!args.has("--no-default-features")).then_some("default"));
    let features = if args.has("--all-features") { vec!["*"] } else { named.collect() };
    Configuration {
        profile: Some(args.profile().unwrap_or("test").to_owned()),
        features: features.into_iter().map(str::to_owned).collect(),
        targets: args.values("--target").map(str::to_owned).collect(),
        ..Configuration::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_configuration_has_one_description_however_it_is_spelt() {
        let of = |line: &str| {
            configuration(&CargoArgs::parse(Vec::from_iter(line.split(' ').map(str::to_owned))))
        };
        let expected = of("test --profile release --features a,b");
        for line in ["test -rF a -Fb", "t --release --features=b -F=a name -p r -- --all-features"]
        {
            assert_eq!(of(line), expected, "{line}");
        }
        assert_eq!(of("test -pr -mrust/Cargo.toml"), of("test"));
        for line in
            ["test -r", "test --no-default-features", "test --all-features", "test --target t"]
        {
            assert_ne!(of(line), of("test"), "{line}");
        }
    }
}
