//! Files that a run changed are copied back, but never over a newer local edit.

use std::fs;

use serde_json::json;

use crate::fixture::Lab;

#[test]
fn a_lock_file_comes_back_unless_the_user_edits_theirs_meanwhile() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    let toki = lab.home("user").within(&repo);
    let lock = repo.read("Cargo.lock");
    fs::remove_file(repo.0.join("Cargo.lock")).unwrap();
    toki.run("cargo check").succeeded();
    assert_eq!(repo.read("Cargo.lock"), lock);

    repo.write("Cargo.toml", repo.read("Cargo.toml").replace("0.1.0", "0.2.0"));
    let client = toki.spawn("cargo test");
    let controlled_run = controlled.next_run();
    repo.write("Cargo.lock", "# mine");
    controlled_run.let_pass();
    assert!(client.finish().succeeded().stderr.contains("Cargo.lock changed here during the run"));
    assert_eq!(repo.read("Cargo.lock"), "# mine");
}

#[test]
fn an_ignored_lock_file_is_sent_and_kept_up_to_date() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.git("rm -q --cached Cargo.lock");
    repo.write(".gitignore", "target\nCargo.lock\n");
    let toki = lab.home("user").within(&repo);
    assert!(toki.run("source --files").stdout.contains("Cargo.lock\t(extra)"));
    toki.run("cargo check --locked").succeeded();
    repo.write("Cargo.toml", repo.read("Cargo.toml").replace("0.1.0", "0.2.0"));
    toki.run("cargo check").succeeded();
    assert!(repo.read("Cargo.lock").contains("0.2.0"));
}

#[test]
fn other_changed_files_are_copied_back_only_by_apply() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    for path in ["edited.snap", "kept.snap"] {
        repo.write(path, "old");
    }
    let toki = lab.home("user").within(&repo);
    let client = toki.spawn("--json cargo test");
    controlled
        .next_run()
        .instruct("write edited.snap")
        .instruct("write kept.snap")
        .instruct("write new.snap")
        .instruct("fail");
    assert_eq!(
        client.finish().json()["changedFiles"],
        json!(["edited.snap", "kept.snap", "new.snap"])
    );
    assert_eq!(repo.read("kept.snap"), "old");

    let elsewhere = format!("apply {}", toki.json("show last")["request"].as_str().unwrap());
    toki.within(lab.repo("other", &[])).assert_fails_with(&elsewhere, "source_mismatch");
    repo.write("edited.snap", "mine");
    assert!(
        toki.assert_fails_with("apply last", "apply_conflict")["message"]
            .as_str()
            .unwrap()
            .contains("edited.snap")
    );
    let contents = ["edited.snap", "kept.snap", "new.snap"].map(|path| repo.read(path));
    assert_eq!(contents, ["mine", "written by the run\n", "written by the run\n"]);
    repo.write("edited.snap", "old");
    assert_eq!(toki.json("apply last")["applied"], json!(["edited.snap"]));
}

#[test]
#[cfg(unix)]
fn a_file_and_a_folder_can_take_each_others_place() {
    let lab = Lab::new();
    let script = "rm -r file folder; mkdir file; echo one >file/new; echo two >folder";
    let files =
        [("swap.sh", script), ("toki.toml", "allow = ['sh']"), ("file", ""), ("folder/a/old", "")];
    let repo = lab.repo("shop", &files);
    let toki = lab.home("user").within(&repo);
    toki.run("run -- sh swap.sh").succeeded();
    let preview = toki.json("apply last --diff");
    assert!(preview["conflicts"] == json!([]) && preview["diff"].to_string().contains("+two"));

    repo.write("folder/mine", "");
    toki.assert_fails_with("apply last", "apply_conflict");
    std::fs::remove_file(repo.0.join("folder/mine")).unwrap();
    toki.run("apply last").succeeded();
    assert_eq!(repo.read("file/new") + &repo.read("folder"), "one\ntwo\n");
}

#[test]
#[cfg(unix)]
fn a_patch_has_the_files_own_bytes() {
    let lab = Lab::new();
    let files = [("edit.sh", r"printf 'caf\351\n' >menu"), ("toki.toml", "allow = ['sh']")];
    let toki = lab.home("user").within(lab.repo("shop", &files));
    toki.run("run -- sh edit.sh").succeeded();
    assert!(toki.command("apply last --diff").output().unwrap().stdout.ends_with(b"+caf\xe9\n"));
}
