//! The compiler's and Cargo's messages.

use toki_model::{Diagnostic, Level, Verdict::*};

use crate::fixture::Project;

#[test]
fn a_compile_error_is_found_once_in_every_format_with_its_path_in_the_repository() {
    let project = Project::empty()
        .package("rust/", "p", "2021", "")
        .file("rust/src/lib.rs", "use std::fs;\npub fn f() -> u8 {\n    \"\"\n}");
    let at = |level, line, message: &str| Diagnostic {
        level,
        file: Some("rust/src/lib.rs".to_owned()),
        line: Some(line),
        message: message.to_owned(),
    };
    let expected = [
        at(Level::Error, 3, "mismatched types: expected `u8`, found `&str`"),
        at(Level::Warning, 1, "unused import: `std::fs`"),
    ];
    for command in [
        "check",
        "build --color always",
        "check --message-format short",
        "check --message-format json",
        "test",
    ] {
        let evidence =
            project.run(&format!("cargo {command} --manifest-path rust/Cargo.toml")).evidence;
        assert_eq!(evidence.diagnostics, expected, "{command}");
        assert_eq!(evidence.verdict, (command == "test").then_some(Failed));
    }
    assert_eq!(
        project.run("rustc --crate-type lib --edition 2021 rust/src/lib.rs").evidence.diagnostics,
        expected
    );
    project.compare("cargo test -j1 --lib --manifest-path rust/Cargo.toml").expect(Failed, [0; 4]);
}

#[test]
fn a_broken_manifest_or_build_script_fails_with_its_cause() {
    let project = Project::library("").file("build.rs", r#"fn main() { panic!("no libfoo") }"#);
    let findings = project.run("cargo test").expect(Failed, [0; 4]);
    assert!(findings.diagnostics[0].message.contains("no libfoo"), "{findings:?}");
    let findings =
        project.file("Cargo.toml", "[package").compare("cargo test").expect(Failed, [0; 4]);
    assert_eq!(findings.diagnostics[0].file.as_deref(), Some("Cargo.toml"));
}

#[test]
fn what_a_test_prints_is_no_diagnostic() {
    let project = Project::library(
        r#"#[test] fn t() { eprintln!("\nerror: forged\n --> a.rs:1:1"); panic!() }"#,
    );
    for line in ["cargo test -- --nocapture", "cargo test -q -- --nocapture"] {
        assert_eq!(project.run(line).expect(Failed, [0, 1, 0, 0]).diagnostics, []);
    }
}
