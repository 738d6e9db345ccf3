//! The input that the command line refuses, and how it says so.

use crate::fixture::Lab;

#[test]
fn bad_input_gets_its_code_its_cause_and_a_next_step() {
    let lab = Lab::new();
    let repo = lab.library("");
    let toki = lab.home("user").within(&repo);
    lab.home("user").assert_fails_with("cargo test", "not_a_repository");
    for (line, code) in [
        ("cargo publish", "command_not_allowed"),
        ("run -- sh -c true", "command_not_allowed"),
        ("node --test /elsewhere/a.js", "source_unavailable"),
        ("cargo test --manifest-path /elsewhere/Cargo.toml", "source_unavailable"),
        ("--commit HEAD cargo test", "invalid_commit"),
        (&format!("--commit {} cargo test", &repo.git("rev-parse HEAD")[..12]), "invalid_commit"),
        (&format!("--commit {} cargo test", "1".repeat(40)), "unknown_commit"),
        ("--repo shop --commit main cargo test", "invalid_commit"),
        (
            &format!("--gin-snapshot gin-snapshot/v1:{} cargo test", "1".repeat(64)),
            "invalid_snapshot",
        ),
        ("--select missing.json cargo test", "invalid_selection"),
    ] {
        toki.assert_fails_with(line, code);
    }
    repo.write("toki.toml", "max-files = 2");
    toki.assert_fails_with("cargo test", "source_too_large");
    repo.write("toki.toml", "inclde = []");
    assert!(toki.run("cargo test").exited(125).stderr.contains("`include`"));
    assert!(!toki.path.join("local").exists());
}

#[test]
fn a_wrong_command_line_exits_2() {
    let lab = Lab::new();
    let toki = lab.home("user");
    for line in [
        "lsit",
        "--timeout soon cargo test",
        "--fresh --warm cargo test",
        "--fresh list",
        "--repo a cargo test",
        "show",
    ] {
        toki.run(line).exited(2);
        toki.assert_fails_with(line, "usage");
    }
    assert!(toki.run("lsit").stderr.contains("did you mean `list`?"));
}

#[test]
fn a_request_is_named_by_a_unique_prefix_or_not_at_all() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(""));
    toki.assert_fails_with("show last", "not_found");
    let [first, _] = [(); 2].map(|()| toki.detach("cargo -vV"));
    assert_eq!(toki.json(&format!("show {}", &first[4..16]))["request"], first);
    toki.assert_fails_with("show req-", "ambiguous_request");
    toki.assert_fails_with("logs ../workers", "not_found");
}
