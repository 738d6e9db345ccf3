//! End-to-end tests of `toki.exe` on a Git checkout, with the real Cargo and rustc for Windows.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    fleet::{CLIENT, WORKER},
    sandbox::{CHECKOUT, Sandbox},
    summary::{expect, report_pass},
};
use crate::tools::output;

const HOME: &str = "developer";

/// rustdoc reports the first doctest from a merged program, and the second by itself.
const LIBRARY: &str = r#"
/// ```
/// assert_eq!(shop::price(), "10");
/// ```
/// ```compile_fail
/// let _: u8 = shop::price();
/// ```
pub fn price() -> &'static str { env!("PRICE") }

#[test] fn costs_ten() { assert_eq!(price(), "10") }
#[test] #[should_panic] fn panics() { panic!() }
#[test] #[ignore] fn ignored() { panic!() }
#[test] fn names_its_server() { println!("server {}", std::env::var("_MSPDBSRV_ENDPOINT_").unwrap()) }
"#;

const SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=data/price.txt");
    println!("cargo::rustc-env=PRICE={}", std::fs::read_to_string("data/price.txt").unwrap());
}"#;

const FILES: [(&str, &str); 6] = [
    (".gitignore", "/target\n"),
    ("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n"),
    ("Cargo.lock", "version = 4\n\n[[package]]\nname = \"shop\"\nversion = \"0.0.0\"\n"),
    ("build.rs", SCRIPT),
    ("data/price.txt", "10"),
    ("src/lib.rs", LIBRARY),
];

const EXITS_HALFWAY: &str = "
#[test] fn a() {}
#[test] fn b() { std::process::exit(0) }
#[test] fn c() {}
";

pub(super) fn run(sandbox: &Sandbox) -> Result<()> {
    let shop = Shop { sandbox, folder: sandbox.path(CHECKOUT) };
    for (name, text) in FILES {
        shop.write(name, text)?;
    }
    shop.git("init --quiet")?;
    shop.git("add --all")?;
    shop.git("-c user.name=Test -c user.email=test@example.invalid commit -qm Start")?;

    passing(&shop)?;
    with_runner(&shop)?;
    remote(&shop)?;
    edited(&shop)?;
    committed(&shop)?;
    sandbox.run(HOME, "down", 0).map(drop)
}

fn passing(shop: &Shop) -> Result<()> {
    let summary = shop.toki("cargo test", 0)?;
    expect(&summary, &[("/verdict", "passed")])?;
    expect(&summary, &[("/tests/selected", 6), ("/tests/passed", 5), ("/tests/skipped", 1)])?;
    report_pass("`cargo test` counts passed and ignored tests, and both kinds of doctest");

    let counts = [("/tests/passed", 3), ("/tests/skipped", 1)];
    expect(&shop.toki("--plain-suites shop cargo test --lib", 0)?, &counts)?;
    report_pass("a plain suite is judged by its output");

    let server = || {
        let summary = shop.toki("cargo test --lib -- --nocapture names_its_server", 0)?;
        expect(&summary, &[("/workspace", "warm")])?;
        let (log, receipt) = (shop.print("logs", &summary)?, shop.print("receipt", &summary)?);
        ensure!(log.contains("Finished") && !log.contains("Compiling"), "it compiled:\n{log}");
        ensure!(!receipt.contains("MSPDBSRV"), "the receipt names the server: {receipt}");
        let mut words = log.split_whitespace().skip_while(|word| *word != "server");
        words.nth(1).map(str::to_owned).with_context(|| format!("no server is named in:\n{log}"))
    };
    ensure!(server()? != server()?, "two runs would share one mspdbsrv.exe");
    report_pass("each run names its own mspdbsrv.exe, which rebuilds nothing");
    Ok(())
}

/// The worker's folder has a space in its path, at which Cargo would split a runner's variable.
fn with_runner(shop: &Shop) -> Result<()> {
    let variable = "CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER=./run.bat";
    shop.write("run.bat", "@%*")?;
    let summary = shop.toki(&format!("--env {variable} cargo test --lib"), 4)?;
    expect(&summary, &[("/verdict", "incomplete")])?;
    ensure!(shop.print("logs", &summary)?.contains("test result: ok"), "the tests did not run");

    shop.write(".cargo/config.toml", "target.'cfg(windows)'.runner = './run.bat'")?;
    expect(&shop.toki("cargo test --lib", 0)?, &[("/tests/passed", 3)])?;
    report_pass("the user's runner starts the tests");
    Ok(fs::remove_dir_all(shop.folder.join(".cargo"))?)
}

fn remote(shop: &Shop) -> Result<()> {
    for (text, passed) in [("#[test] fn a() {}", 1), ("#[test] fn a() {} #[test] fn b() {}", 2)] {
        shop.write("tests/sent.rs", text)?;
        let summary = shop.sandbox.json(CLIENT, "cargo test --test sent", 0)?;
        expect(&summary, &[("/verdict", "passed"), ("/worker", WORKER)])?;
        expect(&summary, &[("/tests/passed", passed)])?;
    }
    report_pass("a working tree, and then an edit of it, reach a separate worker");
    Ok(fs::remove_file(shop.folder.join("tests/sent.rs"))?)
}

fn edited(shop: &Shop) -> Result<()> {
    shop.write("data/price.txt", "11")?;
    let summary = shop.toki("cargo test --no-fail-fast", 101)?;
    expect(&summary, &[("/verdict", "failed"), ("/failures/0/name", "costs_ten")])?;
    expect(&summary, &[("/tests/passed", 3), ("/tests/failed", 2)])?;
    let printed = summary["failures"][0]["output"].as_str().unwrap_or_default();
    ensure!(printed.contains(r#"left: "11""#), "the failure lacks its output: {summary:#}");
    report_pass("an edit reaches a build script, and fails a test and a doctest");

    shop.write("tests/exits.rs", EXITS_HALFWAY)?;
    let summary = shop.toki("cargo test --test exits -- --test-threads=1", 4)?;
    expect(&summary, &[("/verdict", "incomplete")])?;
    expect(&summary, &[("/tests/passed", 1), ("/tests/missing", 2)])?;
    report_pass("a test that exits with 0 halfway, in an untracked file, does not pass");

    fs::remove_file(shop.folder.join("tests/exits.rs"))?;
    shop.write("src/lib.rs", "pub fn price() -> u8 { \"\" }\n")?;
    let summary = shop.toki("cargo test --tests", 101)?;
    expect(&summary, &[("/diagnostics/0/level", "error"), ("/diagnostics/0/file", "src/lib.rs")])?;
    report_pass("a compiler error names its file");
    Ok(())
}

/// The working tree does not compile by now.
fn committed(shop: &Shop) -> Result<()> {
    let commit = shop.git("rev-parse HEAD")?;
    let summary = shop.toki(&format!("--commit {commit} cargo test --lib"), 0)?;
    expect(&summary, &[("/verdict", "passed"), ("/workspace", "fresh")])?;
    expect(&summary, &[("/tests/passed", 3)])?;
    report_pass("a commit is tested in a fresh workspace");
    Ok(())
}

/// The checkout of a small package.
struct Shop<'a> {
    sandbox: &'a Sandbox<'a>,
    folder: PathBuf,
}

impl Shop<'_> {
    fn write(&self, name: &str, text: &str) -> Result<()> {
        let file = self.folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(&self.folder))?;
        Ok(fs::write(file, text)?)
    }

    /// Runs Linux's Git. `line` is its arguments, split at spaces.
    fn git(&self, line: &str) -> Result<String> {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&self.folder);
        output(git.args(line.split(' ')))
    }

    /// Makes a run that must exit with `status`, and returns its summary.
    fn toki(&self, line: &str, status: i32) -> Result<Value> {
        self.sandbox.json(HOME, line, status)
    }

    /// Returns all that a command such as `logs` prints about a run.
    fn print(&self, command: &str, summary: &Value) -> Result<String> {
        let request = summary["request"].as_str().unwrap_or_default();
        let mut toki = self.sandbox.start(HOME, &format!("{command} {request}"))?;
        ensure!(toki.wait()?.success(), "`toki {command}` failed\n{}", toki.output_excerpt());
        Ok(toki.stdout() + &toki.stderr())
    }
}
