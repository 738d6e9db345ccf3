//! Selects which of the user's environment variables are sent with a request, and which of those
//! are for the tests alone.

use std::path::Path;

use globset::Glob;
use toki_model::{Code, Environment, Problem, RequestOptions, Result, VariableClass, looks_secret};

use crate::{event::Warning, inputs::PlanOptions};

/// Returns the variables to send: those of `user` that are always sent or match a pattern, and then
/// those that the options name, each as `NAME` or `NAME=VALUE`.
pub(crate) fn select(
    user: &Environment,
    options: &PlanOptions,
    mut warn: impl FnMut(Warning),
) -> Result<Environment> {
    let (is_env, is_runtime_env) =
        (matcher(&options.env_patterns), matcher(&options.runtime_env_patterns));
    let is_selected = |&(name, value): &(&str, &str)| {
        let classes = [VariableClass::Forwarded, VariableClass::TestOnly];
        let is_automatic = classes.iter().any(|class| class.includes(name)) && !looks_secret(name);
        is_automatic && !Path::new(value).is_absolute() || is_env(name) || is_runtime_env(name)
    };
    let mut sent: Environment = user.iter().filter(is_selected).collect();
    for (option, entries) in [("--env", &options.env), ("--runtime-env", &options.runtime_env)] {
        for entry in entries {
            match entry.split_once('=').or_else(|| Some((entry, user.get(entry)?))) {
                Some(("", _)) => {
                    let hint = format!("write {option} NAME=VALUE");
                    return Err(Problem::new(
                        Code::Usage,
                        format!("{option} was given no name"),
                        hint,
                    ));
                }
                Some((name, value)) => _ = sent.0.insert(name.to_owned(), value.to_owned()),
                None => warn(Warning::VariableNotSet { option, name: entry.clone() }),
            }
        }
    }
    for name in left_behind(user, &sent, options).filter(|name| affects_tests(name)) {
        let is_set_by_rustup = name == "RUSTUP_TOOLCHAIN" && user.get("CARGO").is_some();
        if !is_set_by_rustup {
            warn(Warning::VariableNotSent(name.to_owned()));
        }
    }
    Ok(sent)
}

/// Returns the names of the variables that were not `sent`, and that matter only if the source or its
/// tools read them.
pub(crate) fn possibly_needed(
    user: &Environment,
    sent: &Environment,
    options: &PlanOptions,
) -> Vec<String> {
    let is_open = |name: &&str| !affects_tests(name) && !VariableClass::Local.includes(name);
    left_behind(user, sent, options).filter(is_open).map(str::to_owned).collect()
}

/// Returns the names of the `user`'s variables that were not `sent`, unless that is on purpose.
fn left_behind<'a>(
    user: &'a Environment,
    sent: &'a Environment,
    options: &PlanOptions,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_local = matcher(&options.local_env_patterns);
    user.iter()
        .map(|(name, _)| name)
        .filter(move |name| sent.get(name).is_none() && !is_local(name))
}

fn affects_tests(name: &str) -> bool {
    VariableClass::AffectsTests.includes(name) || VariableClass::TestOnly.includes(name)
}

/// Records in `request` which of the `sent` variables are for the tests alone.
///
/// The first of these decides: `--runtime-env`, the very name in `env`, a match in `runtime-env`,
/// a match in `env`, and being a usual test variable.
pub(crate) fn classify(sent: &Environment, options: &PlanOptions, request: &mut RequestOptions) {
    let (is_env, is_runtime_env) =
        (matcher(&options.env_patterns), matcher(&options.runtime_env_patterns));
    for (name, _) in sent.iter().filter(|(name, _)| !VariableClass::RunTime.includes(name)) {
        let has_flag =
            options.runtime_env.iter().any(|entry| entry.split('=').next() == Some(name));
        let is_named_in_env = options.env_patterns.iter().any(|pattern| pattern.glob() == name);
        let is_usual = VariableClass::TestOnly.includes(name) && !is_env(name);
        if has_flag || !is_named_in_env && is_runtime_env(name) || is_usual {
            request.runtime_env.insert(name.to_owned());
        }
    }
}

/// Returns a function that says whether a name matches any of `patterns`.
fn matcher(patterns: &[Glob]) -> impl Fn(&str) -> bool + use<> {
    let matchers: Vec<_> = patterns.iter().map(Glob::compile_matcher).collect();
    move |name| matchers.iter().any(|matcher| matcher.is_match(name))
}

/// Whether the variable holds compiler flags, which may suit only the platform they were set on.
pub(crate) fn holds_compiler_flags(name: &str) -> bool {
    VariableClass::PlatformSpecific.includes(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_settings_and_test_variables_are_sent_but_local_paths_and_secrets_are_not() {
        let user = Environment::from_iter([
            ("RUSTFLAGS", "-Dwarnings"),
            ("CARGO_PROFILE_DEV_DEBUG", "0"),
            ("CARGO_TARGET_DIR", "/tmp/target"),
            ("CARGO_BUILD_RUSTC_WRAPPER", "sccache"),
            ("GITHUB_TOKEN", "secret"),
            ("SHOP_MODE", "demo"),
            ("PROPTEST_CASES", "9"),
            ("INSTA_TOKEN", "secret"),
            ("NODE_ENV", "test"),
            ("RUST_MIN_STACK", "9"),
        ]);
        let options = PlanOptions {
            env_patterns: vec!["SHOP_*".parse().unwrap()],
            env: vec!["NODE_ENV".to_owned(), "A=b=c".to_owned()],
            ..PlanOptions::default()
        };
        let mut warnings = Vec::new();
        let sent = select(&user, &options, |it| warnings.push(it)).unwrap();
        assert_eq!(
            Vec::from_iter(sent.0.keys()),
            [
                "A",
                "CARGO_PROFILE_DEV_DEBUG",
                "NODE_ENV",
                "PROPTEST_CASES",
                "RUSTFLAGS",
                "SHOP_MODE"
            ]
        );
        assert_eq!(sent.get("A"), Some("b=c"));
        let not_sent = ["INSTA_TOKEN", "RUST_MIN_STACK"];
        assert_eq!(warnings, not_sent.map(|name| Warning::VariableNotSent(name.to_owned())));
    }

    #[test]
    fn the_first_rule_that_matches_a_name_decides_whether_it_is_withheld() {
        let globs = |list: &[&str]| list.iter().map(|it| it.parse().unwrap()).collect();
        let options = PlanOptions {
            env_patterns: globs(&["SHOP_*", "TEST_DATABASE", "FLAGGED", "BLESS", "INSTA_*"]),
            runtime_env_patterns: globs(&["SHOP_SERVER", "TEST_*", "INSTA_UPDATE", "RUST_LOG"]),
            runtime_env: vec!["FLAGGED=1".to_owned(), "TRYCMD".to_owned()],
            ..PlanOptions::default()
        };
        let names = "SHOP_MODE SHOP_SERVER TEST_DATABASE TEST_PORT FLAGGED BLESS INSTA_OUTPUT \
                     INSTA_UPDATE RUST_LOG TRYCMD UPDATE_EXPECT";
        let mut request = RequestOptions::default();
        classify(&names.split(' ').map(|name| (name, "1")).collect(), &options, &mut request);
        assert_eq!(
            Vec::from_iter(&request.runtime_env),
            ["FLAGGED", "INSTA_UPDATE", "SHOP_SERVER", "TEST_PORT", "TRYCMD", "UPDATE_EXPECT"]
        );
    }
}
