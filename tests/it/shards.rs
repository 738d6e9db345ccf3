//! `--shards` spreads one run over several workers, and each test runs exactly once.

use std::{fs, path::PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};
use toki_model::Partition;

use crate::fixture::{ControlledCommand, Home, Lab, Repo};

/// A project whose tests write their names to a file outside the workspace.
struct Project {
    repo: Repo,
    runs: PathBuf,
}

impl Project {
    /// Creates two suites of six tests, an ignored test, and doctests in four files.
    fn new(lab: &Lab) -> Self {
        let project = Self { repo: lab.library(""), runs: lab.path("runs") };
        let modules = ["a", "b", "c", "d"].map(|name| {
            let item = format!("/// ```\n/// {}\n/// ```\npub fn f() {{}}", project.body(name));
            project.repo.write(&format!("src/{name}.rs"), item);
            format!("pub mod {name};")
        });
        let ignored = "#[test] #[ignore] fn ignored() {}";
        project.repo.write("src/lib.rs", modules.concat() + &project.tests("unit", 6) + ignored);
        project.repo.write("tests/api.rs", project.tests("api", 6));
        project.repo.enable_doctests();
        project.repo.write("broken", "");
        project
    }

    /// Returns statements that record a run, and that fail while `broken` holds this name.
    fn body(&self, name: &str) -> String {
        format!(
            "let mut file = std::fs::File::options().create(true).append(true).open({:?}).unwrap(); \
             std::io::Write::write_all(&mut file, b\"{name} \").unwrap(); \
             assert_ne!(std::fs::read_to_string(\"broken\").unwrap(), \"{name}\");",
            self.runs
        )
    }

    fn tests(&self, prefix: &str, count: usize) -> String {
        let names = (0..count).map(|number| format!("{prefix}{number}"));
        names.map(|name| format!("#[test] fn {name}() {{ {} }}\n", self.body(&name))).collect()
    }

    /// Returns the names of the tests that have run since the last call, sorted.
    fn take_runs(&self) -> Vec<String> {
        let text = fs::read_to_string(&self.runs).unwrap_or_default();
        fs::write(&self.runs, "").unwrap();
        let mut names = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        names.sort();
        names
    }
}

/// Returns the summary of each shard of a run.
fn shards(toki: &Home, summary: &Value) -> Vec<Value> {
    let ids = summary["shards"].as_array().unwrap_or_else(|| panic!("{summary}"));
    ids.iter().map(|id| toki.json(&format!("show {}", id.as_str().unwrap()))).collect()
}

/// Saves a request's receipt, and returns the file's path.
fn save_receipt(lab: &Lab, toki: &Home, summary: &Value) -> String {
    let (id, file) = (summary["request"].as_str().unwrap(), lab.path("receipt.json"));
    fs::write(&file, toki.run(&format!("receipt {id}")).succeeded().stdout).unwrap();
    file.display().to_string()
}

#[test]
fn three_workers_build_once_and_give_what_one_gives() {
    let lab = Lab::new();
    let (project, fleet) = (Project::new(&lab), lab.fleet(""));
    let _workers = ["one", "two", "three"].map(|name| fleet.worker(name, ""));
    let toki = fleet.admin.within(&project.repo);
    project.repo.write("tests/own.rs", format!("fn main() {{ {} }}", project.body("own")));
    let own = "[[test]]\nname = 'own'\nharness = false";
    project.repo.write("Cargo.toml", project.repo.read("Cargo.toml") + own);
    project.repo.write("required.json", r#"{"tests":[{"suite":"shop::api","name":"api3"}]}"#);

    let ran = toki.run("--shards 3 --require-tests required.json cargo test").succeeded();
    let (summary, runs, tests) = (toki.json("show last"), project.take_runs(), toki.last_tests());
    let at = |text| ran.stderr.find(text).unwrap_or_else(|| panic!("{text}: {ran}"));
    assert!(["Shard 1 of 3", "Shard 2 of 3", "Shard 3 of 3", "on 3 shards"].map(at).is_sorted());
    assert_eq!(ran.stdout.matches(" ... ok").count(), 16, "{ran}");
    assert_eq!(ran.stderr.matches("Running tests/own.rs").count(), 1, "{ran}");
    assert_eq!(toki.json("logs last")["stdout"], ran.stdout);
    assert_eq!((&summary["verdict"], summary.get("partial")), (&json!("passed"), None));
    assert_eq!(toki.json("list").as_array().unwrap().len(), 1);
    assert_eq!(toki.json("outbox pending").as_array().unwrap().len(), 1);
    toki.run(&format!("verify {}", save_receipt(&lab, &toki, &summary))).succeeded();

    let parts = shards(&toki, &summary);
    let mut workers = Vec::from_iter(parts.iter().map(|shard| shard["worker"].to_string()));
    workers.sort();
    workers.dedup();
    assert_eq!(workers.len(), 3);
    assert!(
        parts.iter().all(|it| it["partial"] == true && it["tests"]["passed"] != 0),
        "{parts:?}"
    );
    if summary["fixedPath"]["enabled"] == true {
        assert!(parts.iter().all(|shard| shard["compiled"] == 0), "{parts:?}");
    }
    toki.assert_fails_with(
        &format!("verify {}", save_receipt(&lab, &toki, &parts[0])),
        "partial_run",
    );

    let plain = toki.run("--json cargo test").succeeded().json();
    assert_eq!((project.take_runs(), toki.last_tests()), (runs, tests));
    assert_eq!(summary["tests"], plain["tests"]);

    // History knows the old tests, and no shard may forget a new one.
    project.repo.write("tests/api.rs", project.tests("api", 7));
    project.repo.write("tests/new.rs", project.tests("new", 3));
    project.repo.write("broken", "api6");
    let failed =
        toki.run("--json --shards 3 --parallel cargo test --no-fail-fast").exited(101).json();
    assert_eq!(failed["failedTests"], json!([{ "suite": "shop::api", "name": "api6" }]));
    assert_eq!(project.take_runs().len(), 21);
    project.repo.write("broken", "");
    let mended =
        toki.run("--json --shards 2 --failed cargo test --no-fail-fast").succeeded().json();
    assert_eq!((project.take_runs(), &mended["partial"]), (vec!["api6".to_owned()], &json!(true)));
}

#[test]
fn one_worker_takes_every_shard_and_a_failed_build_starts_none() {
    let lab = Lab::new();
    let (project, fleet) = (Project::new(&lab), lab.fleet(""));
    let _worker = fleet.worker("only", "");
    let toki = fleet.admin.within(&project.repo);
    project.repo.write("toki.toml", "shards = 3\nserial-suites = ['shop::api', 'shop']");
    project.repo.write("tests/broken.rs", "fn broken(");
    let ran = toki.run("cargo test").exited(101);
    assert_eq!(ran.stderr.matches("error: this file contains").count(), 1, "{ran}");
    let summary = toki.json("show last");
    assert_eq!((&summary["verdict"], summary.get("shards")), (&json!("failed"), None));

    project.repo.write("tests/broken.rs", "");
    let summary = toki.run("--json cargo test --tests").succeeded().json();
    let passed = shards(&toki, &summary).into_iter().map(|shard| shard["tests"]["passed"].clone());
    assert_eq!(Vec::from_iter(passed), [12, 0, 0]);
    assert_eq!(toki.run("--json cargo test nothing").exited(4).json()["verdict"], "no-tests");

    for line in ["--shards 1 cargo test --lib", "cargo test --no-run", "cargo check"] {
        assert_eq!(toki.run(&format!("--json {line}")).succeeded().json().get("shards"), None);
    }
    for line in ["cargo check", "cargo test --no-run", "cargo nextest run --partition hash:1/2"] {
        toki.assert_fails_with(&format!("--shards 2 {line}"), "invalid_request");
    }
    toki.run("--shards 0 cargo test").exited(2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_suite_that_has_passed_in_a_shard_is_left_out_as_unchanged() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn a() {} #[test] fn b() {} #[test] fn c() {}");
    repo.write("tests/api.rs", "#[test] fn old() {}");
    let fleet = lab.fleet("");
    let _worker = fleet.worker("only", "");
    let toki = fleet.admin.within(&repo);
    toki.run("--changed --shards 2 cargo test").succeeded();
    repo.write("tests/api.rs", "#[test] fn new() {}");
    let summary = toki.run("--json --changed --shards 2 cargo test").succeeded().json();
    assert_eq!(
        (toki.last_tests(), &summary["notRun"][0]["tests"]),
        (vec!["shop::api new".to_owned()], &json!(3))
    );
}

#[test]
fn on_one_machine_the_parts_of_a_binary_overlap_unless_it_uses_serial_test() {
    let lab = Lab::new();
    let body = format!(
        "let _serial = serial_test::lock(); let taken = {:?}; std::fs::create_dir(taken).unwrap(); \
         (0..20).for_each(|_| _ = std::process::Command::new(\"true\").status()); \
         std::fs::remove_dir(taken).unwrap();",
        lab.path("taken")
    );
    let tests: String =
        (0..40).map(|number| format!("#[test] fn t{number}() {{ {body} }}")).collect();
    let lock = "mod serial_test { static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
        pub fn lock() -> impl Sized { LOCK.lock() } }";
    let repo = lab.library(&(tests + lock));
    let toki = lab.home("user").within(&repo);
    assert_eq!(toki.run("--json --shards 4 cargo test").succeeded().json()["tests"]["passed"], 40);

    let controlled = ControlledCommand::new();
    let tests = [1, 2].map(|shard| {
        let is_own = |name: &String| Partition::new(2, true).shard_of("shop::waits", name) == shard;
        let name = (0..).map(|number| format!("t{number}")).find(is_own).unwrap();
        format!("#[test] fn {name}() {{ {} }}", controlled.code())
    });
    repo.write("tests/waits.rs", tests.concat());
    let client = toki.spawn("--shards 2 cargo test --test waits -- --test-threads 1");
    let (mut first, mut second) = (controlled.next_run(), controlled.next_run());
    first.instruct("pass");
    second.instruct("fail");
    let ran = client.finish().exited(101);
    assert_eq!(ran.stderr.matches("serial-suites").count(), 1, "{ran}");
}

#[test]
fn a_lost_shard_alone_runs_again_and_ctrl_c_stops_all() {
    let lab = Lab::new();
    let repo = lab.library("");
    let suites = [1, 2].map(|shard| {
        let is_own =
            |name: &String| Partition::new(2, true).home(&format!("shop::{name}")) == shard;
        let name = (0..).map(|number| format!("s{number}")).find(is_own).unwrap();
        let controlled = ControlledCommand::new();
        repo.write(
            &format!("tests/{name}.rs"),
            format!("#[test] fn t() {{ {} }}", controlled.code()),
        );
        controlled
    });
    let fleet = lab.fleet("");
    let mut workers = Vec::from(["one", "two"].map(|name| (name, fleet.worker(name, ""))));
    let toki = fleet.admin.within(&repo);

    let client = toki.spawn("--shards 2 cargo test");
    let runs = suites.each_ref().map(ControlledCommand::next_run);
    client.signal(Signal::INT);
    client.finish().exited(130);
    runs.into_iter().for_each(|run| run.wait_until_gone());

    let group = toki.detach("--shards 2 cargo test");
    let [first, second] = suites.each_ref().map(ControlledCommand::next_run);
    first.let_pass();
    let parts = shards(&toki, &toki.json("show last"));
    toki.await_state(parts[0]["request"].as_str().unwrap(), "completed");
    workers.retain(|(name, _)| !parts[1]["worker"].as_str().unwrap().starts_with(name));
    let name = if workers[0].0 == "one" { "two" } else { "one" };
    second.wait_until_gone();
    let _restarted = lab.home(name).spawn("worker");
    let summary = toki.run(&format!("--json wait {group}")).exited(123).json();
    assert!(summary["message"].as_str().unwrap().starts_with("shard 2: "), "{summary}");

    let client = toki.spawn("--json retry last --wait");
    suites[1].next_run().let_pass();
    let summary = client.finish().succeeded().json();
    assert_eq!((&summary["request"], &summary["tests"]["passed"]), (&json!(group), &json!(2)));
    assert!(suites[0].waiting().is_none());
}

#[test]
#[ignore = "needs nextest"]
fn nextest_runs_each_test_of_the_users_filter_once() {
    let lab = Lab::new();
    let project = Project::new(&lab);
    let toki = lab.home("user").within(&project.repo);
    for line in
        ["cargo nextest run --no-fail-fast -j2", "cargo nextest run -E not(test(=api1)) api"]
    {
        let summary = toki.run(&format!("--json --shards 3 {line}")).succeeded().json();
        let (runs, tests) = (project.take_runs(), toki.last_tests());
        let busy = shards(&toki, &summary).into_iter().filter(|it| it["tests"]["passed"] != 0);
        assert!(busy.count() > 1, "{summary}");
        assert_eq!(
            toki.run(&format!("--json {line}")).succeeded().json()["tests"],
            summary["tests"]
        );
        assert_eq!((project.take_runs(), toki.last_tests()), (runs, tests));
    }
    let line = "--json --shards 2 --allow-no-tests cargo nextest run --no-tests=fail nothing";
    assert_eq!(toki.run(line).exited(4).json()["verdict"], "failed");

    project.repo.write(".config/nextest.toml", "[profile.default.junit]\npath = 'junit.xml'");
    toki.run("--shards 2 --artifact target/nextest/*/junit.xml --out ../out cargo nextest run")
        .succeeded();
    for shard in ["shard-1", "shard-2"] {
        assert!(lab.path("out").join(shard).join("target/nextest/default/junit.xml").exists());
    }
    project.repo.write("broken", "unit4");
    toki.run("--shards 3 cargo nextest run --no-fail-fast -j2").exited(100);
    project.repo.write("broken", "");
    project.take_runs();
    toki.run("--shards 3 --failed cargo nextest run --no-fail-fast -j2").succeeded();
    assert_eq!(project.take_runs(), ["unit4"]);
}
