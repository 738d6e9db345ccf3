//! `toki doctor` finds what would make a run fail, and predicts its worker.

use serde_json::Value;

use crate::fixture::{Home, Lab};

/// Returns the check called `name` from a report.
#[track_caller]
fn check(report: &Value, name: &str) -> Value {
    let checks = report["checks"].as_array().unwrap();
    checks.iter().find(|check| check["name"] == name).unwrap_or_else(|| panic!("{report}")).clone()
}

/// Asserts that `toki doctor` fails the check `name` with this error code, and offers a fix.
#[track_caller]
fn fails(toki: &Home, name: &str, code: &str) {
    let report = toki.run("doctor --json").exited(1).json();
    let check = check(&report, name);
    assert!(report["ok"] == false && check["code"] == code && check["fix"].is_string(), "{report}");
}

#[test]
fn doctor_names_each_fault_with_its_fix_and_predicts_the_worker() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    let repo = lab.library("");
    let outside = fleet.login("client", "ann");
    let toki = outside.within(&repo);
    fails(&toki, "workers", "no_matching_worker");

    let _workers = ["one", "two"].map(|name| fleet.worker(name, ""));
    fails(&outside, "source", "not_a_repository");
    toki.run("--worker two cargo check").succeeded();
    let report = toki.run("doctor --json").succeeded().json();
    assert_eq!(report["worker"], "two", "{report}");
    assert!(
        check(&report, "placement")["message"].as_str().unwrap().contains("exactly this source")
    );
    assert_eq!(toki.json("cargo check")["worker"], "two");

    fleet.admin.run("workers drain two").succeeded();
    let report = toki.run("doctor --json").succeeded().json();
    assert!(
        report["worker"] == "one" && check(&report, "workers")["status"] == "warning",
        "{report}"
    );

    for (text, name, code) in [
        ("max-files = 1", "source", "source_too_large"),
        ("timout = '1m'", "source", "invalid_configuration"),
        ("platform = 'macos-x86_64'", "placement", "required_platform_unavailable"),
    ] {
        repo.write("toki.toml", text);
        fails(&toki, name, code);
    }
    repo.write("toki.toml", "");
    repo.write("rust-toolchain.toml", "[toolchain]\nchannel = '1.2.3'");
    fails(&toki, "toolchain", "toolchain_unavailable");

    toki.run("shim install").succeeded();
    fleet.kill_coordinator();
    fails(&toki, "login", "coordinator_unreachable");
    let text = toki.run("doctor").stdout;
    assert!(text.contains("FAILED   login") && text.contains("warning  shim"), "{text}");
}
