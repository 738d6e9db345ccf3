//! A receipt names the tools that ran, and a request gets the tools that it asks for or none.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use rustix::process::Signal;
use serde_json::Value;

use crate::fixture::{ControlledCommand, Lab};

/// Makes a distinct `cc` for a worker, and returns its path and a `PATH` that has it first.
fn linker(lab: &Lab, name: &str) -> (PathBuf, String) {
    let (folder, path) = (lab.path(name), std::env::var("PATH").unwrap());
    fs::create_dir(&folder).unwrap();
    let cc = folder.join("cc");
    fs::write(&cc, format!("#!/bin/sh\n# {name}\nPATH='{path}' exec cc \"$@\"\n")).unwrap();
    fs::set_permissions(&cc, fs::Permissions::from_mode(0o755)).unwrap();
    (cc, format!("{}:{path}", folder.display()))
}

fn digest_of(receipt: &Value) -> &str {
    receipt["platform"]["toolchainDigest"].as_str().unwrap()
}

#[test]
fn a_receipt_has_its_action_its_tools_and_its_accounting() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library(""));
    let [one, same, other] = ["cargo check", "cargo check", "--env A=b cargo check"].map(|line| {
        toki.run(line).succeeded();
        toki.json("receipt last")
    });
    assert_eq!((&one["action"], &one["actionKey"]), (&same["action"], &same["actionKey"]));
    assert_ne!(one["receipt"], same["receipt"], "an equal key is no reason to reuse a result");
    assert_ne!(one["actionKey"], other["actionKey"]);
    assert_eq!(one["hermeticity"], "non-hermetic");
    assert!(toki.run("toolchain show").succeeded().stdout.contains(digest_of(&one)));
    assert!(
        one["inputs"]["observed"].as_array().unwrap().iter().any(|input| input["name"] == "PATH")
    );
    for (name, figure) in one["containment"]["usage"].as_object().unwrap() {
        assert_eq!(figure["value"].is_null(), figure["completeness"] == "unavailable", "{name}");
    }
}

#[test]
fn an_action_key_covers_the_workers_cargo_configuration_but_not_its_secrets() {
    let lab = Lab::new();
    let cargo_home = lab.path("cargo");
    fs::create_dir(&cargo_home).unwrap();
    let toki = lab.home("user").within(lab.library(""));
    let toki = toki.with("CARGO_HOME", cargo_home.to_str().unwrap());
    let key = |config: &str| {
        fs::write(cargo_home.join("config.toml"), config).unwrap();
        toki.run("cargo check").succeeded();
        toki.json("receipt last")["actionKey"].take()
    };
    let plain = key("");
    assert_eq!(key("net.retry = 5"), plain);
    assert_ne!(key("build.rustflags = ['--cfg', 'a']"), plain);
    assert_ne!(key("env.MODE = 'a'"), key("env.MODE = 'b'"));
    assert_eq!(key("env.API_KEY = 'a'"), key("env.API_KEY = 'b'"));
}

#[test]
fn a_commit_that_pins_a_missing_toolchain_is_refused_by_that_toolchains_name() {
    let lab = Lab::new();
    let repo = lab.library("");
    let plain = repo.git("rev-parse HEAD");
    repo.write("rust-toolchain.toml", "[toolchain]\nchannel = \"1.1.0\"\n");
    let old = repo.commit();
    repo.write("rust-toolchain.toml", "[toolchain]\ncomponents = [\"no-such-tool\"]\n");
    let toki = lab.home("user").within(&repo);

    for (line, missing) in [
        (format!("--commit {old} cargo check"), "1.1.0"),
        ("cargo +1.2.0 check".to_owned(), "1.2.0"),
        ("--env RUSTUP_TOOLCHAIN=1.3.0 cargo check".to_owned(), "1.3.0"),
        ("cargo check".to_owned(), "no-such-tool"),
    ] {
        let refusal = toki.assert_fails_with(&line, "toolchain_unavailable");
        assert!(refusal["message"].as_str().unwrap().contains(missing), "{refusal}");
    }
    toki.run(&format!("--commit {plain} cargo check")).succeeded();
}

#[test]
fn a_tool_that_is_swapped_mid_run_gives_drift_and_no_result() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let (cc, path) = linker(&lab, "tools");
    let toki = lab.home("user").within(&repo).with("PATH", &path);
    let client = toki.spawn("--json cargo test");
    let controlled_run = controlled.next_run();
    fs::write(&cc, fs::read_to_string(&cc).unwrap() + "# swapped\n").unwrap();
    controlled_run.let_pass();

    let summary = client.finish().exited(125).json();
    assert_eq!([&summary["state"], &summary["code"]], ["failed", "toolchain_drift"]);
    assert!(summary["receipt"].is_null() && summary["verdict"].is_null());
    toki.run("cargo -vV").succeeded();
}

#[test]
fn a_digest_chooses_the_worker_and_a_retry_keeps_the_first_attempts_digest() {
    let lab = Lab::new();
    let (repo, controlled): (_, ControlledCommand) = lab.controlled_library();
    let fleet = lab.fleet("");
    let toki = fleet.admin.within(&repo);
    let [one, two] = ["one", "two"].map(|name| {
        let invite = fleet.invite("worker", name);
        let worker = lab
            .home(name)
            .with("PATH", &linker(&lab, name).1)
            .spawn(&format!("worker --join {invite}"));
        worker.wait_for_stderr("connected to the coordinator");
        worker
    });
    toki.run("--worker two cargo -vV").succeeded();
    let digest = digest_of(&toki.json("receipt last")).to_owned();
    // The first worker has not measured its tools yet. Once it has, it gives the request back.
    assert_eq!(
        toki.json(&format!("--project other --toolchain-digest {digest} cargo -vV"))["worker"],
        "two"
    );
    toki.assert_fails_with(
        &format!("--toolchain-digest {} cargo -vV", "0".repeat(64)),
        "toolchain_unavailable",
    );

    let request = toki.detach("--project third cargo test");
    let controlled_run = controlled.next_run();
    let first = if toki.json("show last")["worker"] == "one" { one } else { two };
    toki.run("cancel last").succeeded();
    controlled_run.wait_until_gone();
    first.signal(Signal::TERM);
    first.finish().succeeded();
    toki.assert_fails_with(&format!("retry {request}"), "toolchain_unavailable");
}
