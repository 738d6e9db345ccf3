//! Artefacts come from the one run, are verified, and are never put where local Cargo would find
//! them.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::Value;
use toki_model::Platform;
use walkdir::WalkDir;

use crate::fixture::{Lab, ProcessOutput, Repo, isolated_command};

/// Returns a package with a library, a binary and an example.
fn program(lab: &Lab) -> Repo {
    let repo = lab.library("");
    repo.write("src/bin/till.rs", "fn main() { print!(\"ka-ching\") }");
    repo.write("examples/demo.rs", "fn main() {}");
    repo
}

/// Returns the names of the artefacts that a run fetched.
fn names(summary: &Value) -> Vec<&str> {
    summary["fetched"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|file| file["name"].as_str().unwrap())
        .collect()
}

/// Returns every file below `folder`, at any depth.
fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    WalkDir::new(folder)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path)
        .filter(|path| path.is_file())
        .collect()
}

#[test]
fn pulling_brings_this_builds_outputs_and_no_earlier_ones() {
    let lab = Lab::new();
    let repo = program(&lab);
    let toki = lab.home("user").within(&repo);
    let till = repo.0.join(format!("target/toki/{}/till", Platform::host().unwrap()));

    assert!(
        toki.run("--pull cargo build --examples --bins")
            .succeeded()
            .stderr
            .contains(till.to_str().unwrap())
    );
    assert_eq!(ProcessOutput::from(isolated_command(&till).output().unwrap()).stdout, "ka-ching");
    assert!(!repo.0.join("target/debug").exists());
    let again = toki.json("--pull cargo build --examples --bins");
    assert_eq!((names(&again), &again["compiled"]), (vec!["examples/demo", "till"], &0.into()));

    assert_eq!(names(&toki.json("--pull cargo build --lib")), ["libshop.rlib"]);
    repo.write("src/bin/till.rs", "broken");
    let failed = toki
        .run("--json --pull --artifact **/till* --artifact **/demo* cargo build --bins")
        .exited(101)
        .json();
    let programs =
        names(&failed).into_iter().filter(|name| !name.ends_with(".d") && !name.contains("/."));
    assert_eq!(
        programs.filter(|name| !name.contains("incremental")).collect::<Vec<_>>(),
        ["examples/demo.rs", "src/bin/till.rs"]
    );
}

#[test]
fn a_failed_runs_files_can_be_fetched_then_or_later() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("--artifact *.log --artifact *.none --out logs cargo test");
    controlled.next_run().instruct("write crash.log").instruct("fail");
    assert!(client.finish().exited(101).stderr.contains("nothing matches --artifact \"*.none\""));
    assert_eq!(repo.read("logs/crash.log"), "written by the run\n");

    let fetched = toki.json("artifacts last --out later");
    assert_eq!(fetched[0]["path"], repo.0.join("later/crash.log").to_str().unwrap());
    assert_eq!(fetched[0]["digest"], toki.json("receipt last")["artifacts"][0]["digest"]);
    assert_eq!(repo.read("later/crash.log"), "written by the run\n");
}

#[test]
fn no_path_or_link_leads_out_of_the_workspace_or_the_chosen_folder() {
    let lab = Lab::new();
    let repo = lab.library("");
    fs::create_dir(lab.path("private")).unwrap();
    fs::write(lab.path("private/key"), "secret").unwrap();
    symlink(lab.path("private"), repo.0.join("folder")).unwrap();
    symlink(lab.path("private/key"), repo.0.join("key.pem")).unwrap();
    let (toki, out) = (lab.home("user").within(&repo), lab.path("out"));

    for glob in ["folder/*", "*.pem"] {
        let summary = toki
            .run(&format!("--json --artifact {glob} --out ../out cargo -vV"))
            .exited(125)
            .json();
        assert_eq!(summary["artifactsProblem"]["code"], "path_unsupported");
        toki.run("wait last").exited(125);
    }
    for glob in ["../*", "/etc/*"] {
        toki.assert_fails_with(
            &format!("--artifact {glob} --out ../out cargo -vV"),
            "path_unsupported",
        );
    }
    assert!(!out.exists());
    fs::create_dir(&out).unwrap();
    symlink(lab.path("private"), out.join("src")).unwrap();
    toki.assert_fails_with("--artifact src --out ../out cargo -vV", "path_unsupported");
    assert_eq!(files_in(lab.path("private")), [lab.path("private/key")]);
}

#[test]
fn a_download_that_is_cut_short_fails_and_leaves_no_file() {
    let lab = Lab::new();
    let toki = lab.home("user").within(lab.library("// worth keeping"));
    let digest = toki.json("--artifact src/lib.rs cargo -vV")["fetched"][0]["digest"].take();
    let blobs = files_in(toki.path.join("local/blobs"));
    fs::write(
        blobs
            .iter()
            .find(|blob| blob.to_str().unwrap().contains(digest.as_str().unwrap()))
            .unwrap(),
        "// worth",
    )
    .unwrap();

    toki.run("artifacts last --out ../out").exited(125);
    assert_eq!(files_in(lab.path("out")), Vec::<PathBuf>::new());
}

#[test]
fn one_flipped_byte_drains_a_stores_workers_until_it_is_released() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let toki = fleet.admin.within(lab.library("// worth keeping"));
    let (worker, machine) = (fleet.worker("big1", "--count 2"), lab.home("big1"));
    let digest = toki.json("--artifact src/lib.rs cargo -vV")["fetched"][0]["digest"].take();
    machine.run("cas verify").succeeded();

    let blobs = files_in(machine.path.join("worker/cas"));
    fs::write(
        blobs.iter().find(|blob| blob.ends_with(digest.as_str().unwrap())).unwrap(),
        "// worth kdeping",
    )
    .unwrap();
    assert_eq!(machine.run("cas verify --json").exited(1).json()["corrupt"][0], digest);
    toki.assert_fails_with("cargo -vV", "cas_corrupt");
    worker.kill();
    let worker = machine.spawn("worker");
    worker.wait_for_stderr("connected to the coordinator");
    toki.assert_fails_with("cargo -vV", "cas_corrupt");

    machine.run("cas release").succeeded();
    crate::fixture::until("the worker is released", || {
        (toki.json("workers")[0]["drained"] == false).then_some(())
    });
    toki.run("--artifact src/lib.rs cargo -vV").succeeded();
}
