//! `toki watch` runs again for each change, lets a build finish, and drops overtaken tests.

use std::fs;

use rustix::process::Signal;

use crate::fixture::{Lab, until};

#[test]
fn overtaken_tests_are_dropped_and_a_broken_configuration_is_outlived() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let watch = toki.spawn("watch cargo test");
    let overtaken = controlled.next_run();
    repo.write("notes", "one");
    overtaken.wait_until_gone();
    controlled.next_run().let_pass();
    watch.wait_for_stderr("waiting for a change");

    repo.write("toki.toml", "timeout =");
    watch.wait_for_stderr("invalid_configuration");
    repo.write("toki.toml", "timeout = '1h'");
    let last = controlled.next_run();
    watch.signal(Signal::INT);
    last.wait_until_gone();
    watch.finish().exited(130);
    let states = toki
        .json("list")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state"].clone())
        .collect::<Vec<_>>();
    assert_eq!(states, ["cancelled", "completed", "cancelled"]);
}

#[test]
fn a_build_is_not_killed_by_a_change() {
    assert_build_outlives_change("cargo test");
}

#[test]
fn nor_is_the_second_build_of_a_custom_command() {
    assert_build_outlives_change("sh script");
}

fn assert_build_outlives_change(command: &str) {
    let lab = Lab::new();
    let (repo, gate) = (lab.library("#[test] fn passes() {}"), lab.path("gate"));
    let script = format!(
        r#"fn main() {{
            println!("cargo:rerun-if-changed=build.rs");
            std::fs::write({gate:?}, "").unwrap();
            while std::fs::exists({gate:?}).unwrap() {{ std::thread::sleep(std::time::Duration::from_millis(10)) }}
        }}"#
    );
    repo.write("build.rs", script);
    repo.write("toki.toml", "allow = ['sh']");
    repo.write("script", "echo '    Finished' >&2; cargo test");
    let watch = lab.home("user").within(&repo).spawn(&format!("watch {command}"));
    watch.wait_for_stderr("Compiling");
    until("the build script runs", || gate.exists().then_some(()));
    repo.write("src/lib.rs", "#[test] fn newer() {}");
    watch.wait_for_stderr("once its build has ended");
    fs::remove_file(&gate).unwrap();
    // A script that had been killed would start again, and wait for ever.
    watch.wait_for_stderr("Finished `test`");
    if command.starts_with("cargo") {
        watch.wait_for_stdout("test newer ... ok");
    }
}
