//! Selects which of the user's environment variables are sent with a request.

use std::path::Path;

use globset::Glob;
use toki_model::{Code, Environment, Problem, Result, VariableClass};

use crate::event::Warning;

/// Returns the variables to send: those of `user` that are always sent or match `patterns`, and
/// then the `explicit` ones, each `NAME` or `NAME=VALUE`.
pub(crate) fn select(
    user: &Environment,
    patterns: &[Glob],
    explicit: &[String],
    mut warn: impl FnMut(Warning),
) -> Result<Environment> {
    let patterns: Vec<_> = patterns.iter().map(Glob::compile_matcher).collect();
    let is_selected = |&(name, value): &(&str, &str)| {
        (VariableClass::Forwarded.includes(name) && !Path::new(value).is_absolute())
            || patterns.iter().any(|pattern| pattern.is_match(name))
    };
    let mut sent: Environment = user.iter().filter(is_selected).collect();
    for entry in explicit {
        match entry.split_once('=').or_else(|| Some((entry, user.get(entry)?))) {
            Some(("", _)) => {
                let hint = "write --env NAME=VALUE";
                return Err(Problem::new(Code::Usage, "--env was given no name", hint));
            }
            Some((name, value)) => _ = sent.0.insert(name.to_owned(), value.to_owned()),
            None => warn(Warning::VariableNotSet(entry.clone())),
        }
    }
    for (name, _) in user.iter() {
        let is_set_by_rustup = name == "RUSTUP_TOOLCHAIN" && user.get("CARGO").is_some();
        if VariableClass::AffectsTests.includes(name)
            && sent.get(name).is_none()
            && !is_set_by_rustup
        {
            warn(Warning::VariableNotSent(name.to_owned()));
        }
    }
    Ok(sent)
}

/// Whether the variable holds compiler flags, which may suit only the platform they were set on.
pub(crate) fn holds_compiler_flags(name: &str) -> bool {
    VariableClass::PlatformSpecific.includes(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_settings_are_sent_local_paths_are_not_and_test_variables_get_a_warning() {
        let user = Environment::from_iter([
            ("RUSTFLAGS", "-Dwarnings"),
            ("CARGO_PROFILE_DEV_DEBUG", "0"),
            ("CARGO_TARGET_DIR", "/tmp/target"),
            ("CARGO_BUILD_RUSTC_WRAPPER", "sccache"),
            ("GITHUB_TOKEN", "secret"),
            ("SHOP_MODE", "demo"),
            ("PROPTEST_CASES", "9"),
            ("INSTA_UPDATE", "always"),
        ]);
        let patterns = ["SHOP_*".parse().unwrap()];
        let explicit = ["INSTA_UPDATE".to_owned(), "A=b=c".to_owned()];
        let mut warnings = Vec::new();
        let sent = select(&user, &patterns, &explicit, |it| warnings.push(it)).unwrap();
        assert_eq!(
            Vec::from_iter(sent.0.keys()),
            ["A", "CARGO_PROFILE_DEV_DEBUG", "INSTA_UPDATE", "RUSTFLAGS", "SHOP_MODE"]
        );
        assert_eq!(sent.get("A"), Some("b=c"));
        assert_eq!(warnings, [Warning::VariableNotSent("PROPTEST_CASES".to_owned())]);
    }
}
