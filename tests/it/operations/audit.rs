//! Tests the audit trail.

use std::fs;

use toki_blob::Cas;

use crate::fixture::{Fleet, Lab, until};

/// Returns the audit trail as `BY ACTION TARGET` lines, oldest first.
fn trail(fleet: &Fleet<'_>, options: &str) -> Vec<String> {
    let entries = fleet.admin.json(&format!("audit {options}"));
    let line = |entry: &serde_json::Value| {
        ["by", "action", "target"].map(|field| entry[field].as_str().unwrap_or("-")).join(" ")
    };
    entries.as_array().unwrap().iter().rev().map(line).collect()
}

#[test]
fn the_audit_trail_records_who_did_what_and_no_secret() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let mut fleet = lab.fleet("");
    let _worker = fleet.worker("big1", "");
    let ada = fleet.login("client", "ada").within(&repo);
    let token = fleet.admin.json("token --role ingest --name ci");
    let id = ada.detach("cargo test");
    let controlled_run = controlled.next_run();
    ada.run(&format!("cancel {id}")).succeeded();
    controlled_run.wait_until_gone();
    ada.assert_fails_with("audit", "forbidden");
    ada.run("logout").succeeded();
    fleet.admin.run("revoke ci").succeeded();
    fleet.start("");

    let cancel = format!("ada cancel {id}");
    let joins = ["admin invite big1", "big1 join big1", "admin invite ada", "ada join ada"];
    let rest = ["admin token ci", &cancel, "ada logout ada", "admin revoke ci"];
    assert_eq!(trail(&fleet, ""), [&["- token admin"][..], &joins, &rest].concat());
    assert_eq!(trail(&fleet, &format!("--name {id}")), [cancel]);
    let table = fleet.admin.run("audit").succeeded().stdout;
    assert!(table.contains("while running") && !table.contains(token["bearer"].as_str().unwrap()));
}

#[test]
fn a_cas_release_is_audited_even_if_the_coordinator_was_down() {
    let lab = Lab::new();
    let mut fleet = lab.fleet("");
    fleet.worker("big1", "").kill();
    let home = lab.home("big1");
    let folder = toki_worker::cas_folder(&home.path.join("worker"));
    let corrupt_and_release = || {
        fs::write(lab.path("output"), "whole").unwrap();
        Cas::open(&folder).unwrap().put_file(&lab.path("output")).unwrap();
        let name = toki_model::Digest::of(b"whole").to_string();
        let mut files = walkdir::WalkDir::new(&folder).into_iter().flatten();
        fs::write(files.find(|file| file.file_name() == &*name).unwrap().path(), "whale").unwrap();
        home.run("cas verify").exited(1);
        home.run("cas release").succeeded();
    };
    let releases = |fleet: &Fleet<'_>| {
        trail(fleet, "").iter().filter(|line| *line == "big1 release big1").count()
    };

    corrupt_and_release();
    home.run("cas release").succeeded();
    assert_eq!(releases(&fleet), 1);

    fleet.kill_coordinator();
    corrupt_and_release();
    fleet.start("");
    let _worker = home.spawn("worker");
    until("the worker has reported it", || (releases(&fleet) == 2).then_some(()));
}
