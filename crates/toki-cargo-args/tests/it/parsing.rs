//! Parsing and editing command lines.

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use toki_cargo_args::{Arity, CargoArgs, OptionSpec, Subcommand};

use crate::{parse, words};

#[test]
fn every_spelling_of_an_option_gives_its_value() {
    for line in [
        "test --manifest-path x",
        "+nightly -qZ flag t --manifest-path=x",
        "test -m x -- -m y",
        "test -mx",
        "test -m=x",
        "test -j -1 -qm x",
        "test --package -rmx",
        "test --unknown -m x",
        "test -ym x",
        "clippy -m x",
        "nextest run -E -m --manifest-path x",
    ] {
        assert_eq!(parse(line).value("--manifest-path"), Some("x"), "{line}");
    }
    for line in ["test -pm x", "test -- -m x", "test --manifest-paths=x"] {
        assert_eq!(parse(line).value("--manifest-path"), None, "{line}");
    }
}

#[test]
fn a_letter_means_what_it_does_to_the_subcommand() {
    assert_eq!(parse("test -mrust/Cargo.toml").profile(), None);
    assert_eq!(parse("test -qr").profile(), Some("release"));
    assert_eq!(parse("nextest run -P ci").profile(), None);
    assert_eq!(parse("nextest r --cargo-profile dist").profile(), Some("dist"));
}

#[test]
fn only_the_config_values_that_take_effect_are_listed() {
    for (line, expected) in [
        ("--config a --config b test -- --config c", "a b"),
        ("--config a test --config b", "b"),
        ("--config a t --config b", "a b"),
        ("--config a clippy", ""),
        ("--config a nextest run --config b", "b"),
    ] {
        assert_eq!(Vec::from_iter(parse(line).config_values()), words(expected), "{line}");
    }
}

#[test]
fn an_added_config_comes_last_and_keeps_the_others_in_effect() {
    for (line, expected) in [
        ("+beta -q test name -- --config", "+beta -q test name --config F -- --config"),
        ("--config a=1 test", "--config a=1 --config F test"),
        ("test --config=a=1 --lib", "test --config=a=1 --lib --config F"),
        ("--config a=1 nextest run", "--config a=1 nextest run --config F"),
    ] {
        assert_eq!(parse(line).with_config("F").words(), words(expected));
    }
}

#[test]
fn an_unknown_option_may_have_a_value() {
    for line in ["test --new /x", "test --new=/x", "test -qy/x", "test -y /x", "--new=/x test"] {
        let args = parse(line);
        assert_eq!(args.unknown_option().unwrap().possible_input_path(), Some("/x"), "{line}");
    }
    for (line, is_in_doubt) in [
        ("--new test run", true),
        ("-qy test -- run", true),
        ("--new test --lib", false),
        ("--new=1 test run", false),
        ("--new -q test run", false),
        ("test --new x run", false),
    ] {
        assert_eq!(parse(line).option_hiding_subcommand().is_some(), is_in_doubt, "{line}");
    }
}

/// An option of the table, and its value if it takes one.
type Use = (&'static str, Option<String>);

/// Writes options in spellings that `choices` pick, joining letters into clusters at times.
fn spell(
    table: &[&'static OptionSpec],
    choices: &[(Index, Index, u8, String)],
    line: &mut Vec<String>,
) -> Vec<Use> {
    let mut is_cluster_open = false;
    let mut uses = Vec::new();
    for (option, spelling, style, value) in choices {
        let spec = *option.get(table);
        let spelling = *spelling.get(spec.spellings);
        let is_short = !spelling.starts_with("--");
        match line.last_mut() {
            Some(cluster) if is_short && is_cluster_open && style & 4 != 0 => {
                cluster.push_str(&spelling[1..]);
            }
            _ => line.push(spelling.to_owned()),
        }
        match (spec.arity, style & 3) {
            (Arity::Flag, _) => {}
            (Arity::Value, 0) => line.push(value.clone()),
            (Arity::Value, 1) if is_short => line.last_mut().unwrap().push_str(value),
            _ => line.last_mut().unwrap().push_str(&format!("={value}")),
        }
        is_cluster_open = is_short && spec.arity == Arity::Flag;
        uses.push((spec.name(), (spec.arity != Arity::Flag).then(|| value.clone())));
    }
    uses
}

fn uses_in(args: &CargoArgs) -> Vec<Use> {
    args.options().iter().map(|it| (it.spec.unwrap().name(), it.value.clone())).collect()
}

fn choices() -> impl Strategy<Value = Vec<(Index, Index, u8, String)>> {
    prop::collection::vec(
        (any::<Index>(), any::<Index>(), 0..8u8, "(test|[mré/][-=mq ]{0,3})"),
        0..7,
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn options_are_read_and_edited_alike_in_any_spelling(
        (name, subcommand) in select(&[
            ("b", Subcommand::Build),
            ("test", Subcommand::Test),
            ("clippy", Subcommand::Clippy),
            ("fmt", Subcommand::Fmt),
            ("nextest run", Subcommand::NextestRun),
        ][..]),
        before in choices(),
        after in choices(),
        prefers_letters: bool,
    ) {
        let is_drawn = |spec: &&OptionSpec| !prefers_letters || spec.spellings.iter().any(|it| it.len() == 2);
        let mut line = words("+nightly");
        let mut uses = spell(&Vec::from_iter(OptionSpec::global().filter(is_drawn)), &before, &mut line);
        line.extend(words(name));
        uses.extend(spell(&Vec::from_iter(subcommand.options().filter(is_drawn)), &after, &mut line));
        line.extend(words("-- -m x"));

        let args = CargoArgs::parse(line);
        prop_assert_eq!(args.subcommand(), Some(subcommand));
        prop_assert_eq!(args.trailing_words(), words("-m x"));
        prop_assert_eq!(&uses_in(&args), &uses);

        let renamed = uses.iter().map(|(name, value)| (*name, value.as_ref().map(|_| "new".to_owned())));
        prop_assert_eq!(uses_in(&args.with_values(|_| Some("new".to_owned()))), Vec::from_iter(renamed));
        if let Some(&(unwanted, _)) = uses.last() {
            uses.retain(|(name, _)| *name != unwanted);
            prop_assert_eq!(uses_in(&args.without(|option| option.is(unwanted))), uses);
        }
    }

    #[test]
    fn any_words_are_parsed_and_expanded_without_a_panic_or_a_loss(
        line in prop::collection::vec("[-+]{0,2}(Z|C|q|m|é|=|1|config|test|x){0,3}", 0..7),
        alias in prop::collection::vec("-{0,2}(Z|C|q|é|config|test|t){0,2}", 0..4),
    ) {
        let args = CargoArgs::parse(line.clone());
        prop_assert_eq!(args.words(), &line);
        prop_assert_eq!(args.with_config("F").words().len(), line.len() + 2);
        prop_assert!(args.without(|_| true).words().len() <= line.len());
        if let Ok(expanded) = args.expand_aliases(|name| (name == "x").then(|| alias.clone())) {
            prop_assert!(args.subcommand_name() == Some("x") || expanded == args);
        }
    }
}

#[test]
fn a_value_of_an_option_is_no_positional_word() {
    let words = "test -p shop --lib adds -Ffast --jobs=2 -- --exact other";
    let args = CargoArgs::parse(Vec::from_iter(words.split(' ').map(str::to_owned)));
    assert_eq!(Vec::from_iter(args.positional_words()), ["adds"]);
}
