//! Generates the pages of `docs/reference` from the code, and tests that the files are up to date.

use std::{env, fs, path::Path};

use clap::{Arg, Command, CommandFactory};
use toki_model::Code;

use crate::{
    cli::{Cli, GROUPS, examples},
    config::KEYS,
};

const NOTICE: &str = "<!-- Written by `cargo xtask reference`. Edit the code, not this page. -->";

#[test]
fn the_references_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference");
    for (name, text) in [
        ("commands.md", commands()),
        ("configuration.md", configuration()),
        ("errors.md", errors()),
    ] {
        let (path, text) = (folder.join(name), format!("{NOTICE}\n\n{text}"));
        if env::var_os("TOKI_WRITE_REFERENCE").is_some() {
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(&path).unwrap().lines().eq(text.lines());
        assert!(is_current, "{} is stale; run `cargo xtask reference`", path.display());
    }
}

/// Renders `commands.md`, with the commands in the groups of `toki --help`.
fn commands() -> String {
    let mut text = "# Commands\n".to_owned();
    let toki = Cli::command();
    describe(&toki, &[], &mut text);
    for group in GROUPS {
        text += &format!("\n## {}\n", group.heading);
        for command in group.commands(&toki) {
            describe_all(command, &[command.get_name()], &mut text);
        }
    }
    text
}

/// Appends the sections of the command at `path` and of its subcommands to `text`.
fn describe_all(command: &Command, path: &[&str], text: &mut String) {
    describe(command, path, text);
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        describe_all(inner, &[path, &[inner.get_name()]].concat(), text);
    }
}

/// Appends the section of the command at `path` to `text`, without its subcommands.
fn describe(command: &Command, path: &[&str], text: &mut String) {
    let name = [&["toki"], path].concat().join(" ");
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    let level = if path.is_empty() { "##" } else { "###" };
    *text += &format!("\n{level} `{name}`\n\n{}.\n", about.trim_end_matches('.'));
    *text += &format!("\n```\n{}\n```\n", examples(path).join("\n"));

    // The options of a run are listed once, with `toki` itself.
    let is_repeated = |it: &&Arg| {
        !path.is_empty() && !it.is_positional() && it.get_help_heading() == Some("Run options")
    };
    let shown = command.get_arguments().filter(|it| !it.is_hide_set());
    let (repeated, own): (Vec<_>, Vec<_>) = shown.partition(is_repeated);
    if !own.is_empty() {
        *text += &table(["Argument", "Meaning"], own.into_iter().map(argument));
    }
    if !repeated.is_empty() {
        *text += "\nIt also takes the run options of [`toki`](#toki).\n";
    }
}

/// Returns an argument's table row: its syntax and its help.
fn argument(it: &Arg) -> [String; 2] {
    let value = it.get_action().takes_values().then(|| {
        it.get_value_names().map_or(it.get_id().as_str().to_uppercase(), |names| names.join(" "))
    });
    let words: Vec<_> =
        it.get_long().map(|long| format!("--{long}")).into_iter().chain(value).collect();
    let mut meaning = it.get_help().map(ToString::to_string).unwrap_or_default();
    assert!(!meaning.is_empty(), "{words:?} needs a line of help");
    if let [default] = it.get_default_values() {
        meaning += &format!(" [default: {}]", default.display());
    }
    [format!("`{}`", words.join(" ")), meaning]
}

/// Renders `configuration.md`.
fn configuration() -> String {
    let keys =
        KEYS.iter().map(|it| [format!("`{} = {}`", it.name, it.example), it.meaning.to_owned()]);
    format!(
        "# Configuration\n\n## `toki.toml`\n\nThis file is at the repository's root. The command line overrides it, \
         and `toki init` writes one.\n{}\n## Variables\n\nAn empty variable counts as unset.\n{}",
        table(["Key, with an example", "Meaning"], keys),
        table(["Variable", "Meaning"], variables()),
    )
}

/// Returns a table row for each constant in `variables.rs`: the variable's name and doc comment.
fn variables() -> Vec<[String; 2]> {
    let (mut rows, mut comment) = (Vec::new(), Vec::new());
    for line in include_str!("variables.rs").lines() {
        if let Some(text) = line.strip_prefix("/// ") {
            comment.push(text);
            continue;
        }
        if let Some(name) = line.split('"').nth(1).filter(|_| line.contains(" const ")) {
            rows.push([format!("`{name}`"), comment.join(" ")]);
        }
        comment.clear();
    }
    rows
}

/// Renders `errors.md`.
fn errors() -> String {
    let mut codes = Code::KNOWN.to_vec();
    codes.sort_unstable();
    let rows = codes.into_iter().map(|(code, meaning)| [format!("`{code}`"), meaning.to_owned()]);
    format!(
        "# Error codes\n\nAn error is `{{\"error\":{{\"code\",\"message\",\"hint\"}}}}`, and a request that did not \
         complete has a `code` in its summary.\nCodes never change; a newer Toki may add some.\n{}",
        table(["Code", "Meaning"], rows),
    )
}

/// Renders a Markdown table of two columns.
fn table(header: [&str; 2], rows: impl IntoIterator<Item = [String; 2]>) -> String {
    let row = |cells: [String; 2]| {
        format!("| {} |\n", cells.map(|it| it.replace('|', r"\|")).join(" | "))
    };
    let rows: String = rows.into_iter().map(row).collect();
    format!("\n{}|---|---|\n{rows}", row(header.map(String::from)))
}
