//! A failed run says enough to mend it: in the summary, and in full through `toki failures`.

use serde_json::{Value, json};

use crate::fixture::{Lab, Repo};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[test]
fn forty_failures_are_all_named_and_the_first_can_be_mended_from_8_kb() {
    let lab = Lab::new();
    let check = r#"fn check(n: usize) {
        (0..300).for_each(|line| println!("step {line} of a \"long\" test: {}", env!("API_TOKEN")));
        let row = |middle| [vec![7; 900], vec![middle], vec![7; 900]].concat();
        assert_eq!(row(1000 + n), row(2000 + n), "the totals");
    }"#;
    let names: Vec<_> = (0..40).map(|n| format!("t{n:02}")).collect();
    let test = |(n, name)| format!("#[test] fn {name}() {{ check({n}) }}\n");
    let tests: String = names.iter().enumerate().map(test).collect();
    let unused: String = (0..8).map(|n| format!("pub fn f{n}() {{ let v{n} = 1; }}\n")).collect();
    let repo = lab.library(&format!("#[cfg(test)] {check}\n{tests}{unused}"));
    let toki = lab.home("user").within(&repo);
    let line = "--env API_TOKEN=hunter2 cargo test -- --test-threads 1";

    let ran = toki.run(&format!("--json {line}")).exited(101);
    let summary = ran.json();
    let ids: Vec<_> = names.iter().map(|name| json!({ "suite": "shop", "name": name })).collect();
    assert_eq!(summary["failedTests"], json!(ids));
    assert!(ran.stdout.len() - summary["failedTests"].to_string().len() <= 8000, "{ran}");
    assert_eq!(summary["omitted"], json!({ "failures": 35, "diagnostics": 3, "unreported": 0 }));
    let first = text(&summary["failures"][0]["output"]);
    for part in ["panicked at src/lib.rs:4:9", "the totals\n  left: [7", "7, 1000, 7", "7, 2000, 7"]
    {
        assert!(first.contains(part), "{part} is not in {first}");
    }
    for failure in summary["failures"].as_array().unwrap() {
        assert!(text(&failure["output"]).contains("\n right: [7"), "{failure}");
    }

    let more = text(&summary["more"]).strip_prefix("toki ").unwrap();
    let report = toki.json(more);
    assert_eq!((&report["total"], report.get("more")), (&json!(48), None));
    for (entry, name) in report["failures"].as_array().unwrap().iter().zip(&names) {
        assert!(entry["name"] == **name && entry.get("cut").is_none(), "{entry}");
        assert_eq!(text(&entry["output"]).matches("test: [secret]\n").count(), 300);
    }

    let (full, shown) = (toki.run(more).succeeded().stdout, toki.run("show last").stdout);
    assert!(full.contains("7, 2039, 7") && shown.contains(more), "{shown}");
    assert!(toki.run("wait last").exited(101).stderr.contains(more));
    assert!(![&ran.stdout, &full, &shown].iter().any(|it| it.contains("hunter2")));
    for printed in [full, shown, toki.run(line).exited(101).stderr] {
        assert!(names.iter().all(|name| printed.contains(&format!("failed: shop {name}\n"))));
    }
}

#[test]
fn what_fail_fast_left_unrun_is_named_wherever_failures_are() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn fails() { panic!() }");
    repo.write("tests/later.rs", "#[test] fn passes() {}");
    let toki = lab.home("user").within(&repo);
    let stderr = toki.run("cargo test").exited(101).stderr;
    for printed in [stderr, toki.run("show last").stdout, toki.run("failures last").stdout] {
        assert!(printed.contains("(fail-fast): shop::later\n"), "{printed}");
    }
    let not_run = json!([{ "suite": "shop::later", "reason": "fail-fast" }]);
    for line in ["show last", "failures last"] {
        assert_eq!(toki.json(line)["notRun"], not_run, "{line}");
    }
}

#[test]
fn output_beyond_what_a_receipt_keeps_is_marked_as_cut_and_is_in_the_log() {
    let lab = Lab::new();
    let repo = lab.library(
        r#"#[test] fn floods() { (0..40_000).for_each(|n| println!("line {n}.")); assert_eq!(1, 2) }"#,
    );
    let toki = lab.home("user").within(&repo);
    toki.run("--json cargo test").exited(101);
    let report = toki.json("failures last");
    let output = text(&report["failures"][0]["output"]);
    assert!(output.ends_with("  left: 1\n right: 2") && !output.contains("line 20000."));
    assert_eq!(report["failures"][0]["cut"], true);
    let log = toki.run(text(&report["more"]).strip_prefix("toki ").unwrap()).stdout;
    assert!(log.contains("line 20000."));
    assert!(toki.run("failures last").stdout.contains("The rest is in `toki logs req-"));
}

#[test]
fn a_compiler_error_has_its_column_code_and_suggestion() {
    let lab = Lab::new();
    let source: String = (0..7).map(|n| format!("pub fn f{n}(x: u32) -> u8 {{ x }}\n")).collect();
    let toki = lab.home("user").within(lab.library(&source));
    for line in ["cargo test", "cargo check --message-format json"] {
        let summary = toki.json(line);
        let error = &summary["diagnostics"][0];
        let fields = ["file", "line", "column", "code"].map(|field| &error[field]);
        assert_eq!(json!(fields), json!(["src/lib.rs", 1, 27, "E0308"]), "{summary}");
        assert!(text(&error["suggestion"]).ends_with("{ x.try_into().unwrap() }"), "{error}");
        assert_eq!(error["message"], "mismatched types: expected `u8`, found `u32`");
        assert!(error.get("rendered").is_none() && summary.get("evidence").is_none());
        assert_eq!(toki.json("show last"), summary);
    }
    let receipt = toki.json("receipt last");
    assert_eq!(receipt["evidence"]["diagnostics"][6]["code"], "E0308");
    assert!(receipt.get("diagnostics").is_none());

    let shown = toki.run("show last").stdout;
    assert!(shown.contains("error[E0308]: src/lib.rs:1:27: mismatched types"), "{shown}");
    assert!(shown.contains("  help: you can convert"), "{shown}");
    let full = toki.run("failures last").succeeded().stdout;
    assert_eq!(full.matches("expected `u8` because of return type").count(), 7, "{full}");
}

#[test]
fn no_path_of_the_worker_is_in_a_summary_or_a_report() {
    let lab = Lab::new();
    let dep = lab.repo("dep", &[("Cargo.toml", &Repo::manifest("dep", "")), ("src/lib.rs", "")]);
    let repo = lab.library("");
    repo.write("Cargo.toml", Repo::manifest("shop", "[dependencies]\ndep.path = '../dep'"));
    repo.write("build.rs", r#"fn main() { panic!("no schema") }"#);
    let toki = lab.home("user").within(&repo);
    for option in ["", "--no-fixed-path"] {
        let message =
            toki.json(&format!("{option} cargo check"))["diagnostics"][0]["message"].take();
        assert!(text(&message).contains("`shop v0.1.0 (.)`"), "{message}");
        assert!(text(&message).contains("no schema"), "{message}");
        let report = toki.json("failures last").to_string();
        assert!(!report.contains(toki.path.to_str().unwrap()), "{report}");
    }
    repo.write("build.rs", "fn main() {}");
    dep.write("src/lib.rs", "pub fn f() -> u8 {}");
    assert_eq!(toki.json("cargo check")["diagnostics"][0]["file"], "../dep/src/lib.rs");
    let full = toki.run("failures last").stdout;
    assert!(full.contains("--> ../dep/src/lib.rs:1:15"), "{full}");
}

#[test]
fn a_report_names_required_tests_that_did_not_run_and_says_when_it_has_nothing() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn passes() {}");
    repo.write("must.json", json!({ "tests": [{ "suite": "shop", "name": "gone" }] }).to_string());
    let toki = lab.home("user").within(&repo);
    let summary = toki.run("--json cargo test").succeeded().json();
    assert!(["failedTests", "more", "warnings"].iter().all(|it| summary.get(it).is_none()));
    let nothing = toki.run("failures last").succeeded().stdout;
    assert_eq!(nothing, "No failed test or compiler error was recorded.\n");

    toki.run("--require-tests must.json cargo test").exited(4);
    let missing = json!([{ "kind": "missing", "suite": "shop", "name": "gone", "output": null }]);
    assert_eq!(toki.json("failures last")["failures"], missing);
    toki.assert_fails_with("failures req-ffffffff", "not_found");
}

#[test]
fn the_summary_has_every_warning_that_a_terminal_shows() {
    let lab = Lab::new();
    let repo = lab.library("");
    repo.write(".gitignore", "target\n.cargo\n");
    repo.write(".cargo/config.toml", "");
    let toki = lab.home("user").within(&repo);
    let line = "--env UNSET --artifact absent cargo check";

    let stderr = toki.run(line).succeeded().stderr;
    let shown: Vec<_> =
        stderr.lines().filter_map(|it| it.strip_prefix("toki: warning: ")).collect();
    assert_eq!(shown.len(), 4, "{stderr}");
    assert_eq!(toki.json(line)["warnings"], json!(shown));
    // Only the worker's are stored.
    assert_eq!(toki.json("show last")["warnings"], json!([shown[2]]));
    assert!(toki.run("show last").stdout.contains(shown[2]));
    assert!(toki.run("wait last").stderr.contains(shown[2]));
    assert_eq!(toki.json(&format!("--detach {line}"))["warnings"][1], shown[1]);
}
