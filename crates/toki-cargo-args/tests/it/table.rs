//! Compares the option table with the `--help` of the real tools.

use std::{collections::BTreeMap, process::Command};

use toki_cargo_args::{Arity, BUILT_IN_COMMANDS, OptionSpec, Subcommand};

/// The spellings in the table that a tool's help may lack: they are hidden, or in later releases.
const UNLISTED: &[&str] = &[
    "-m",
    "--filter-expr",
    "--nocapture",
    "--allow-dirty",
    "--allow-staged",
    "--allow-no-vcs",
    "--broken-code",
];

/// The options that `cargo clippy --help` lists for use after `--`.
const LINT_LEVELS: [&str; 4] = ["-W /", "-A /", "-D /", "-F /"];

fn output(toolchain: Option<&str>, line: &str) -> String {
    let mut cargo = Command::new("cargo");
    cargo.args(toolchain).args(line.split_whitespace()).env("CARGO_TERM_COLOR", "never");
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Reads each spelling in a help text, with the first long spelling of its option and its arity.
fn options_in(help: &str) -> BTreeMap<String, (String, Arity)> {
    let mut options = BTreeMap::new();
    let mut current = None;
    for line in help.lines() {
        let text = line.trim_start();
        let is_heading = text.starts_with('-') && (2..=6).contains(&(line.len() - text.len()));
        if is_heading && !LINT_LEVELS.iter().any(|level| text.starts_with(level)) {
            let usage = text.split("  ").next().unwrap();
            let arity = match usage.find(['<', '[']) {
                Some(_) if usage.contains("[=") => Arity::AttachedValue,
                Some(_) => Arity::Value,
                None => Arity::Flag,
            };
            let names = usage.split(['<', '[']).next().unwrap().split(',');
            let names: Vec<_> = names.map(|name| name.trim_matches([' ', '.'])).collect();
            let option = ((*names.last().unwrap()).to_owned(), arity);
            options.extend(names.iter().map(|name| ((*name).to_owned(), option.clone())));
            current = Some(option);
        } else if let Some((_, alias)) = text.split_once("[alias: --") {
            options.insert(format!("--{}", alias.trim_end_matches(']')), current.clone().unwrap());
        }
    }
    options
}

#[track_caller]
fn assert_agree(help: &str, table: impl Iterator<Item = &'static OptionSpec>) {
    let mut listed = options_in(help);
    // Some releases take `--timings=html`.
    listed.entry("--timings".to_owned()).and_modify(|(_, arity)| *arity = Arity::AttachedValue);
    let mut known = BTreeMap::new();
    for spec in table {
        for &spelling in spec.spellings {
            if listed.contains_key(spelling) || !UNLISTED.contains(&spelling) {
                let other = known.insert(spelling.to_owned(), (spec.name().to_owned(), spec.arity));
                assert_eq!(other, None, "{spelling} is in the table twice");
            }
        }
    }
    let differences: Vec<_> = (listed.keys().chain(known.keys()))
        .map(|spelling| (spelling, listed.get(spelling), known.get(spelling)))
        .filter(|(_, in_help, in_table)| in_help != in_table)
        .collect();
    assert!(differences.is_empty(), "(option, help, table): {differences:#?}\n{help}");
}

fn check_cargo(toolchain: Option<&str>) {
    assert_agree(&output(toolchain, "--help"), OptionSpec::global());
    for (name, subcommand) in [
        ("build", Subcommand::Build),
        ("check", Subcommand::Check),
        ("test", Subcommand::Test),
        ("bench", Subcommand::Bench),
        ("doc", Subcommand::Doc),
    ] {
        assert_agree(&output(toolchain, &format!("{name} --help")), subcommand.options());
    }
}

#[test]
fn the_table_agrees_with_cargo() {
    check_cargo(None);
}

#[test]
#[ignore = "needs the nightly toolchain"]
fn the_table_agrees_with_nightly_cargo() {
    check_cargo(Some("+nightly"));
}

#[test]
#[ignore = "needs Clippy and rustfmt"]
fn the_table_agrees_with_clippy_and_fmt() {
    let clippy = output(None, "clippy --help") + &output(None, "check --help");
    assert_agree(&clippy, Subcommand::Clippy.options());
    assert_agree(&output(None, "fmt --help"), Subcommand::Fmt.options());
}

#[test]
#[ignore = "needs nextest"]
fn the_table_agrees_with_nextest() {
    assert_agree(&output(None, "nextest run --help"), Subcommand::NextestRun.options());
}

#[test]
fn the_built_in_commands_are_those_that_cargo_lists() {
    // With no folder to search, Cargo finds no external command.
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("--list").env("PATH", "").env("CARGO_HOME", env!("CARGO_TARGET_TMPDIR"));
    let list = String::from_utf8(cargo.output().unwrap().stdout).unwrap();
    let lines = list.lines().skip(1).filter(|line| !line.contains("alias: "));
    let names: Vec<_> = lines.filter_map(|line| line.split_whitespace().next()).collect();
    assert_eq!(names, BUILT_IN_COMMANDS);
}
