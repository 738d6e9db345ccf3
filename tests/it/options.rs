//! Run-time variables reach tests and not builds, and the receipt names the kept paths and whether
//! builds were observed.

use serde_json::{Value, json};

use crate::fixture::{Home, Lab, Repo};

/// The variables whose values the build and the tests of [`shop`] report.
const NAMES: &str = r#"["SHOP_SERVER", "UPDATE_EXPECT"]"#;

/// Creates a library whose unit test and doctest print what they see of [`NAMES`], and what a build
/// script, a procedural macro and `option_env!` saw.
fn shop(lab: &Lab) -> Repo {
    let values = format!("{NAMES}.map(|name| std::env::var(name).unwrap_or_default()).join(\",\")");
    let manifest = "[package]\nname = 'shop'\nversion = '0.1.0'\nedition = '2024'\n\
                    [dependencies]\nspy.path = 'spy'\n";
    let script = format!(
        r#"fn main() {{
            for name in {NAMES} {{ println!("cargo:rerun-if-env-changed={{name}}") }}
            println!("cargo:rustc-env=SCRIPT_SAW={{}}", {values});
        }}"#
    );
    let spy = format!(
        r#"use proc_macro::{{Literal, TokenStream, TokenTree}};
        #[proc_macro]
        pub fn saw(_: TokenStream) -> TokenStream {{ TokenTree::from(Literal::string(&{values})).into() }}"#
    );
    let library = format!(
        r#"/// ```
        /// std::fs::write("doctest.txt", shop::seen()).unwrap();
        /// ```
        pub fn seen() -> String {{ {values} }}

        #[test]
        fn report() {{
            let compiled = [option_env!("SHOP_SERVER"), option_env!("UPDATE_EXPECT")];
            let compiled = compiled.map(Option::unwrap_or_default).join(",");
            let build = [env!("SCRIPT_SAW"), spy::saw!(), &compiled].join(" ");
            std::fs::write("test.txt", format!("test {{}} build {{build}}", seen())).unwrap();
            assert!(std::env::var("SHOP_TOKEN").is_err(), "{{:?}}", std::env::var("SHOP_TOKEN"));
        }}"#
    );
    let lock = "version = 4\n[[package]]\nname = 'shop'\nversion = '0.1.0'\ndependencies = ['spy']\n\
                [[package]]\nname = 'spy'\nversion = '0.1.0'\n";
    lab.repo(
        "shop",
        &[
            ("Cargo.toml", manifest),
            ("Cargo.lock", lock),
            ("build.rs", &script),
            ("src/lib.rs", &library),
            ("spy/Cargo.toml", &Repo::manifest("spy", "proc-macro = true")),
            ("spy/src/lib.rs", &spy),
            ("toki.toml", "runtime-env = ['SHOP_*']\n"),
        ],
    )
}

/// Runs `line`, which must succeed, and returns its summary and the reports that its tests wrote.
#[track_caller]
fn reports(toki: &Home, line: &str) -> (Value, Vec<String>) {
    let out = toki.path.join("reports");
    _ = std::fs::remove_dir_all(&out);
    let line = format!("--json --artifact *test.txt --out {} {line}", out.display());
    let summary = toki.run(&line).succeeded().json();
    let read = |name| std::fs::read_to_string(out.join(name)).ok();
    (summary, ["test.txt", "doctest.txt"].into_iter().filter_map(read).collect())
}

#[test]
fn a_new_value_reaches_tests_and_doctests_and_compiles_nothing() {
    let lab = Lab::new();
    let repo = shop(&lab);
    let toki = lab.home("user").within(&repo);
    let (_, seen) =
        reports(&toki.with("SHOP_SERVER", "a").with("UPDATE_EXPECT", "1"), "cargo test");
    assert_eq!(seen, ["test a,1 build , , ,", "a,1"]);
    let first = toki.json("receipt last");

    for (line, values) in [
        ("--runtime-env SHOP_SERVER=b --env UPDATE_EXPECT=2 cargo test", "b,2"),
        ("cargo test", ","),
    ] {
        let (summary, seen) = reports(&toki, line);
        assert_eq!(seen, [&format!("test {values} build , , ,"), values]);
        assert!(summary["compiled"] == 0 && summary["invalidated"].is_null(), "{summary}");
    }

    // The values still tell runs apart.
    let (_, seen) =
        reports(&toki, "--fresh --runtime-env SHOP_SERVER=c --env UPDATE_EXPECT=1 cargo test");
    assert_eq!(seen, ["test c,1 build , , ,", "c,1"]);
    let fresh = toki.json("receipt last");
    for pointer in
        ["/actionKey", "/inputs/declared/0/digest", "/evidence/run/configuration/variables"]
    {
        assert_ne!(first.pointer(pointer).unwrap(), fresh.pointer(pointer).unwrap(), "{pointer}");
    }

    // A command that runs no tests does not get them.
    let summary = toki.with("SHOP_SERVER", "d").json("cargo test --no-run");
    assert!(summary["exitCode"] == 0 && summary["compiled"] == 0, "{summary}");
}

#[test]
fn a_name_under_env_is_a_build_variable_and_a_forced_setting_wins() {
    let lab = Lab::new();
    let repo = shop(&lab);
    repo.write("toki.toml", "env = ['UPDATE_EXPECT']\nruntime-env = ['SHOP_*']\n");
    let toki = lab.home("user").within(&repo).with("SHOP_SERVER", "a").with("UPDATE_EXPECT", "1");
    assert_eq!(reports(&toki, "cargo test --lib").1, ["test a,1 build ,1 ,1 ,1"]);

    // The same values, with one more of them withheld, are another action.
    let key = || toki.json("receipt last")["actionKey"].clone();
    let first = key();
    let (_, seen) = reports(&toki, "--runtime-env UPDATE_EXPECT cargo test --lib");
    assert_eq!(seen, ["test a,1 build , , ,"]);
    assert_ne!(key(), first);

    repo.write(".cargo/config.toml", "[env]\nSHOP_SERVER = { value = 'f', force = true }\n");
    assert_eq!(reports(&toki, "cargo test --lib").1, ["test f,1 build f,1 f,1 f,1"]);
}

#[test]
fn a_command_without_hooks_gets_run_time_variables_itself() {
    let lab = Lab::new();
    let repo =
        lab.library(r#"#[test] fn sees() { assert_eq!(std::env::var("SERVER").unwrap(), "a") }"#);
    repo.write("Cargo.toml", Repo::manifest("shop", "[[bench]]\nname = 'plain'\nharness = false"));
    repo.write(
        "benches/plain.rs",
        r#"fn main() { println!("saw {:?}", std::env::var("SERVER")) }"#,
    );
    let toki = lab.home("user").within(&repo);

    // With the command's own `--logfile`, a suite starts plainly and is judged by its output.
    let summary = toki.json("--runtime-env SERVER=a cargo test --lib -- --logfile /dev/null");
    assert!(summary["exitCode"] == 0 && summary["verdict"] == "passed", "{summary}");
    for value in ["a", "b"] {
        let ran = toki.run(&format!("--runtime-env SERVER={value} cargo bench --bench plain"));
        assert!(ran.succeeded().stdout.contains(&format!("saw Ok({value:?})")));
    }
    assert_eq!(toki.json("show last")["compiled"], 0);
}

/// Fails a test that prints a secret run-time variable, and checks that no report holds its value.
fn assert_secret_is_not_recorded(toki: &Home, command: &str) {
    let summary = toki.with("SHOP_TOKEN", "correct-horse").json(command);
    assert!(summary["failures"][0]["output"].as_str().unwrap().contains("[secret]"), "{summary}");
    let receipt = toki.json("receipt last");
    assert_eq!(receipt["inputs"]["declared"], json!([{ "name": "SHOP_TOKEN" }]));
    assert!(!format!("{summary}{receipt}").contains("correct-horse"));
}

#[test]
fn a_secret_run_time_variable_is_not_recorded() {
    let lab = Lab::new();
    assert_secret_is_not_recorded(&lab.home("user").within(shop(&lab)), "cargo test --lib");
}

#[test]
#[ignore = "needs nextest"]
fn nextest_gives_run_time_variables_to_tests_alone() {
    let lab = Lab::new();
    let toki = lab.home("user").within(shop(&lab));
    reports(&toki.with("SHOP_SERVER", "a"), "cargo nextest run");
    let (summary, seen) = reports(&toki.with("SHOP_SERVER", "b"), "cargo nextest run");
    assert_eq!((&summary["compiled"], seen), (&json!(0), vec!["test b, build , , ,".to_owned()]));
    assert_secret_is_not_recorded(&toki, "cargo nextest run");
}

#[test]
#[ignore = "needs Node"]
fn node_gets_run_time_variables() {
    let lab = Lab::new();
    let test =
        "require('node:test')('sees', () => require('node:assert').equal(process.env.SERVER, 'a'))";
    let toki = lab.home("user").within(lab.repo("web", &[("a.test.js", test)]));
    assert_eq!(toki.json("--runtime-env SERVER=a node --test")["verdict"], "passed");
}

#[test]
fn a_warm_run_names_its_kept_paths_and_its_mode_and_a_fresh_one_neither() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    repo.write("toki.toml", "keep = ['target/criterion/']\n");
    let toki = lab.home("user").within(&repo).with("TOKI_OBSERVE", "off");

    let summary = toki.run("--json --keep ./cache cargo test").succeeded().json();
    let observation = &summary["observation"];
    assert!(
        observation["mode"] == "conservative" && observation["reason"].is_string(),
        "{summary}"
    );
    let [receipt, shown, waited, listed] =
        ["receipt last", "show last", "wait last", "list"].map(|line| toki.json(line));
    for report in [&summary, &receipt, &shown, &waited, &listed[0]] {
        assert_eq!(report["keep"], json!(["cache", "target/criterion"]), "{report}");
        assert_eq!(report["observation"], *observation, "{report}");
    }
    assert!(toki.run("show last").stdout.contains("cache, target/criterion"));
    std::fs::write(lab.path("receipt.json"), receipt.to_string()).unwrap();
    toki.run("verify ../receipt.json").succeeded();

    assert_eq!(toki.json("workers")[0]["observation"], *observation);
    let doctor = toki.run("doctor").succeeded().stdout;
    assert!(doctor.contains(observation["reason"].as_str().unwrap()), "{doctor}");

    toki.run("--fresh cargo test").succeeded();
    let fresh = toki.json("receipt last");
    assert!(fresh.get("keep").is_none() && fresh.get("observation").is_none(), "{fresh}");
}

#[test]
#[ignore = "needs Linux with seccomp"]
fn a_kept_path_outlasts_its_run_and_builds_are_observed_by_default() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn counts() {
            let runs = std::fs::read_to_string("target/runs").unwrap_or_default() + "I";
            std::fs::write("target/runs", &runs).unwrap();
            println!("runs: {runs}.");
        }"#,
    );
    let toki = lab.home("user").within(&repo);
    for (option, runs) in [("", "I"), ("--keep target/runs", "II"), ("", "I")] {
        let ran = toki.run(&format!("{option} cargo test --lib -- --nocapture")).succeeded();
        assert!(ran.stdout.contains(&format!("runs: {runs}.")), "{ran}");
    }
    assert_eq!(toki.json("receipt last")["observation"], json!({ "mode": "observed" }));
    assert_eq!(toki.json("workers")[0]["observation"]["mode"], "observed");
}

#[test]
fn options_survive_a_retry_and_belong_to_their_idempotency_key() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big", "--no-observe");
    let toki = fleet.admin.within(lab.library(""));

    fleet.admin.run("workers drain big").succeeded();
    let request = toki.detach("--key k --keep cache cargo check");
    assert_eq!(toki.detach("--key k --keep cache/ cargo check"), request);
    toki.assert_fails_with("--key k cargo check", "idempotency_conflict");
    toki.run(&format!("cancel {request}")).succeeded();
    fleet.admin.run("workers resume big").succeeded();

    let retried = toki.json(&format!("retry --wait {request}"));
    assert_eq!(retried["keep"], json!(["cache"]), "{retried}");
    assert_eq!(retried["observation"]["mode"], "conservative");
}

#[test]
fn a_bad_value_gets_a_clear_error() {
    let lab = Lab::new();
    let repo = lab.library("");
    let toki = lab.home("user").within(&repo);
    for (path, cause) in
        [("/tmp", "inside"), ("../a", "inside"), (".", "below"), (".git/hooks", "outside `.git`")]
    {
        let ran = toki.run(&format!("--keep {path} cargo test")).exited(2);
        assert!(ran.stderr.contains(cause), "{ran}");
    }
    toki.assert_fails_with("--runtime-env =a cargo test", "usage");
    let problem =
        toki.assert_fails_with("--runtime-env RUSTFLAGS=-g cargo test", "invalid_request");
    assert!(problem["message"].as_str().unwrap().contains("RUSTFLAGS"), "{problem}");
    let problem =
        toki.with("TOKI_OBSERVE", "no").assert_fails_with("list", "invalid_configuration");
    assert!(problem["message"].as_str().unwrap().contains("TOKI_OBSERVE"), "{problem}");

    for text in ["\nkeep = ['a', '..']", "\nruntime-env = ['A[']", "\nkeep = true"] {
        repo.write("toki.toml", text);
        let problem = toki.assert_fails_with("cargo test", "invalid_configuration");
        assert!(problem["message"].as_str().unwrap().contains("line 2"), "{problem}");
    }
}
