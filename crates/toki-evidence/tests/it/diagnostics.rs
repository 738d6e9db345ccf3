//! The compiler's and Cargo's messages.

use toki_model::{Diagnostic, Level, Verdict::*};

use crate::fixture::{Project, Ran};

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
        let Ran { evidence, details, .. } =
            project.run(&format!("cargo {command} --manifest-path rust/Cargo.toml"));
        let error = &details.evidence.diagnostics[0];
        assert_eq!((error.column, error.code.as_deref()), (Some(5), Some("E0308")), "{command}");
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
fn help_and_a_lints_name_are_the_same_in_text_and_in_json_and_hold_no_secret() {
    let source = "pub fn f(x: u32) -> u8 { let _ = \"hunter2\"; x }\npub fn g() { let n = 1; }";
    let project = Project::library(source).variable("API_TOKEN", "hunter2");
    for command in ["check", "test", "check --message-format json"] {
        let ran = project.run(&format!("cargo {command}"));
        let [error, warning] = &ran.details.evidence.diagnostics[..] else { panic!("{command}") };
        let proposed =
            "\n1 | pub fn f(x: u32) -> u8 { let _ = \"[secret]\"; x.try_into().unwrap() }";
        assert!(error.suggestion.as_ref().unwrap().ends_with(proposed), "{error:?}");
        assert!(error.rendered.as_ref().unwrap().contains("because of return type"), "{error:?}");
        assert_eq!(ran.evidence.diagnostics[1].message, "unused variable: `n`");
        assert_eq!(warning.code.as_deref(), Some("unused_variables"));
        assert!(warning.suggestion.as_ref().unwrap().ends_with("underscore: `_n`"), "{warning:?}");
        assert!(!serde_json::to_string(&ran.details).unwrap().contains("hunter2"));
    }
    for format in ["short", "json-diagnostic-short"] {
        let found = project.run(&format!("cargo check --message-format {format}")).details.evidence;
        let [error, warning] = &found.diagnostics[..] else { panic!("{format}") };
        assert!(warning.suggestion.as_ref().unwrap().ends_with("underscore: `_n`"), "{warning:?}");
        let proposes = error.suggestion.as_ref().is_some_and(|it| it.contains(".try_into()"));
        assert_eq!(proposes, format != "short", "{error:?}");
    }
}

#[test]
fn a_broken_manifest_or_build_script_fails_with_its_cause() {
    let project = Project::library("").file("build.rs", r#"fn main() { panic!("no libfoo") }"#);
    let findings = project.run("cargo test").expect(Failed, [0; 4]);
    assert!(findings.diagnostics[0].message.contains("no libfoo"), "{findings:?}");
    assert!(findings.diagnostics[0].message.contains(" (.)`"), "{findings:?}");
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
