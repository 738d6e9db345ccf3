//! Every spelling of a Cargo command means to Toki what it means to Cargo.

use toki_model::Command;

use crate::fixture::{Lab, Repo};

/// Lets the stable Cargo take `-C`.
const CHANGE_FOLDER: &str = "--env RUSTC_BOOTSTRAP=1 cargo -Zunstable-options -C";

/// Makes a repository whose one package is in `rust`, and whose target folder lies outside it. Its
/// test passes while `rust/data.txt` says `good`. Cargo itself would not notice an edit of that file.
fn package_in_a_subfolder(lab: &Lab) -> Repo {
    let config = format!(
        "build.target-dir = '{}'\nalias.inner = 'test --manifest-path rust/Cargo.toml'\nalias.t = 'inner'",
        lab.path("shared-target").display()
    );
    let script = r#"fn main() {
        println!("cargo::rerun-if-changed=build.rs");
        println!("cargo::rustc-env=DATA={}", std::fs::read_to_string("data.txt").unwrap());
    }"#;
    lab.repo(
        "shop",
        &[
            (".cargo/config.toml", &config),
            ("ci/settings.toml", "build.target-dir = 'ci-target'"),
            ("rust/Cargo.toml", &Repo::manifest("shop", "")),
            ("rust/build.rs", script),
            ("rust/src/lib.rs", r#"#[test] fn data() { assert_eq!(env!("DATA"), "good") }"#),
        ],
    )
}

#[track_caller]
fn assert_each_sees_an_edit(lines: &[&str]) {
    let lab = Lab::new();
    let repo = package_in_a_subfolder(&lab);
    let toki = lab.home("user").within(&repo);
    for line in lines {
        let line = line.replace("ROOT", repo.0.to_str().unwrap());
        for (data, verdict) in [("good", "passed"), ("bad", "failed")] {
            repo.write("rust/data.txt", data);
            let ran = toki.run(&format!("--json {line}"));
            assert_eq!(ran.json()["verdict"], verdict, "{line}\n{ran}");
        }
    }
    assert!(!lab.path("shared-target").exists());
}

#[test]
fn an_edit_is_seen_however_the_manifest_and_the_target_folder_are_chosen() {
    assert_each_sees_an_edit(&[
        "cargo inner",
        "cargo t",
        "cargo test --manifest-path ROOT/rust/Cargo.toml --config ROOT/ci/settings.toml",
        "cargo --config build.target-dir='dropped' test --config term.quiet=false --manifest-path=rust/Cargo.toml",
        &format!("{CHANGE_FOLDER} rust test"),
    ]);
}

#[test]
#[ignore = "needs the nightly toolchain"]
fn an_edit_is_seen_with_the_short_manifest_option() {
    assert_each_sees_an_edit(&[
        "cargo +nightly test -m rust/Cargo.toml",
        "cargo +nightly test -mrust/Cargo.toml",
        "cargo +nightly test -qm rust/Cargo.toml",
    ]);
}

#[test]
fn the_client_expands_aliases_and_makes_paths_relative() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(
        ".cargo/config.toml",
        "[alias]\nlint = ['quick', '--lib']\ngo = 'run'\nloop = 'loop'",
    );
    let toki = lab.home("user").within(&repo).with("CARGO_ALIAS_QUICK", "check -q");
    let manifest = repo.0.join("Cargo.toml");
    let ran = toki.run(&format!("--json cargo lint --manifest-path {}", manifest.display()));
    let sent: Command = serde_json::from_value(ran.succeeded().json()["command"].take()).unwrap();
    assert_eq!(sent.to_string(), "cargo check -q --lib --manifest-path Cargo.toml");
    toki.assert_fails_with("cargo go", "command_not_allowed");
    toki.assert_fails_with("cargo loop", "command_not_allowed");
}

#[test]
fn a_commit_is_run_with_its_own_aliases() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn fails() { panic!() }");
    repo.write(".cargo/config.toml", "alias.unit = 'test --lib'");
    let run = format!("--json --commit {} cargo", repo.commit());
    repo.write(".cargo/config.toml", "alias.t = 'check'");
    let toki = lab.home("user").within(&repo);
    for line in ["t --lib", "unit"] {
        assert_eq!(toki.run(&format!("{run} {line}")).json()["verdict"], "failed", "{line}");
    }
}

#[test]
fn an_alias_from_an_ignored_file_keeps_its_meaning() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}\n#[test] #[ignore] fn fails() { panic!() }");
    repo.write(".gitignore", "target\n.cargo");
    repo.write(".cargo/config.toml", "alias.t = 'test --lib -- --include-ignored'");
    assert_eq!(lab.home("user").within(&repo).run("--json cargo t").json()["verdict"], "failed");
}

#[test]
fn unreadable_configuration_is_blamed_for_an_unknown_alias() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(".cargo/config.toml", "alias.unit = 'test --lib");
    lab.home("user").within(&repo).assert_fails_with("cargo unit", "invalid_configuration");
}

#[test]
fn the_user_is_told_that_an_unknown_option_costs_the_warm_workspace() {
    let lab = Lab::new();
    let output = lab.home("user").within(lab.library("")).run("cargo check --unknown");
    let warning = "Toki does not know the option --unknown, so this run reuses no build output";
    assert!(output.stderr.contains(warning), "{output}");
}

/// Makes a package outside any repository, and returns its folder.
fn outside_package(lab: &Lab) -> String {
    let package = Repo(lab.path("outside"));
    package.write("Cargo.toml", Repo::manifest("outside", ""));
    package.write("src/lib.rs", "#[test] fn passes() {}");
    package.write("settings.toml", "");
    package.0.display().to_string()
}

#[test]
fn the_client_refuses_code_outside_the_source() {
    let lab = Lab::new();
    let (repo, outside) = (lab.library(""), outside_package(&lab));
    repo.write(".cargo/config.toml", format!("alias.t = 'test -m {outside}/Cargo.toml'"));
    repo.write("patch.toml", format!("patch.crates-io.outside.path = '{outside}'"));
    let toki = lab.home("user").within(&repo);
    for line in [
        format!("cargo test -qm{outside}/Cargo.toml"),
        format!("{CHANGE_FOLDER} {outside} test"),
        format!("cargo test --config paths=['{outside}']"),
        format!("cargo test --config source.vendored.directory='{outside}'"),
        format!("cargo test --config include=['{outside}/settings.toml']"),
        format!("cargo test --unknown {outside}"),
        "cargo test --config ../outside/settings.toml".to_owned(),
        "cargo --config patch.toml test".to_owned(),
        "cargo t".to_owned(),
    ] {
        toki.assert_fails_with(&line, "source_unavailable");
    }
    assert!(!toki.path.join("local").exists());
}

/// With `--repo` the client sees none of the files, like a program that calls the API.
#[test]
fn the_worker_refuses_code_outside_the_source() {
    let lab = Lab::new();
    let (repo, outside) = (lab.library(""), outside_package(&lab));
    let aliases = format!("alias.t = 'test --manifest-path {outside}/Cargo.toml'\nalias.b = 'run'");
    repo.write(".cargo/config.toml", aliases);
    repo.write("patch.toml", format!("patch.crates-io.outside.path = '{outside}'"));
    let run = format!("--repo shop --commit {}", repo.commit());
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big1", &format!("--repo shop={}", repo.0.display()));
    let climbing = format!("{}{outside}", [".."; 30].join("/"));
    for (line, code) in [
        (format!("cargo test --manifest-path {climbing}/Cargo.toml"), "outside_configuration"),
        (format!("{CHANGE_FOLDER} {climbing} test"), "outside_configuration"),
        (format!("cargo test --config {climbing}/settings.toml"), "source_unavailable"),
        (format!("cargo test --config paths=['{climbing}']"), "source_unavailable"),
        ("cargo test --config patch.toml".to_owned(), "source_unavailable"),
        ("cargo t".to_owned(), "outside_configuration"),
        ("cargo b".to_owned(), "command_not_allowed"),
    ] {
        fleet.admin.assert_fails_with(&format!("{run} {line}"), code);
    }
    fleet.admin.run(&format!("{run} cargo check")).succeeded();
}
