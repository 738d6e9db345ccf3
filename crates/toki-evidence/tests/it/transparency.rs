//! Collecting from `cargo test` changes neither what it does nor what it prints.

use toki_model::Verdict::*;

use crate::fixture::{Project, steady};

fn noisy() -> Project {
    Project::empty().package("", "p", "2021", "").file(
        "src/lib.rs",
        r#"//! ```
        //! ```
        fn unused() {}
        #[test] fn bytes() {
            use std::io::Write;
            std::io::stdout().write_all(b"\xff\x00{\"reason\":\"\r").unwrap();
            std::io::stderr().write_all(b"\xfe warning: `--log").unwrap();
        }"#,
    )
}

#[test]
fn output_is_cargos_own_at_every_verbosity_and_in_every_format() {
    let project = noisy();
    for options in [
        "",
        " -q",
        " -v",
        " -vv --lib",
        " --color always -- --color always",
        " --message-format short -v",
        " --message-format=json --lib",
        " --config term.verbose=true --lib",
    ] {
        let ran = project.compare(&format!("cargo test{options}"));
        ran.expect(Passed, [if options.contains("--lib") { 1 } else { 2 }, 0, 0, 0]);
    }
    project.compare("cargo --config term.verbose=true test --lib").expect(Passed, [1, 0, 0, 0]);
}

#[test]
fn a_cold_build_prints_the_same_and_is_fresh_for_plain_cargo() {
    let project =
        noisy().file("build.rs", r#"fn main() { println!("cargo:rerun-if-env-changed=RUSTDOC") }"#);
    let line = "cargo test --lib";
    let collected = project.run(line);
    assert!(!steady(&project.run_plain(line).stderr).contains("Compiling"));
    std::fs::remove_dir_all(project.root().join("target")).unwrap();
    let plain = project.run_plain(line);
    assert_eq!(steady(&collected.stderr), steady(&plain.stderr));
    assert_eq!(steady(&collected.stdout), steady(&plain.stdout));
}

#[test]
fn tests_get_the_environment_and_folder_that_cargo_gives_them() {
    let project = Project::library(
        r#"#[test] fn shows() {
            let variables: std::collections::BTreeMap<_, _> = std::env::vars_os().collect();
            println!("{variables:?} {:?}", std::env::current_dir());
        }"#,
    );
    project.compare("cargo test -- --nocapture").expect(Passed, [1, 0, 0, 0]);
    let project = project.variable("RUSTDOC", "rustdoc");
    project.compare("cargo test -- --nocapture").expect(Passed, [1, 0, 0, 0]);
}

#[test]
fn a_wrong_command_line_fails_as_it_would_have() {
    let project = Project::library("#[test] fn t() {}");
    for line in
        ["cargo test --no-such-option", "cargo test --test absent", "cargo test --message-format x"]
    {
        project.compare(line).expect(Failed, [0; 4]);
    }
    let findings = project.compare("cargo test -- --no-such-option").expect(Incomplete, [0; 4]);
    assert!(findings.reason.unwrap().contains("refused its arguments"));
}

#[cfg(unix)]
#[test]
fn a_terminal_keeps_its_colours() {
    let mut project = Project::library(
        "fn unused() {} #[test] fn t() { assert!(std::io::IsTerminal::is_terminal(&std::io::stdout())); panic!(\"red\") }",
    )
    .variable("CARGO_TERM_PROGRESS_WHEN", "always")
    .variable("CARGO_TERM_PROGRESS_WIDTH", "80");
    project.terminal = true;
    let cold = project.run("cargo test").expect(Failed, [0, 1, 0, 0]);
    assert!(cold.failures[0].output.ends_with("red"));
    assert_eq!(cold.diagnostics[0].message, "function `unused` is never used");
    let ran = project.variable("CARGO_TERM_PROGRESS_WHEN", "never").compare("cargo test");
    assert!(ran.stderr.contains(&0x1b));
}
