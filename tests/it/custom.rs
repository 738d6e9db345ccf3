//! Custom commands run where a worker or the project allows them, and are judged only by their reports.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::Value;

use crate::fixture::{Lab, Repo};

/// Creates a package in which `cargo xtask NAME` copies the file NAME to `out/report.xml`.
fn with_xtask(lab: &Lab) -> Repo {
    let repo = lab.library("#[test] fn unit() {}");
    repo.write(".cargo/config.toml", "alias.xtask = 'run --quiet --bin xtask --'");
    repo.write(
        "src/bin/xtask.rs",
        r#"fn main() {
            if let Some(name) = std::env::args().nth(1) {
                std::fs::write("out/report.xml", std::fs::read(name).unwrap()).unwrap();
            }
        }"#,
    );
    let report = |case: &str| {
        format!("<testsuite name='s'><testcase name='a'>{case}</testcase></testsuite>")
    };
    repo.write("passing", report(""));
    repo.write("failing", report("<failure/>"));
    repo.write("miscounted", report("").replace("name='s'", "failures='1'"));
    repo.write("cut", report("").trim_end_matches("</testsuite>"));
    repo.write("out/report.xml", report(""));
    repo
}

#[test]
fn the_projects_list_allows_a_command_here_and_only_a_report_that_it_wrote_gives_a_verdict() {
    let lab = Lab::new();
    let repo = with_xtask(&lab);
    let toki = lab.home("user").within(&repo);
    let refusal = toki.assert_fails_with("cargo xtask", "command_not_allowed");
    assert!(refusal["hint"].as_str().unwrap().contains(r#""cargo xtask" under `allow`"#));
    repo.write("toki.toml", "allow = ['cargo xtask', 'cargo test']");
    toki.assert_fails_with("cargo xtasks", "command_not_allowed");
    assert_eq!(toki.json("cargo xtask passing")["verdict"], Value::Null);

    for (file, status, verdict) in [
        ("passing", 0, "passed"),
        ("failing", 4, "failed"),
        ("cut", 4, "incomplete"),
        ("miscounted", 4, "incomplete"),
        ("", 4, "incomplete"),
    ] {
        let line = format!("--json --junit out/*.xml cargo xtask {file}");
        let summary = toki.run(line.trim()).exited(status).json();
        assert_eq!(summary["verdict"], verdict, "{summary}");
    }
    assert_eq!(toki.json("cargo xtask passing")["compiled"], 0);
    toki.run("--junit out/*.xml --junit absent.xml cargo xtask passing").exited(4);
    toki.assert_fails_with("--junit out/*.xml cargo test", "invalid_request");
    assert_eq!(toki.json("cargo test")["verdict"], "passed");
}

#[test]
fn an_old_report_never_passes_and_a_new_one_is_never_overlooked() {
    let lab = Lab::new();
    let repo = with_xtask(&lab);
    repo.write("toki.toml", "allow = ['sh']");
    repo.write("sub/out/report.xml", repo.read("passing"));
    let toki = lab.home("user").within(repo.0.join("sub"));
    let failing =
        "cp -p out/report.xml old; cat ../failing > out/report.xml; touch -r old out/report.xml";
    for (script, verdict) in [
        ("rm out/report.xml", "incomplete"),
        ("mv out/report.xml out/moved.xml", "incomplete"),
        (&format!("{failing}; sed s/a\\'/b\\'/ ../passing > out/other.xml"), "failed"),
    ] {
        repo.write("sub/script", script);
        assert_eq!(toki.json("--junit out/*.xml sh script")["verdict"], verdict, "{script}");
    }
}

#[test]
fn a_fleet_goes_by_its_workers_lists_and_says_what_each_allows() {
    let lab = Lab::new();
    let (repo, fleet) = (with_xtask(&lab), lab.fleet(""));
    repo.write("toki.toml", "allow = ['cargo xtask']");
    let _plain = fleet.worker("plain", "--allow fmt");
    let toki = fleet.login("client", "user").within(&repo);
    for line in ["cargo xtask", "cargo fmt"] {
        let message = toki.assert_fails_with(line, "command_not_allowed")["message"].to_string();
        assert!(message.contains("it allows cargo fmt --check"), "{message}");
    }
    let file = lab.path("worker.toml");
    fs::write(&file, "allow = ['cargo xtask', 'not-installed test', 'cargo llvm-cov', 'true']")
        .unwrap();
    let _open = fleet.worker("open", &format!("--config {}", file.display()));
    assert_eq!(toki.json("cargo xtask")["worker"], "open");
    toki.assert_fails_with("run -- not-installed test", "command_not_allowed");
    assert_eq!(toki.json("run -- true")["worker"], "open");
    let offers = toki.json("workers").to_string().contains("cargo llvm-cov");
    assert_eq!(
        offers,
        Command::new("cargo").args(["llvm-cov", "--version"]).output().unwrap().status.success()
    );
}

#[test]
fn a_program_that_only_this_shell_has_is_named() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn starts() { std::process::Command::new("shop-tool").status().unwrap(); }"#,
    );
    let user = lab.home("user").within(&repo);
    user.run("cargo check").succeeded();
    let tool = lab.path("bin/shop-tool");
    fs::create_dir(lab.path("bin")).unwrap();
    fs::write(&tool, "#!/bin/sh\n").unwrap();
    fs::set_permissions(&tool, fs::Permissions::from_mode(0o755)).unwrap();
    let toki =
        user.with("PATH", &format!("{}:{}", lab.path("bin").display(), env::var("PATH").unwrap()));
    assert!(
        toki.run("cargo test")
            .exited(101)
            .stderr
            .contains(r#""shop-tool" is on this shell's PATH"#)
    );
    toki.run("down").succeeded();
    toki.run("cargo test").succeeded();
    repo.write("toki.toml", "allow = ['shop-tool']");
    toki.run("shop-tool --all").succeeded();
}

#[test]
fn no_build_of_a_custom_command_is_reused_stale_or_fetched_for_local_cargo() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write("src/main.rs", r#"fn main() { print!("{}", env!("SEEN")) }"#);
    repo.write(
        "build.rs",
        r#"fn main() {
            let (mode, input) = (std::env::var("MODE").unwrap_or_default(), std::fs::read_to_string("input").unwrap());
            println!("cargo:rerun-if-changed=build.rs\ncargo:rustc-env=SEEN={mode}{input}");
        }"#,
    );
    repo.write(
        "run.sh",
        "cargo run -q && echo target/debug/shop target/a.txt >&2 && touch target/a.txt",
    );
    repo.write(".cargo/config.toml", "alias.xtask = 'run -q'");
    repo.write(
        "toki.toml",
        "allow = ['cargo xtask', 'sh']\nruntime-env = ['MODE']\nkeep = ['target']",
    );
    let toki = lab.home("user").within(&repo);
    repo.write("input", "");
    for mode in ["one", "two"] {
        assert_eq!(toki.with("MODE", mode).run("cargo xtask").succeeded().stdout, mode);
    }
    for input in ["one", "two"] {
        repo.write("input", input);
        assert_eq!(toki.run("--apply sh run.sh").succeeded().stdout, input);
    }
    toki.run("fetch last target").succeeded();
    assert!(repo.0.join("target/a.txt").exists() && !repo.0.join("target/debug").exists());
}
