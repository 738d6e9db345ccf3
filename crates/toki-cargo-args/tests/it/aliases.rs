//! Alias expansion. `toki-cargo` compares the same rules with the real Cargo.

use toki_cargo_args::AliasError;

use crate::{parse, words};

fn expand(line: &str) -> Result<String, AliasError> {
    let definition = |name: &str| {
        Some(words(match name {
            "all" => "c --workspace",
            "deep" => "--locked all --lib",
            "d" | "run" => "test --doc",
            "early" => "-qC elsewhere --config b=1 test",
            "lint" => "clippy -- -Dwarnings",
            "short" => "--config b=1 t",
            "ping" => "pong",
            "pong" => "ping",
            "empty" => "",
            "options" => "-q",
            "nightly" => "+nightly test",
            _ => return None,
        }))
    };
    parse(line).expand_aliases(definition).map(|args| args.words().join(" "))
}

#[test]
fn aliases_expand_recursively_and_never_shadow_a_built_in_command() {
    for (line, expected) in [
        ("+beta -q deep x", "+beta -q c --workspace --lib x"),
        ("d", "test --doc"),
        ("run", "run"),
        ("t", "t"),
        ("lint -Aunused", "clippy -- -Dwarnings -Aunused"),
        ("options test", "-q test"),
    ] {
        assert_eq!(expand(line).as_deref(), Ok(expected), "{line}");
    }
}

#[test]
fn global_options_keep_the_effect_that_they_have_through_the_alias() {
    for (line, expected) in [
        ("-vq --config a=1 early", "-v --config a=1 -q --config b=1 test"),
        ("--config a=1 early --config c=1", "-q test --config a=1 --config c=1"),
        ("-C here -Za d -Zb", "-C here test -Z a --doc -Zb"),
        ("--config a=1 short", "--config a=1 t"),
    ] {
        assert_eq!(expand(line).as_deref(), Ok(expected), "{line}");
    }
}

#[test]
fn an_alias_that_cargo_refuses_is_an_error() {
    assert_eq!(expand("ping"), Err(AliasError::Cycle("ping".to_owned())));
    for name in ["empty", "options", "nightly"] {
        assert_eq!(expand(name), Err(AliasError::NoSubcommand(name.to_owned())));
    }
}
