//! Output looks like local Cargo's: it is live, coloured and has local paths. A slow reader cannot
//! stall the run.

use std::{path::Path, process::Stdio};

use serde_json::Value;

use crate::fixture::{Lab, ProcessOutput, isolated_command, on_terminal};

#[test]
fn a_terminal_gets_colour_and_a_pipe_none() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library("#[test] fn passes() {}"));

    let shown = on_terminal(toki.command("--quiet cargo test"), 80);
    let coloured = |word| shown.lines().any(|line| line.contains(word) && line.contains('\x1b'));
    assert!(coloured("Finished") && coloured("test passes"), "{shown:?}");
    for ran in [toki.run("logs last"), toki.run("cargo test")] {
        assert!(
            ran.stdout.contains("test passes ... ok") && ran.stderr.contains("Finished"),
            "{ran}"
        );
        assert!(!ran.stdout.contains('\x1b') && !ran.stderr.contains('\x1b'), "{ran}");
    }
}

#[test]
fn quiet_output_equals_local_cargos() {
    let lab = Lab::new();
    let repo = lab.library("fn unused() {}\n#[test] fn fails() { println!(\"why\"); panic!() }");
    let remote = lab.home("user").within(&repo).run("--quiet cargo test");
    let local = ProcessOutput::from(
        isolated_command("cargo").arg("test").current_dir(&repo).output().unwrap(),
    );

    let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let comparable = |ran: &ProcessOutput| {
        let lines = ran
            .stderr
            .lines()
            .filter(|line| !line.contains("Blocking waiting") && !line.contains("Finished"));
        (ran.status, without_digits(&ran.stdout), lines.collect::<Vec<_>>().join("\n"))
    };
    assert_eq!(comparable(&remote), comparable(&local));
}

#[test]
fn json_messages_stay_valid_and_have_local_paths() {
    let lab = Lab::new();
    let repo = lab.library("fn unused() {}");
    let odd = lab.path("a \"quoted\" folder");
    std::fs::rename(&repo, &odd).unwrap();
    let ran = lab.home("user").within(&odd).run("cargo check --message-format=json").succeeded();

    let messages: Vec<Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let paths: Vec<_> = (messages.iter())
        .flat_map(|message| [&message["manifest_path"], &message["target"]["src_path"]])
        .filter_map(|path| path.as_str().map(Path::new))
        .collect();
    assert!(
        paths.len() >= 4 && paths.iter().all(|path| path.starts_with(&odd) && path.exists()),
        "{ran}"
    );
}

#[test]
fn output_is_live_and_a_child_that_holds_it_open_is_killed() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("cargo test");

    let mut controlled_run = controlled.next_run();
    controlled_run.instruct("print still running");
    client.wait_for_stdout("still running");
    assert!(toki.run("logs last").stdout.contains("still running"));
    controlled_run.instruct("leak").instruct("pass");
    client.finish().succeeded();
    controlled_run.wait_until_gone();
    assert_eq!(toki.json("receipt last")["containment"]["leftovers"], 1);
}

#[test]
fn a_paused_reader_stalls_nothing_and_loses_nothing() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let paused =
        toki.command("cargo test").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    controlled.next_run().instruct("count 1000000").instruct("pass");
    toki.run("wait last").succeeded();

    let ran = ProcessOutput::from(paused.wait_with_output().unwrap()).succeeded();
    let numbers: String = (0..1_000_000).map(|number| format!("{number:09}\n")).collect();
    assert!(ran.stdout.contains(&numbers) && ran.stdout.len() < numbers.len() + 200);
    assert!(toki.run("logs last").stdout == ran.stdout);
}

#[test]
fn a_closed_pipe_changes_neither_the_run_nor_its_status() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library("#[test] fn fails() { panic!() }"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = toki
        .command("cargo test")
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .status()
        .unwrap();
    assert_eq!(status.code(), Some(101));
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(""));
    for line in ["cargo -vV", "--json cargo -vV", "receipt last", "source"] {
        let output = toki
            .command(line)
            .stdout(std::fs::File::create("/dev/full").unwrap())
            .output()
            .unwrap();
        assert!(
            ProcessOutput::from(output).exited(125).stderr.contains("cannot write to stdout"),
            "{line}"
        );
    }
}
