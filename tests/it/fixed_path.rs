//! A Cargo command sees its workspace at a fixed path, its user sees the checkout's, and a project
//! or an operator can turn that off.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::fixture::{ControlledCommand, Home, Lab, Repo, until};

/// A test that prints its package's folder in a form that the client does not rewrite.
const PRINTS_ITS_FOLDER: &str = r#"#[test] fn folder() {
    assert_eq!(std::env::current_dir().unwrap().to_str(), Some(env!("CARGO_MANIFEST_DIR")));
    println!("folder: {}", env!("CARGO_MANIFEST_DIR").replace('/', "|"));
}"#;

/// Runs [`PRINTS_ITS_FOLDER`] with these options, and returns the folder and the summary's `fixedPath`.
#[track_caller]
fn folder_and_mode(toki: &Home, options: &str) -> (String, Value) {
    let ran = toki.run(&format!("{options} cargo test --lib -- --nocapture")).succeeded();
    let folder = ran.stdout.split("folder: ").nth(1).and_then(|rest| rest.lines().next());
    (folder.unwrap().replace('|', "/"), toki.json("show last")["fixedPath"].take())
}

/// Returns the check `fixed-path` of `toki doctor`.
fn doctors_check(toki: &Home) -> Value {
    let report = toki.json("doctor");
    let checks = report["checks"].as_array().unwrap();
    checks.iter().find(|check| check["name"] == "fixed-path").unwrap().clone()
}

/// Returns the column `FIXED PATH` of the first worker that `toki workers` lists.
fn listed_mode(toki: &Home) -> String {
    let listed = toki.run("workers").succeeded().stdout;
    let mut lines = listed.lines();
    let column = lines.next().unwrap().find("FIXED PATH").unwrap();
    lines.next().unwrap()[column..].trim().to_owned()
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_project_has_one_path_in_every_home_unless_it_asks_for_the_real_one() {
    let lab = Lab::new();
    let repo = lab.library(PRINTS_ITS_FOLDER);
    let [toki, other] = ["user", "other"].map(|name| lab.home(name).within(&repo));

    let (fixed, mode) = folder_and_mode(&toki, "");
    assert!(fixed.starts_with("/toki-") && !fs::exists(&fixed).unwrap(), "{fixed}");
    assert_eq!(mode, json!({ "enabled": true }));
    assert_eq!(folder_and_mode(&other, "").0, fixed);
    assert_eq!(doctors_check(&toki)["status"], "ok");
    assert_eq!(listed_mode(&toki), "on");

    for (configuration, option) in [("", "--no-fixed-path"), ("fixed-path = false", "")] {
        repo.write("toki.toml", configuration);
        let (real, mode) = folder_and_mode(&toki, option);
        assert!(real.starts_with(toki.path.to_str().unwrap()), "{real}");
        assert!(mode["enabled"] == false && mode["reason"].is_string(), "{mode}");
    }
    repo.write("toki.toml", "fixed-path = true");
    assert_eq!(folder_and_mode(&toki, "").0, fixed);
}

#[test]
fn an_operator_can_turn_it_off_and_doctor_says_why() {
    let lab = Lab::new();
    let repo = lab.library(PRINTS_ITS_FOLDER);
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big", "--no-fixed-path");
    let background = lab.home("user").with("TOKI_FIXED_PATH", "off");

    for toki in [&fleet.admin, &background].map(|home| home.within(&repo)) {
        let (folder, mode) = folder_and_mode(&toki, "");
        assert!(fs::exists(&folder).unwrap(), "{folder}");
        assert_eq!(toki.json("workers")[0]["fixedPath"], mode);
        assert_eq!(listed_mode(&toki), "off");
        let message = doctors_check(&toki)["message"].take();
        assert!(message.as_str().unwrap().contains("--no-fixed-path"), "{message}");
    }
    let mistyped = lab.home("mistyped").with("TOKI_FIXED_PATH", "never");
    let problem = mistyped.assert_fails_with("list", "invalid_configuration");
    assert!(problem["message"].as_str().unwrap().contains("TOKI_FIXED_PATH"), "{problem}");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn output_failures_and_diagnostics_name_the_users_paths() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/unused.rs"));
        #[test] fn fails() { panic!("see {}/src/lib.rs", env!("CARGO_MANIFEST_DIR")) }"#,
    );
    repo.write("src/unused.rs", "fn unused() {}\n");
    let toki = lab.home("user").within(&repo);

    let ran = toki.run("cargo test --lib").exited(101);
    assert!(ran.stdout.contains(&format!("see {}/src/lib.rs", repo.0.display())), "{ran}");
    assert!(!ran.stderr.contains("fixed-path"), "{ran}");
    let summary = toki.json("show last");
    assert_eq!(summary["fixedPath"], json!({ "enabled": true }));
    assert_eq!(summary["diagnostics"][0]["file"], "src/unused.rs", "{summary}");
    let output = summary["failures"][0]["output"].as_str().unwrap();
    assert!(output.contains("see src/lib.rs"), "{output}");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn the_projects_own_runner_is_started_at_the_fixed_path() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"/// ```
        /// assert!(std::env::var("RUNNER").unwrap().starts_with("/toki-"));
        /// ```
        pub fn documented() {}
        #[test] fn ran() { assert!(std::env::var("RUNNER").unwrap().starts_with("/toki-")) }"#,
    );
    repo.write("Cargo.toml", Repo::manifest("shop", "").replace("doctest = false", ""));
    repo.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'tools/run'\n");
    repo.write("tools/run", "#!/bin/sh\nRUNNER=$0 exec \"$@\"\n");
    fs::set_permissions(repo.0.join("tools/run"), PermissionsExt::from_mode(0o755)).unwrap();

    let toki = lab.home("user").within(&repo);
    let ran = toki.run("cargo test -v").succeeded();
    assert!(ran.stderr.contains(&format!("`{}/tools/run ", repo.0.display())), "{ran}");
    assert_eq!(toki.json("show last")["tests"]["passed"], 2);
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_failure_that_the_namespace_caused_names_the_setting_that_mends_it() {
    let lab = Lab::new();
    let draft = lab.path("draft");
    let repo = lab.library(&format!(
        r#"#[test] fn moves() {{
            std::fs::write({draft:?}, "").unwrap();
            std::fs::rename({draft:?}, "target/moved").unwrap();
        }}"#
    ));
    let toki = lab.home("user").within(&repo);

    let ran = toki.run("cargo test --lib").exited(101);
    assert!(ran.stderr.contains("`fixed-path = false`"), "{ran}");
    let summary = toki.run("--json cargo test --lib").exited(101).json();
    let hint = summary["fixedPath"]["hint"].as_str().unwrap();
    assert!(hint.contains("`fixed-path = false`"), "{hint}");

    repo.write("toki.toml", "fixed-path = false");
    toki.run("cargo test --lib").succeeded();
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn cargos_json_artefacts_and_changed_files_name_the_users_paths() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(
        "tests/writes.rs",
        r#"#[test] fn writes() {
            std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/written"), "new").unwrap();
            std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/report"), "done").unwrap();
        }"#,
    );
    let toki = lab.home("user").within(&repo);
    let manifest = repo.0.join("Cargo.toml");

    let built = toki.run("cargo build --message-format json").succeeded().stdout;
    let message: Value = serde_json::from_str(built.lines().next().unwrap()).unwrap();
    assert_eq!(message["manifest_path"], json!(manifest));
    assert_eq!(toki.run("logs last").succeeded().stdout, built);

    let summary = toki.json("--artifact target/tmp/report cargo test");
    assert_eq!(summary["fixedPath"], json!({ "enabled": true }));
    assert_eq!(summary["changedFiles"], json!(["written"]));
    assert_eq!(summary["fetched"][0]["name"], "target/tmp/report", "{summary}");
}

#[test]
#[ignore = "needs Linux with user namespaces, and nextest"]
fn nextest_reports_its_tests_at_the_fixed_path() {
    let lab = Lab::new();
    let repo = lab.library(PRINTS_ITS_FOLDER);
    let summary = lab.home("user").within(&repo).json("cargo nextest run");
    assert_eq!(summary["fixedPath"], json!({ "enabled": true }));
    assert_eq!((&summary["verdict"], &summary["tests"]["passed"]), (&json!("passed"), &json!(1)));
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_socket_in_the_target_folder_fits_however_long_the_homes_path_is() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(
        "tests/socket.rs",
        r#"#[test] fn listens() {
            let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/a-name-that-takes-up-much-of-the-limit.sock");
            std::os::unix::net::UnixListener::bind(path).unwrap();
        }"#,
    );
    let toki = lab.home("an-account-with-a-long-name").within(&repo);
    assert_eq!(toki.json("cargo test --test socket")["verdict"], "passed");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_second_checkout_gets_a_clone_while_the_first_runs_and_the_summary_says_so() {
    let lab = Lab::new();
    let (repo, controlled) = lab.controlled_library();
    repo.write(
        "tests/reads.rs",
        r#"#[test] fn reads() {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixture");
            println!("read {}", std::fs::read_to_string(path).unwrap());
        }"#,
    );
    repo.write("fixture", "first");
    repo.commit();
    repo.git("worktree add -q ../second");
    let second = Repo(lab.path("second"));
    second.write("fixture", "second");
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big", "--count 2");
    let [first, second] = [&repo, &second].map(|checkout| fleet.admin.within(checkout));

    assert_eq!(first.json("cargo test --no-run")["start"], "empty");
    let held = first.detach("cargo test --lib");
    let controlled_run = controlled.next_run();

    let ran = second.run("cargo test --test reads -- --nocapture").succeeded();
    assert!(ran.stdout.contains("read second"), "{ran}");
    assert!(ran.stderr.contains("build output cloned from another workspace"), "{ran}");
    let summary = second.json("show last");
    assert_eq!((&summary["start"], &summary["compiled"]), (&json!("cloned"), &json!(0)));

    controlled_run.let_pass();
    assert_eq!(first.json(&format!("wait {held}"))["start"], "kept");
    let ran = first.run("cargo test --test reads -- --nocapture").succeeded();
    assert!(ran.stdout.contains("read first") && !ran.stderr.contains("cloned"), "{ran}");
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn cancelling_a_request_that_waits_for_a_first_build_frees_its_worker() {
    let lab = Lab::new();
    let controlled = ControlledCommand::new();
    let repo = lab.library("");
    repo.write("build.rs", format!("fn main() {{ {} }}", controlled.code()));
    repo.commit();
    repo.git("worktree add -q ../second");
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big", "--count 2");
    let toki = fleet.admin.within(&repo);
    let is_assigned = |request: &str| {
        toki.json("workers").as_array().unwrap().iter().any(|it| it["request"] == request)
    };

    let building = toki.detach("cargo build");
    let controlled_run = controlled.next_run();
    let waiting = toki.within(lab.path("second")).detach("cargo build");
    until("the second request has a worker", || is_assigned(&waiting).then_some(()));
    toki.run(&format!("cancel {waiting}")).succeeded();

    let other =
        lab.repo("other", &[("Cargo.toml", &Repo::manifest("other", "")), ("src/lib.rs", "")]);
    toki.within(&other).run("cargo -vV").succeeded();
    assert!(controlled.waiting().is_none(), "the cancelled request started its own build");
    controlled_run.let_pass();
    toki.run(&format!("wait {building}")).succeeded();
}
