//! Files that a run left on its worker are named, and come back as that run left them or not at all.

use std::{fs, process::Command};

use serde_json::json;

use crate::fixture::{Lab, Repo};

/// Creates a library whose test writes the text of `input` to ignored files and to `target`.
fn leaving(lab: &Lab) -> Repo {
    let repo = lab.library(
        r#"#[test] fn writes() {
            let text = std::fs::read("input").unwrap();
            for path in ["src/page.snap.new", "quiet.log", "target/dump.txt"] {
                std::fs::write(path, &text).unwrap();
            }
            panic!("see {}/target/dump.txt", env!("CARGO_MANIFEST_DIR"));
        }"#,
    );
    repo.write(".gitignore", "target\n*.new\n*.log\n");
    repo.write("input", "one");
    repo
}

#[test]
fn what_the_output_names_is_offered_and_any_other_file_comes_on_request() {
    let lab = Lab::new();
    let repo = leaving(&lab);
    let toki = lab.home("user").within(&repo);
    let summary = toki.run("--json cargo test").exited(101).json();
    assert_eq!(summary["leftFiles"], json!(["src/page.snap.new", "target/dump.txt"]));
    let id = summary["request"].as_str().unwrap();
    assert!(summary["warnings"].to_string().contains(&format!("`toki fetch {id}`")), "{summary}");
    assert!(toki.run("apply last").succeeded().stderr.contains("toki fetch"));

    toki.run("down").succeeded();
    toki.run("fetch last").succeeded();
    assert_eq!(repo.read("src/page.snap.new") + &repo.read("target/dump.txt"), "oneone");
    assert!(!repo.0.join("quiet.log").exists());
    toki.within(repo.0.join("src")).run("fetch last ../*.log --out ../../copy").succeeded();
    assert_eq!(repo.read("../copy/quiet.log"), "one");

    repo.write("input", "two");
    toki.run("--apply cargo test").exited(101);
    assert_eq!(repo.read("src/page.snap.new"), "two");
    toki.assert_fails_with(&format!("fetch {id} quiet.log"), "artifact_expired");
    let fresh = toki.run("--fresh cargo test").exited(101);
    assert!(fresh.stderr.contains("--artifact PATH keeps"), "{fresh}");
    toki.assert_fails_with("fetch last quiet.log", "artifact_expired");
    assert!(!repo.0.join("quiet.log").exists());
}

#[test]
fn nothing_is_fetched_over_the_source_or_into_a_folder_of_gits_or_cargos() {
    let lab = Lab::new();
    let repo = leaving(&lab);
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").exited(101);
    repo.write("input", "mine");
    repo.write("target/release/.cargo-lock", "");
    for (arguments, code) in [
        ("input", "not_found"),
        ("quiet.log absent", "not_found"),
        ("target/debug", "path_unsupported"),
        (".git/HEAD", "path_unsupported"),
        ("../outside", "path_unsupported"),
        ("quiet.log --out .git", "path_unsupported"),
        ("quiet.log --out target/release", "path_unsupported"),
    ] {
        toki.assert_fails_with(&format!("fetch last {arguments}"), code);
    }
    assert_eq!((repo.read("input").as_str(), repo.0.join("quiet.log").exists()), ("mine", false));
}

#[test]
fn only_its_owner_fetches_a_runs_files() {
    let lab = Lab::new();
    let (repo, fleet) = (leaving(&lab), lab.fleet(""));
    let _workers = ["big1", "big2"].map(|name| fleet.worker(name, ""));
    let [owner, other] = ["owner", "other"].map(|name| fleet.login("client", name).within(&repo));
    owner.run("--worker big2 cargo test").exited(101);
    other.assert_fails_with("fetch last", "forbidden");
    owner.run("fetch last").succeeded();
    assert_eq!(repo.read("target/dump.txt"), "one");
}

#[test]
fn changes_can_be_seen_first_and_a_later_run_does_not_hide_them() {
    let lab = Lab::new();
    let repo =
        lab.library(r#"#[test] fn blesses() { std::fs::write("expected", "new\n").unwrap() }"#);
    repo.write("expected", "old\n");
    let toki = lab.home("user").within(&repo);
    let id = toki.json("cargo test")["request"].as_str().unwrap().to_owned();
    let patch = toki.run("apply last --diff").succeeded().stdout;
    assert!(
        patch.ends_with("--- a/expected\n+++ b/expected\n@@ -1 +1 @@\n-old\n+new\n"),
        "{patch}"
    );

    toki.run("cargo check").succeeded();
    assert!(toki.run("apply last").succeeded().stderr.contains(&format!("`toki apply {id}`")));
    assert_eq!(repo.read("expected"), "old\n");
    toki.run("--apply cargo test").succeeded();
    assert_eq!(repo.read("expected"), "new\n");
    assert!(toki.run("apply last").succeeded().stderr.contains("nothing to bring back"));
}

#[test]
fn test_binaries_are_pulled_warm_and_an_earlier_runs_are_not() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn unit() {}");
    repo.write("tests/other.rs", "");
    let toki = lab.home("user").within(&repo);
    toki.run("cargo test").succeeded();
    let pulled = toki.run("--pull --out dist cargo test --no-run --lib").succeeded();
    assert!(pulled.stderr.contains("set substitute-path") && !pulled.stderr.contains("Compiling"));
    let binaries = Vec::from_iter(fs::read_dir(repo.0.join("dist/deps")).unwrap().flatten());
    let [binary] = &binaries[..] else { panic!("{binaries:?}") };
    let listed = Command::new(binary.path()).arg("--list").output().unwrap().stdout;
    assert!(listed.starts_with(b"unit: test"));
}

#[test]
fn a_local_file_is_replaced_only_if_it_is_ignored_and_the_user_names_it() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn writes() { for name in [".env", "new.txt"] { std::fs::write(name, "run").unwrap() } panic!("bad .env") }"#,
    );
    repo.write(".gitignore", "target\n.env\n");
    repo.write(".env", "mine");
    let toki = lab.home("user").within(&repo);
    assert!(toki.run("--apply cargo test").exited(101).stderr.contains(".env differs here"));
    toki.run("fetch last").succeeded();
    repo.write("new.txt", "mine");
    toki.assert_fails_with("fetch last .env new.txt", "apply_conflict");
    assert_eq!(repo.read(".env") + &repo.read("new.txt"), "minemine");
    toki.run("fetch last .env").succeeded();
    assert_eq!(repo.read(".env"), "run");
}

#[test]
#[cfg(unix)]
fn odd_names_and_links_do_not_hold_back_a_folder() {
    let lab = Lab::new();
    let script = "mkdir out; echo one >'out/a[1].txt'; echo two >out/a1.txt; ln -s /bin/sh out/sh; echo out/";
    let files = [("make.sh", script), ("toki.toml", "allow = ['sh']"), (".gitignore", "out")];
    let repo = lab.repo("shop", &files);
    let toki = lab.home("user").within(&repo);
    let names = || {
        Vec::from_iter(["a[1].txt", "a1.txt", "sh"].map(|it| repo.0.join("out").join(it).exists()))
    };

    toki.run("run -- sh make.sh").succeeded();
    toki.run("fetch last out/a[1].txt").succeeded();
    assert_eq!(names(), [true, false, false]);
    toki.assert_fails_with("fetch last out/sh", "path_unsupported");
    toki.run("--apply run -- sh make.sh").succeeded();
    assert_eq!(names(), [true, true, false]);
}
