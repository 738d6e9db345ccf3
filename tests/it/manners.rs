//! Every command respects `NO_COLOR`, a narrow terminal and a closed pipe.

use crate::fixture::{Lab, ProcessOutput, on_terminal};

/// The commands that print only tables, and so must fit any terminal.
const TABLE_COMMANDS: &[&str] =
    &["list", "workers", "tests list", "tests history passes", "tests slow"];
/// The commands whose lines may be wider than the terminal.
const OTHER_COMMANDS: &[&str] = &[
    "--help",
    "show last",
    "show last --junit",
    "failures last",
    "wait last",
    "logs last",
    "cancel last",
    "receipt last",
    "artifacts last",
    "apply last",
    "source --files",
    "outbox pending",
    "tests flaky",
    "tests failing",
    "stress --runs 1 cargo test",
    "toolchain show",
    "cas verify",
    "logout",
    "init",
    "doctor",
    "shim install",
    "shim uninstall",
    "completions bash",
    "version",
    // Not `cargo test`: libtest ignores the variable, under Cargo alone too.
    "cargo check",
];

#[test]
fn commands_respect_no_color_a_narrow_terminal_and_a_closed_pipe() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library("#[test] fn passes() {}"));
    let has_colour = |shown: &str| {
        let mut sequences = shown.split("\x1b[").skip(1);
        sequences.any(|it| {
            it.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m')
        })
    };
    for line in ["--help", "cargo test", "logs last"] {
        assert!(has_colour(&on_terminal(toki.command(line), 80)), "{line}");
    }

    let colourless = toki.with("NO_COLOR", "1");
    for line in ["logs last"].iter().chain(TABLE_COMMANDS).chain(OTHER_COMMANDS) {
        let shown = on_terminal(colourless.command(line), 40);
        assert!(!has_colour(&shown), "{line}: {shown:?}");
        let fits = shown.lines().all(|it| it.chars().count() <= 40);
        assert!(fits || !TABLE_COMMANDS.contains(line), "{line}\n{shown}");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = toki.command(line);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(ProcessOutput::from(command.output().unwrap()).status, Some(0), "{line}");
    }
}
