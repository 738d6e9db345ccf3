//! A worker makes again what is deleted of its state, and leaves service while it has a fault.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use super::setup::{FaultSetup, WORKER, text};
use crate::fixture::{Home, Lab, column, incompressible_bytes, until};

/// Deletes a folder in one step. The worker may still be clearing up after its last run, and what
/// it then makes again must not be deleted too.
fn delete(folder: &Path) {
    let removed = tempfile::tempdir().unwrap();
    fs::rename(folder, removed.path().join("deleted")).unwrap();
    until("it is deleted", || fs::remove_dir_all(&removed).ok());
}

/// Waits until no worker is out of service.
fn await_service(toki: &Home) {
    let faults = || column(&toki.json("workers"), "outOfService");
    let is_well = || faults().as_array().unwrap().iter().all(|fault| fault.is_null());
    until("every worker is in service", || is_well().then_some(()));
}

#[test]
fn a_worker_makes_again_whatever_is_deleted_of_its_home() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    let home = lab.home(WORKER).path;
    let check = |edit: &str| {
        setup.repo.write("src/lib.rs", format!("// {edit}"));
        let line = "--json --artifact src/lib.rs --out ../out cargo check";
        let summary = setup.user.run(line).succeeded().json();
        assert_eq!(summary["attempts"], 1, "{summary}");
        assert_eq!(fs::read_to_string(lab.path("out/src/lib.rs")).unwrap(), format!("// {edit}"));
    };
    check("first");
    for part in ["sources/v1/sha1.git/objects", "sources", "workspaces", "cas", "probes", "desks"] {
        delete(&home.join("worker").join(part));
        check(part);
    }
    for part in ["hooks", "w", ""] {
        let slots = fs::read_dir(home.join("worker/workspaces")).unwrap().flatten();
        let slot = slots.map(|it| it.path()).find(|it| it.join("label").exists()).unwrap();
        delete(&slot.join(part));
        check(&format!("a workspace's {part}"));
    }
    delete(&home);
    check("home");

    // The lock, the credential and the journal are back too.
    lab.home(WORKER).assert_fails_with("worker", "worker_already_connected");
    assert!(setup.slot_folder().join("journal").exists());
    setup.restart_worker();
    setup.assert_nothing_else_runs();
}

#[test]
fn a_workspace_that_has_lost_a_hook_stays_warm() {
    let lab = Lab::new();
    let (repo, home) = (lab.library(""), lab.home("alone"));
    let toki = home.within(&repo);
    repo.write("build.rs", "fn main() {}");
    toki.run("cargo check").succeeded();
    let slots = fs::read_dir(home.path.join("local/worker/workspaces")).unwrap().flatten();
    let hooks = slots.map(|it| it.path().join("hooks")).find(|it| it.exists()).unwrap();
    for file in ["toki-rustc", "toki-script", "settings"] {
        fs::remove_file(hooks.join(file)).unwrap();
        assert_eq!(toki.run("--json cargo check").succeeded().json()["compiled"], 0, "{file}");
        repo.write("build.rs", format!("fn main() {{}} // {file}"));
        toki.run("cargo check").succeeded();
    }
}

#[test]
fn a_coordinator_makes_its_own_blob_store_again() {
    let lab = Lab::new();
    let (repo, home) = (lab.library(""), lab.home("alone"));
    for size in [100_000, 200_000] {
        repo.write("large", incompressible_bytes(size));
        home.within(&repo).run("--artifact large --out ../out cargo check").succeeded();
        assert_eq!(fs::read(lab.path("out/large")).unwrap(), incompressible_bytes(size));
        delete(&home.path.join("local/blobs"));
    }
}

#[test]
fn a_worker_offers_cargo_only_while_it_has_one() {
    let lab = Lab::new();
    let (repo, fleet, tools) = (lab.library(""), lab.fleet(""), lab.path("tools"));
    fs::create_dir(&tools).unwrap();
    let link = |name| symlink(which::which(name).unwrap(), tools.join(name)).unwrap();
    ["cargo", "git", "rustc", "rustdoc"].into_iter().for_each(link);
    let home = lab.home(WORKER).with("PATH", tools.to_str().unwrap());
    let _worker = fleet.worker_in(&home, WORKER, "");
    let toki = fleet.admin.within(&repo);
    let chosen = || toki.run("--json cargo check").succeeded().json()["worker"].clone();
    assert_eq!(chosen(), WORKER);

    let _spare = fleet.worker("spare", "");
    fs::remove_file(tools.join("cargo")).unwrap();
    // The worker may not have noticed yet, which costs this one run.
    toki.run("cargo check");
    assert_eq!(chosen(), "spare");
    let named = format!("--worker {WORKER} cargo check");
    toki.assert_fails_with(&named, "toolchain_unavailable");

    link("cargo");
    until("it offers Cargo again", || (toki.json(&named)["exitCode"] == 0).then_some(()));
}

#[test]
fn a_worker_that_cannot_repair_itself_hands_its_request_on_and_returns_when_it_can() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    setup.user.run("cargo check").succeeded();
    let spare = setup.fleet.worker("spare", "");
    let sources = lab.home(WORKER).path.join("worker/sources");
    delete(&sources);
    fs::write(&sources, "").unwrap();

    assert_eq!(setup.user.run("--json cargo check").succeeded().json()["worker"], "spare");
    let refusal =
        setup.user.assert_fails_with(&format!("--worker {WORKER} cargo check"), "io_error");
    assert_eq!(refusal["state"], "refused");
    let listing = setup.user.run("workers").succeeded().stdout;
    assert!(listing.contains("big1 is out of service: cannot create"), "{listing}");
    let report = setup.user.run("doctor").succeeded().stdout;
    assert!(report.contains("big1 is out of service"), "{report}");

    spare.kill();
    fs::remove_file(&sources).unwrap();
    await_service(&setup.user);
    setup.assert_nothing_else_runs();
}

#[test]
fn a_home_that_cannot_be_read_is_not_taken_for_a_corrupt_store() {
    let lab = Lab::new();
    let (repo, fleet, tools) = (lab.library(""), lab.fleet(""), lab.path("tools"));
    fs::create_dir(&tools).unwrap();
    let link = |name| symlink(which::which(name).unwrap(), tools.join(name)).unwrap();
    ["git", "rustc", "rustdoc"].into_iter().for_each(link);
    let home = lab.home(WORKER).with("PATH", tools.to_str().unwrap());
    let _worker = fleet.worker_in(&home, WORKER, "");
    let toki = fleet.admin.within(&repo);
    // A worker that is still starting may make its home again.
    until("its home is a file", || {
        _ = fs::remove_dir_all(&home.path);
        fs::write(&home.path, "").ok()
    });

    // The new program shows that the worker has since looked at its store too.
    link("cargo");
    until("it offers Cargo", || toki.run("workers").stdout.contains("cargo").then_some(()));
    let refusal = toki.assert_fails_with("cargo check", "io_error");
    assert!(text(&refusal, "message").contains("is out of service"), "{refusal}");
    home.assert_fails_with("cas verify", "io_error");

    fs::remove_file(&home.path).unwrap();
    await_service(&toki);
    toki.run("cargo check").succeeded();
}

#[test]
fn a_fault_of_the_machine_costs_one_run_and_later_ones_are_refused_with_its_cause() {
    let lab = Lab::new();
    let (repo, fleet) = (lab.library(""), lab.fleet(""));
    let (tools, path) = (lab.path("tools"), std::env::var("PATH").unwrap());
    fs::create_dir(&tools).unwrap();
    let home = lab.home(WORKER).with("PATH", &format!("{}:{path}", tools.display()));
    let _worker = fleet.worker_in(&home, WORKER, "--count 2");
    fs::write(tools.join("git"), "#!/bin/sh\necho Git is broken >&2; exit 1\n").unwrap();
    fs::set_permissions(tools.join("git"), fs::Permissions::from_mode(0o755)).unwrap();

    let toki = fleet.admin.within(&repo);
    assert_eq!(toki.json("cargo -vV")["state"], "failed");
    let refusal = toki.assert_fails_with("cargo -vV", "git_failed");
    assert!(text(&refusal, "message").contains("is out of service"), "{refusal}");
    let report = toki.run("doctor").exited(1).stdout;
    assert!(report.contains("Git is broken"), "{report}");

    fs::remove_file(tools.join("git")).unwrap();
    await_service(&toki);
    toki.run("cargo -vV").succeeded();
}

#[test]
fn a_cargo_that_cannot_start_or_use_its_configuration_costs_one_run() {
    let lab = Lab::new();
    let (repo, fleet) = (lab.library(""), lab.fleet(""));
    let (tools, path) = (lab.path("tools"), std::env::var("PATH").unwrap());
    fs::create_dir(&tools).unwrap();
    symlink(env!("CARGO"), tools.join("cargo")).unwrap();
    let home = lab.home(WORKER).with("PATH", &format!("{}:{path}", tools.display()));
    let home = home.with("CARGO_HOME", tools.join("home").to_str().unwrap());
    let _worker = fleet.worker_in(&home, WORKER, "");
    let toki = fleet.admin.within(&repo);
    for (file, text, cause) in [
        ("home", "", "is not a folder"),
        ("home/config.toml", "[[[", "not valid TOML"),
        ("home/config.toml", "build.rustc-wrapper = 'absent'", "rustc-wrapper, absent"),
        ("cargo", "#!/absent\n", "cargo"),
    ] {
        let file = tools.join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        _ = fs::remove_file(&file);
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        assert_ne!(toki.json("cargo test")["exitCode"], 0);
        let refusal = toki.json("cargo test")["message"].to_string();
        assert!(refusal.contains("is out of service") && refusal.contains(cause), "{refusal}");
        fs::remove_file(&file).unwrap();
        await_service(&toki);
    }
}

#[test]
fn a_key_is_not_taken_to_another_ledger_while_this_homes_coordinator_is_down() {
    let lab = Lab::new();
    let (repo, mut fleet) = (lab.library(""), lab.fleet(""));
    fleet.kill_coordinator();
    let toki = fleet.admin.within(&repo);
    toki.assert_fails_with("--key nightly cargo -vV", "coordinator_unreachable");
    toki.run("--local --key nightly cargo -vV").succeeded();
}

#[test]
fn a_request_that_fails_for_its_own_reasons_takes_no_worker_out_of_service() {
    let lab = Lab::new();
    let setup = FaultSetup::new(&lab);
    for _ in 0..3 {
        let summary = setup.user.json("cargo check --target-dir ../../../../elsewhere");
        assert_eq!(summary["state"], "failed", "{summary}");
    }
    setup.assert_nothing_else_runs();
}

#[test]
fn a_submission_waits_for_a_coordinator_that_is_restarting() {
    let lab = Lab::new();
    let mut setup = FaultSetup::new(&lab);
    setup.fleet.kill_coordinator();
    let [patient, interrupted] = [(); 2].map(|()| setup.user.spawn("cargo test"));
    for client in [&patient, &interrupted] {
        client.wait_for_stderr("trying again");
    }
    interrupted.signal(rustix::process::Signal::INT);
    interrupted.finish().exited(130);

    setup.restart_coordinator();
    setup.controlled.next_run().instruct("pass");
    patient.finish().succeeded();
    assert_eq!(setup.user.json("list").as_array().unwrap().len(), 1);
    setup.assert_nothing_else_runs();
}
