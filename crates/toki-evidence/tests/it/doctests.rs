//! Doctests, which rustdoc compiles one by one before edition 2024 and together since.

use toki_model::Verdict::*;

use crate::fixture::Project;

fn documented(edition: &str, source: &str) -> Project {
    Project::empty().package("", "a-b", edition, "").file("src/lib.rs", source)
}

#[test]
fn every_kind_of_doctest_is_recorded_in_both_editions() {
    let source = "//! ```\n//! assert_eq!(1, 2);\n//! ```\n\
                  /// ```should_panic\n/// ```\n/// ```compile_fail\n/// x\n/// ```\n/// ```ignore\n/// ```\n\
                  pub fn f() {}";
    for edition in ["2021", "2024"] {
        let ran = documented(edition, source).compare("cargo test --doc");
        let expected = [
            "src/lib.rs - f #2: passed",
            "src/lib.rs - f #3: skipped",
            "src/lib.rs - f: failed",
            "src/lib.rs: failed",
        ];
        let records: Vec<_> =
            ran.records().iter().map(|record| record.replace("a-b::doc/a_b ", "")).collect();
        assert_eq!(records, expected);
        assert!(ran.expect(Failed, [1, 2, 1, 0]).failures[0].output.contains("right: 2"));
    }
}

#[test]
fn moving_a_doctest_keeps_its_identity() {
    let source = "/// ```\n/// ```\n/// ```ignore\n/// ```\npub fn f() {}";
    let project = documented("2021", source);
    let before = project.run("cargo test --doc").records();
    // Now on lines 9 and 11, whose names sort the other way round.
    let project = project.file("src/lib.rs", &("\n".repeat(8) + source));
    assert_eq!(project.run("cargo test --doc").records(), before);
}

#[test]
fn each_doctest_of_edition_2024_keeps_its_own_process() {
    let doctest = "/// ```\n/// assert!(a_b::ONCE.set(()).is_ok());\n/// ```\n";
    let source = format!(
        "{doctest}{doctest}pub static ONCE: std::sync::OnceLock<()> = std::sync::OnceLock::new();"
    );
    documented("2024", &source).run("cargo test --doc").expect(Passed, [2, 0, 0, 0]);
}

#[test]
fn a_doctest_that_does_not_compile_shows_the_error_as_text() {
    let ran = documented("2021", "/// ```\n/// absent();\n/// ```\npub fn f() {}")
        .compare("cargo test --doc");
    assert!(ran.expect(Failed, [0, 1, 0, 0]).failures[0].output.starts_with("error[E0425]"));
}

#[cfg(unix)]
#[test]
fn the_users_own_rustdoc_still_runs_the_doctests() {
    use std::os::unix::fs::PermissionsExt;

    for variable in ["RUSTDOC", "CARGO_BUILD_RUSTDOC"] {
        let project = documented("2021", "//! ```\n//! std::env::var(\"VIA\").unwrap();\n//! ```")
            .file("own", "#!/bin/sh\nVIA=own exec rustdoc \"$@\"")
            .variable(variable, "./own");
        std::fs::set_permissions(project.root().join("own"), PermissionsExt::from_mode(0o755))
            .unwrap();
        project.run("cargo test --doc").expect(Passed, [1, 0, 0, 0]);
    }
}

#[cfg(unix)]
#[test]
fn under_the_users_runner_a_doctest_that_quits_the_shared_process_is_caught() {
    let source = "/// ```\n/// std::process::exit(0);\n/// ```\n/// ```\n/// panic!();\n/// ```\npub fn f() {}";
    let project = documented("2024", source)
        .file(".cargo/config.toml", "target.'cfg(unix)'.runner = 'env A=1'");
    project.compare("cargo test --doc -v").expect(Incomplete, [0, 0, 0, 2]);
}

/// Linux allows no argument this long, so Cargo puts them all in a file.
#[cfg(target_os = "linux")]
#[test]
fn doctests_are_recorded_when_the_command_line_is_in_a_file() {
    let config = format!("build.rustdocflags = ['-L', 'dependency=/{}']", "a/".repeat(70_000));
    let project = documented("2021", "//! ```\n//! ```").file(".cargo/config.toml", &config);
    project.run("cargo test --doc").expect(Passed, [1, 0, 0, 0]);
}
