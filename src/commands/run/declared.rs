//! Which of the user's variables go with a request.

use std::{collections::BTreeMap, env, path::Path};

use globset::Glob;
use toki_model::{Code, Environment, Platform, Problem, Result};

use crate::console::Console;

/// Declared whenever they are set. Cargo's settings that name a program or a folder are not here.
const AUTOMATIC: &[&str] = &[
    "*RUSTFLAGS",
    "*RUSTDOCFLAGS",
    "RUST_BACKTRACE",
    "RUST_LIB_BACKTRACE",
    "RUST_LOG",
    "RUST_TEST_THREADS",
    "CARGO_PROFILE_*",
    "CARGO_INCREMENTAL",
    "CARGO_BUILD_INCREMENTAL",
    "CARGO_BUILD_JOBS",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_WARNINGS",
    "CARGO_TERM_*",
    "NO_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
];

/// They change what tests do, so leaving one behind is worth a warning.
const WELL_KNOWN: &[&str] = &[
    "PROPTEST_*",
    "INSTA_*",
    "QUICKCHECK_*",
    "RUST_TEST_*",
    "RUST_MIN_STACK",
    "RUSTC_BOOTSTRAP",
    "RUSTUP_TOOLCHAIN",
    "TRYBUILD",
    "UPDATE_EXPECT",
    "SNAPSHOTS",
    "NEXTEST_RETRIES",
    "NODE_ENV",
    "NODE_OPTIONS",
];

/// `patterns` come from `toki.toml`, and `flags` from `--env`.
pub(super) fn environment(
    console: Console,
    patterns: &[Glob],
    flags: &[String],
) -> Result<Environment> {
    let set = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let (declared, warnings) = choose(&set.collect(), patterns, flags)?;
    warnings.iter().for_each(|warning| console.warn(warning));
    Ok(declared)
}

fn choose(
    set: &BTreeMap<String, String>,
    patterns: &[Glob],
    flags: &[String],
) -> Result<(Environment, Vec<String>)> {
    let patterns: Vec<_> = patterns.iter().map(Glob::compile_matcher).collect();
    let is_wanted = |(name, value): &(&String, &String)| {
        (is_among(name, AUTOMATIC) && !Path::new(value).is_absolute())
            || patterns.iter().any(|pattern| pattern.is_match(name))
    };
    let mut declared: Environment = set.iter().filter(is_wanted).collect();
    let mut warnings = Vec::new();
    for flag in flags {
        match flag.split_once('=').or_else(|| Some((flag, set.get(flag)?))) {
            Some(("", _)) => {
                return Err(Problem::new(
                    Code::Usage,
                    "--env was given no name",
                    "write --env NAME=VALUE",
                ));
            }
            Some((name, value)) => _ = declared.0.insert(name.to_owned(), value.to_owned()),
            None => warnings.push(format!("--env names {flag}, which is not set here")),
        }
    }
    let left_behind =
        (set.keys().filter(|name| is_among(name, WELL_KNOWN) && declared.get(name).is_none()))
            // Under Cargo, it is rustup that has set it.
            .filter(|name| *name != "RUSTUP_TOOLCHAIN" || !set.contains_key("CARGO"));
    warnings.extend(left_behind.map(|name| {
        format!(
            "{name} is set here but is not sent; pass --env {name}, or add it to `env` in toki.toml"
        )
    }));
    Ok((declared, warnings))
}

/// A `*` stands for any start or any end.
fn is_among(name: &str, list: &[&str]) -> bool {
    list.iter().any(|entry| match entry.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == *entry,
    })
}

pub(super) fn warn_of_crossing(console: Console, declared: &Environment, ran_on: Option<Platform>) {
    let Some(platform) = ran_on.filter(|&platform| Platform::host() != Ok(platform)) else {
        return;
    };
    for (name, _) in
        declared.iter().filter(|(name, _)| is_among(name, &["*RUSTFLAGS", "*RUSTDOCFLAGS"]))
    {
        console.warn(format_args!(
            "{name} was set on this platform and went to {platform}, where it may not fit"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_settings_travel_local_paths_stay_and_test_variables_are_pointed_out() {
        let set = [
            ("RUSTFLAGS", "-Dwarnings"),
            ("CARGO_PROFILE_DEV_DEBUG", "0"),
            ("CARGO_TARGET_DIR", "/tmp/target"),
            ("CARGO_BUILD_RUSTC_WRAPPER", "sccache"),
            ("GITHUB_TOKEN", "secret"),
            ("SHOP_MODE", "demo"),
            ("PROPTEST_CASES", "9"),
            ("INSTA_UPDATE", "always"),
        ];
        let set = set.into_iter().collect::<Environment>().0;
        let flags = ["INSTA_UPDATE".to_owned(), "A=b=c".to_owned()];
        let (declared, warnings) = choose(&set, &["SHOP_*".parse().unwrap()], &flags).unwrap();
        assert_eq!(
            Vec::from_iter(declared.0.keys()),
            ["A", "CARGO_PROFILE_DEV_DEBUG", "INSTA_UPDATE", "RUSTFLAGS", "SHOP_MODE"]
        );
        assert_eq!(declared.get("A"), Some("b=c"));
        assert!(
            matches!(&warnings[..], [only] if only.starts_with("PROPTEST_CASES is set here")),
            "{warnings:?}"
        );
    }
}
