//! Tests `toki init`, shell completions and `--help`.

use std::fs;

use crate::fixture::{Lab, ProcessOutput, isolated_command};

#[test]
fn init_writes_at_the_root_and_keeps_existing_files() {
    let lab = Lab::new();
    let repo = lab.library("");
    let toki = lab.home("user").within(repo.0.join("src"));
    lab.home("user").assert_fails_with("init", "not_a_repository");

    let offered = toki.run("init").succeeded().stdout;
    assert!(repo.read("toki.toml").contains("\n#timeout = ") && !repo.0.join("AGENTS.md").exists());
    toki.run("source").succeeded();

    repo.write("toki.toml", "not even TOML");
    repo.write("AGENTS.md", "# Ours");
    for is_first in [true, false] {
        let done = toki.json("init --agents");
        assert!(done["created"] == false && done["agentsAdded"] == is_first, "{done}");
        assert_eq!(repo.read("toki.toml"), "not even TOML");
        assert_eq!(repo.read("AGENTS.md"), format!("# Ours\n\n{offered}"));
    }
}

#[test]
fn bash_completes_programs_commands_and_options_but_nothing_hidden() {
    let lab = Lab::new();
    let toki = lab.home("user");
    fs::write(lab.path("toki.bash"), toki.run("completions bash").succeeded().stdout).unwrap();
    let complete = |before: &str, typed: &str| {
        let script = r#"source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                        _toki toki "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}""#;
        let mut bash = isolated_command("bash");
        bash.args(["-c", script]).arg(lab.path("toki.bash")).args(before.split(' ')).arg(typed);
        ProcessOutput::from(bash.output().unwrap()).stdout.trim().to_owned()
    };
    assert_eq!(complete("toki", "car"), "cargo");
    assert_eq!(complete("toki tests", "fl"), "flaky");
    assert_eq!(complete("toki logs", "--f"), "--follow");
    assert_eq!(complete("toki", "_") + &complete("toki", "--te"), "");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(toki.run(&format!("completions {shell}")).succeeded().stdout.contains("flaky"));
    }
}

#[test]
fn help_ends_with_examples_at_every_level() {
    let lab = Lab::new();
    for (line, example) in
        [("--help", "toki cargo test"), ("help shim install", "toki shim install")]
    {
        let help = lab.home("user").run(line).succeeded().stdout;
        assert!(help.contains(&format!("Examples:\n  {example}\n")), "{help}");
    }
}

#[test]
fn help_lists_each_command_once_under_its_group() {
    let help = Lab::new().home("user").run("--help").succeeded().stdout;
    assert!(help.contains("\n\nTest history:\n  tests "), "{help}");
    assert_eq!(help.matches("\n  doctor ").count(), 1, "{help}");
    assert!(help.contains("\nRun options:\n") && !help.contains("__background"), "{help}");
}
