//! Reads and extends the command line of `cargo test` and `cargo nextest run`.

use toki_cargo::option_values;
use toki_model::{CargoLine, Configuration};

/// Cargo's own arguments, and those after `--`.
pub(super) fn split(args: &[String]) -> (&[String], &[String]) {
    let end = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    (&args[..end], args.get(end + 1..).unwrap_or_default())
}

/// Whether the command stops short of running tests.
pub(super) fn runs_nothing(args: &[String]) -> bool {
    let own = split(args).0;
    own.iter().any(|arg| matches!(&**arg, "--no-run" | "--help" | "--unit-graph"))
        || short_options(own).any(|(letter, _)| letter == 'h')
}

/// What the arguments say of the configuration. nextest has its own name for `--profile`.
pub(super) fn configuration(args: &[String], profile_option: &str) -> Configuration {
    let own = split(args).0;
    let has = |flag: &str| own.iter().any(|arg| arg == flag);
    let release = has("--release") || short_options(own).any(|(letter, _)| letter == 'r');
    let profile = option_values(own, profile_option).pop();
    let profile = profile.unwrap_or(if release { "release" } else { "test" });

    let short = short_options(own).filter(|(letter, _)| *letter == 'F').map(|(_, list)| list);
    let named = (option_values(own, "--features").into_iter().chain(short))
        .flat_map(|list| list.split([',', ' ']))
        .filter(|feature| !feature.is_empty())
        .chain((!has("--no-default-features")).then_some("default"));
    let features = if has("--all-features") { vec!["*"] } else { named.collect() };
    Configuration {
        profile: Some(profile.to_owned()),
        features: features.into_iter().map(str::to_owned).collect(),
        targets: option_values(own, "--target").into_iter().map(str::to_owned).collect(),
        ..Configuration::default()
    }
}

/// Each one-letter option, those in clusters such as `-rFfoo` too, with its value if it takes one.
fn short_options(args: &[String]) -> impl Iterator<Item = (char, &str)> {
    const WITH_VALUE: [char; 8] = ['p', 'F', 'j', 'Z', 'C', 'E', 'P', 'R'];
    args.iter().enumerate().flat_map(move |(index, arg)| {
        let cluster = arg.strip_prefix('-').filter(|rest| !rest.starts_with('-')).unwrap_or("");
        let (flags, valued) = cluster.split_at(cluster.find(WITH_VALUE).unwrap_or(cluster.len()));
        let valued = valued.chars().next().map(|letter| match &valued[1..] {
            "" => (letter, args.get(index + 1).map_or("", String::as_str)),
            value => (letter, value.strip_prefix('=').unwrap_or(value)),
        });
        flags.chars().map(|letter| (letter, "")).chain(valued)
    })
}

/// Adds options behind the user's, where they cannot change how Cargo reports a mistake in those.
pub(super) fn with_options(args: &[String], options: &[&str]) -> Vec<String> {
    insert(args, split(args).0.len(), options)
}

/// Adds the configuration file that overrides all others.
///
/// Cargo forgets a `--config` before the subcommand when there is one after it, so this goes on the
/// side where the user's last one is.
pub(super) fn with_config(args: &[String], file: &str) -> Vec<String> {
    let CargoLine { global, rest, .. } = CargoLine::parse(args);
    let has_config = |args| !option_values(args, "--config").is_empty();
    match has_config(global) && !has_config(rest) {
        true => insert(args, args.len() - rest.len() - 1, &["--config", file]),
        false => with_options(args, &["--config", file]),
    }
}

fn insert(args: &[String], at: usize, options: &[&str]) -> Vec<String> {
    let mut args = args.to_vec();
    args.splice(at..at, options.iter().copied().map(str::to_owned));
    args
}

/// Takes out a long option of Cargo's, and its value.
pub(super) fn without_option(args: &[String], option: &str) -> Vec<String> {
    let mut args = args.to_vec();
    let is_it = |arg: &String| arg.split('=').next() == Some(option);
    while let Some(at) = split(&args).0.iter().position(is_it) {
        let end = at + 1 + usize::from(args[at] == option);
        args.drain(at..end.min(args.len()));
    }
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn one_configuration_has_one_description_however_it_is_spelt() {
        let of = |line| configuration(&words(line), "--profile");
        let expected = of("test --profile release --features a,b");
        for line in ["test -rF a -Fb", "t --release --features=b -F=a name -p r -- --all-features"]
        {
            assert_eq!(of(line), expected, "{line}");
        }
        assert_eq!(of("test -pr"), of("test"));
        for line in
            ["test -r", "test --no-default-features", "test --all-features", "test --target t"]
        {
            assert_ne!(of(line), of("test"), "{line}");
        }
    }

    #[test]
    fn tokis_configuration_comes_after_the_users_and_on_the_same_side() {
        for (line, expected) in [
            ("+beta -q test name -- --config", "+beta -q test name --config F -- --config"),
            ("--config a=1 test", "--config a=1 --config F test"),
            ("test --config=a=1 --lib", "test --config=a=1 --lib --config F"),
        ] {
            assert_eq!(with_config(&words(line), "F"), words(expected));
        }
    }
}
