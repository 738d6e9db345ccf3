//! The sample project that the checks run: a Git repository of one library, `shop`.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use toki_model::Digest;

use super::{
    answers::expect_fields,
    sandbox::{Sandbox, Toki, isolated, text},
};
use crate::{process::wait_until, tools::output};

/// The arguments of a run that passes, prints a long log, and keeps an artefact.
pub(super) const PASSING_RUN: &str = "--artifact report.txt cargo test passes";
/// The arguments of a run that fails.
pub(super) const FAILING_RUN: &str = "cargo test fails";
/// The arguments of a run that passes only after [`Shop::unblock`].
pub(super) const BLOCKING_RUN: &str = "cargo test blocks";

/// The exit status of `cargo test` when a test fails.
pub(super) const TEST_FAILED: i32 = 101;

/// How many lines the passing test prints. They are too many for the ledger, and become a blob.
const LOG_LINES: u32 = 10_000;

const MANIFEST: &str = r#"[package]
name = "shop"
version = "0.1.0"
edition = "2024"

[lib]
doctest = false

[workspace]
"#;

/// The library's source, which follows the constants `SANDBOX` and `LOG_LINES`.
const TESTS: &str = r#"
use std::{fs, io::Write, path::Path};

fn count_run() {
    let runs = fs::File::options().create(true).append(true).open(Path::new(SANDBOX).join("runs"));
    runs.unwrap().write_all(b".").unwrap();
}

#[test]
fn passes() {
    count_run();
    let lines: String = (0..LOG_LINES).map(|number| format!("line {number:05}\n")).collect();
    std::io::stdout().write_all(lines.as_bytes()).unwrap();
    fs::write("report.txt", "all is well\n").unwrap();
}

#[test]
fn fails() {
    count_run();
    panic!("the till is empty");
}

#[test]
fn blocks() {
    count_run();
    while Path::new(SANDBOX).exists() && !Path::new(SANDBOX).join("unblocked").exists() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
"#;

/// A JUnit report with a flaky test, which commands reach as `../junit.xml`.
const JUNIT_REPORT: &str = r#"<testsuite>
  <testcase classname="shop" name="flaky" time="1"><flakyFailure/></testcase></testsuite>"#;

/// The sample project in a sandbox. Its tests count their runs, so a second run cannot go unseen.
pub(super) struct Shop<'a> {
    sandbox: &'a Sandbox<'a>,
    /// The id of the repository's only commit.
    pub(super) commit: String,
}

impl<'a> Shop<'a> {
    pub(super) fn create(sandbox: &'a Sandbox<'a>) -> Result<Self> {
        let checkout = sandbox.checkout();
        let constants = format!(
            "#![cfg(test)]\nconst SANDBOX: &str = {:?};\nconst LOG_LINES: u32 = {LOG_LINES};\n",
            sandbox.path("")
        );
        // Git cannot compress this below 64 KiB, so the first pack becomes a blob.
        let noise = (0..4000_u32).map(|number| Digest::of(&number.to_le_bytes()).to_string());
        fs::create_dir(checkout.join("src"))?;
        for (name, contents) in [
            (".gitignore", "/target\n"),
            ("Cargo.toml", MANIFEST),
            ("noise.txt", &noise.collect::<String>()),
            ("src/lib.rs", &(constants + TESTS)),
            ("../junit.xml", JUNIT_REPORT),
        ] {
            fs::write(checkout.join(name), contents)?;
        }
        let run = |program: &str, line: &str| {
            output(isolated(program).args(line.split(' ')).current_dir(&checkout))
        };
        run("cargo", "generate-lockfile --quiet --offline")?;
        run("git", "init --quiet --initial-branch=main")?;
        run("git", "add --all")?;
        run("git", "-c user.name=Test -c user.email=test@example.invalid commit -qm Start")?;
        Ok(Self { sandbox, commit: run("git", "rev-parse HEAD")? })
    }

    /// Returns how many times any of the tests has started.
    pub(super) fn runs(&self) -> u64 {
        fs::metadata(self.sandbox.path("runs")).map_or(0, |file| file.len())
    }

    /// Fails unless the tests have started exactly `expected` times.
    pub(super) fn expect_runs(&self, expected: u64) -> Result<()> {
        let runs = self.runs();
        ensure!(runs == expected, "the tests ran {runs} times, and should have run {expected}");
        Ok(())
    }

    /// Submits [`BLOCKING_RUN`], waits until its test has started, and returns the request's id.
    pub(super) fn start_blocking_run(&self, client: &Toki) -> Result<String> {
        let before = self.runs();
        let request = client.detach(BLOCKING_RUN)?;
        wait_until("the blocking test starts", || Ok((self.runs() > before).then_some(())))?;
        Ok(request)
    }

    /// Lets every current and later run of the blocking test pass.
    pub(super) fn unblock(&self) -> Result<()> {
        Ok(fs::write(self.sandbox.path("unblocked"), "")?)
    }

    /// Adds an uncommitted test named `added`, which changes the source's identity.
    pub(super) fn add_test(&self) -> Result<()> {
        let file = self.sandbox.checkout().join("src/lib.rs");
        Ok(fs::write(&file, fs::read_to_string(&file)? + "#[test]\nfn added() {}\n")?)
    }

    /// Makes a [`PASSING_RUN`], checks all that it leaves, and returns the request's id.
    pub(super) fn run_passing(&self, client: &Toki) -> Result<String> {
        let request = text(&client.json(PASSING_RUN)?, "/request")?;
        self.expect_passed(client, &request)?;
        Ok(request)
    }

    /// Waits for a [`PASSING_RUN`], and checks its summary, log, artefact and receipt.
    pub(super) fn expect_passed(&self, client: &Toki, request: &str) -> Result<()> {
        let summary = client.json(&format!("wait {request}"))?;
        let expected = json!({
            "state": "completed", "verdict": "passed", "exitCode": 0, "attempts": 1,
            "tests": { "selected": 1, "passed": 1 }, "changedFiles": ["report.txt"], "artifacts": 1,
        });
        expect_fields("the summary of the passing run", &expected, &summary)?;

        let lines: String = (0..LOG_LINES).map(|number| format!("line {number:05}\n")).collect();
        let log = client.run(&format!("logs {request}"))?;
        let is_whole = log.contains(&lines) && log.matches("line ").count() == LOG_LINES as usize;
        ensure!(is_whole, "the log of the passing run has lost or repeated lines");

        client.run(&format!("artifacts {request} --out ../fetched"))?;
        let report = fs::read_to_string(self.sandbox.path("fetched/report.txt"))?;
        fs::remove_dir_all(self.sandbox.path("fetched"))?;
        ensure!(report == "all is well\n", "the artefact of the passing run holds {report:?}");
        expect_receipt(client, &summary, "passes", "passed")
    }

    /// Makes a [`FAILING_RUN`], checks its summary, log and receipt, and returns the request's id.
    pub(super) fn run_failing(&self, client: &Toki) -> Result<String> {
        let summary = client.json_expecting(TEST_FAILED, FAILING_RUN)?;
        let expected = json!({
            "state": "completed", "verdict": "failed", "exitCode": TEST_FAILED,
            "failures": [{ "suite": "shop", "name": "fails" }],
        });
        expect_fields("the summary of the failing run", &expected, &summary)?;
        let request = text(&summary, "/request")?;
        let log = client.run(&format!("logs {request}"))?;
        ensure!(log.contains("the till is empty"), "the failing run's log lacks its panic: {log}");
        expect_receipt(client, &summary, "fails", "failed")?;
        Ok(request)
    }
}

/// Checks that a run of one test has a receipt which agrees with its summary.
fn expect_receipt(client: &Toki, summary: &Value, test: &str, outcome: &str) -> Result<()> {
    let receipt = client.json(&format!("receipt {}", text(summary, "/request")?))?;
    let suites = json!([{ "name": "shop", "tests": [{ "name": test, "outcome": outcome }] }]);
    let expected = json!({
        "schema": "toki.execution",
        "receipt": summary["receipt"],
        "source": { "identity": summary["source"] },
        "evidence": { "verdict": outcome, "run": { "suites": suites } },
    });
    expect_fields("the receipt", &expected, &receipt)
}
