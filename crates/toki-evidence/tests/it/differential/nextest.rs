//! `cargo nextest run`. The settings are profiles of one project, which is built once.

use std::{fs, sync::LazyLock};

use regex::Regex;
use toki_model::{JudgedBy, NotRun, NotRunReason, Verdict::*};

use super::{Comparison, RunnerCounts, printed};
use crate::fixture::{Project, Ran, steady};

/// Reads the last `Summary [ 0.1s] 3 tests run: 1 passed, 1 failed, 1 timed out, 4 skipped`.
fn counts(output: &str) -> RunnerCounts {
    static COUNT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[:,] (\d+) (passed|failed|exec failed|timed out)").unwrap());
    static REMARK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\(.*?\)").unwrap());
    let summary = output.lines().rfind(|line| line.contains(" Summary [")).unwrap_or_default();
    let mut counts = RunnerCounts::default();
    for found in COUNT.captures_iter(&REMARK.replace_all(summary, "")) {
        let count = if &found[2] == "passed" { &mut counts.passed } else { &mut counts.failed };
        *count += found[1].parse::<usize>().unwrap();
    }
    counts
}

const TESTS: &str = r#"
use std::{env, process::{self, Command, Stdio}, thread};
fn again(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--include-ignored"]);
    command
}
#[test] fn passes() {}
#[test] #[should_panic] fn panics() { panic!() }
#[test] fn fails() { println!("said"); panic!("why") }
#[test] fn aborts() { process::abort() }
#[test] fn quits() { process::exit(0) }
#[test] fn hangs() { loop { thread::park() } }
#[test] fn flaky() { assert_ne!(env::var("NEXTEST_ATTEMPT").unwrap(), "1") }
#[test] fn second_pass() { assert_ne!(env::var("NEXTEST_STRESS_CURRENT").unwrap(), "1") }
#[test] fn starts_itself() { assert!(again("passes").status().unwrap().success()) }
#[test] fn starts_itself_and_quits() { again("passes").status().unwrap(); process::exit(0) }
#[test] fn child_quits() { assert!(again("quits").arg("--quiet").status().unwrap().success()) }
#[test] fn reads_arguments() {
    assert_eq!(Vec::from_iter(env::args().skip(1)), ["--exact", "reads_arguments", "--nocapture"]);
    assert_eq!(env::var("CARGO").unwrap(), env!("CARGO"));
    assert!(!env::var("PATH").unwrap().contains("toki-hooks"));
}
#[test] fn via() { assert_eq!(env::var("VIA").unwrap_or_default(), env::var("EXPECTED").unwrap()) }
#[test] fn leaks() { again("outlives_nextest").stdout(Stdio::null()).env("WAIT", "1").spawn().unwrap(); }
#[test] #[ignore] fn outlives_nextest() {
    use std::io::Write;
    // Writing fails once nextest has closed the pipe. Each write restarts its `leak-timeout`.
    while env::var("WAIT").is_ok() && std::io::stderr().write_all(b".").is_ok() {
        thread::sleep(std::time::Duration::from_millis(500));
    }
}
"#;

/// A harness that lists its tests. Those that begin with `mimic` print as libtest-mimic does.
const HARNESS: &str = r#"
fn main() {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [_, name, _] = &args[..] else { return };
    if args[0] == "--list" {
        return println!("silent: test\nmimic ok: test\nmimic quits: test\nmimic skips: test");
    }
    if name == "silent" { return }
    print!("\nrunning 1 test\ntest [kind] {name} ... ");
    if name == "mimic quits" { return }
    let (passed, ignored) = if name == "mimic ok" { (1, 0) } else { (0, 1) };
    println!("ok\n\ntest result: ok. {passed} passed; 0 failed; {ignored} ignored; 0 measured; 3 filtered out; finished in 0.00s\n");
}
"#;

const CONFIG: &str = r#"
experimental = ["setup-scripts", "wrapper-scripts"]
[profile.leak-fails]
leak-timeout = { period = "50ms", result = "fail" }
[profile.timeout-fails]
slow-timeout = { period = "50ms", terminate-after = 1 }
[profile.timeout-passes]
slow-timeout = { period = "50ms", terminate-after = 1, on-timeout = "pass" }
[profile.flaky-fails]
retries = 1
flaky-result = "fail"
junit = { path = "flaky.xml", flaky-fail-status = "success" }
[profile.junit]
default-filter = "test(=passes) | test(=fails)"
fail-fast = false
junit = { path = "own.xml", store-failure-output = false }
[scripts.setup]
sets.command = ["sh", "-c", "echo VIA=setup >>\"$NEXTEST_ENV\"; echo EXPECTED=setup >>\"$NEXTEST_ENV\""]
breaks.command = "false"
[[profile.setup.scripts]]
filter = "all()"
setup = "sets"
[[profile.setup-breaks.scripts]]
filter = "all()"
setup = "breaks"
[scripts.wrapper.swallows]
command = "true"
[[profile.swallows.scripts]]
filter = "all()"
run-wrapper = "swallows"
"#;

/// Each mode of a wrapper script, and who sets `VIA` last without and with a target runner.
const WRAPPERS: [(&str, [&str; 2]); 4] = [
    ("ignore", ["wrapper", "wrapper"]),
    ("overrides-wrapper", ["wrapper", "runner"]),
    ("within-wrapper", ["wrapper", "runner"]),
    ("around-wrapper", ["wrapper", "wrapper"]),
];

#[test]
#[ignore = "needs nextest"]
fn nextest_decides_what_it_would_have() {
    let wrapper = |(mode, _): (&str, _)| {
        format!(
            "[scripts.wrapper.{mode}]\ncommand = 'env VIA=wrapper'\ntarget-runner = '{mode}'\n\
             [[profile.{mode}.scripts]]\nfilter = 'all()'\nrun-wrapper = '{mode}'\n"
        )
    };
    let targets = "[lib]\ndoctest = false\n[[test]]\nname = 'own'\nharness = false";
    let project = (Project::empty().package("", "p", "2021", targets))
        .file("src/lib.rs", TESTS)
        .file("tests/own.rs", HARNESS)
        .file(".config/nextest.toml", &(CONFIG.to_owned() + &WRAPPERS.map(wrapper).concat()));
    let mut nextest = Comparison { project, counts };
    // With one thread libtest names a test before its output, and with several after it.
    for threads in ["2", "1"] {
        nextest.project = nextest.project.variable("RUST_TEST_THREADS", threads);
        outcomes(&nextest);
    }
    policies(&nextest);
    own_harnesses(&nextest);
    reports_and_archives(&nextest);
    if cfg!(unix) {
        scripts(nextest);
    }
}

/// Returns the command that runs these tests, with options.
fn only(tests: &str, options: &str) -> String {
    format!("cargo nextest run {options} -- --exact {tests}").replace("  ", " ")
}

fn output<'a>(ran: &'a Ran, test: &str) -> &'a str {
    ran.record(test).output.as_deref().unwrap()
}

fn outcomes(nextest: &Comparison) {
    for options in ["", "--no-capture"] {
        let green = nextest
            .agrees(&only("passes panics starts_itself child_quits reads_arguments", options));
        green.expect(Passed, [5, 0, 0, 0]);
        assert_eq!(green.details.judged_by["p"], JudgedBy::Output);
        let red = nextest.agrees(&only("passes fails aborts", &format!("{options} --nff")));
        assert!(output(&red, "fails").ends_with("why") && red.details.not_run.is_empty());
        let quit = only("passes quits starts_itself_and_quits", options);
        nextest.is_stricter(&quit, Incomplete).expect(Incomplete, [1, 0, 0, 2]);
    }
    let stopped = nextest.agrees(&only("fails passes silent", "-j1"));
    stopped.expect(Failed, [0, 1, 0, 2]);
    assert!(output(&stopped, "fails").starts_with("said\nthread 'fails'"));
    let not_run = ["p", "p::own"].map(|suite| NotRun::new(suite, NotRunReason::FailFast));
    assert_eq!(stopped.details.not_run, not_run);
    nextest.agrees(&only("passes panics", "--partition slice:2/2"));
    nextest.agrees(&only("absent", ""));
}

fn policies(nextest: &Comparison) {
    nextest.agrees(&only("leaks", "")).expect(Passed, [1, 0, 0, 0]);
    let leaked = nextest.agrees(&only("leaks", "-P leak-fails"));
    assert!(output(&leaked, "leaks").ends_with("`leak-timeout`"));
    let hung = nextest.agrees(&only("hangs", "-P timeout-fails"));
    assert!(output(&hung, "hangs").ends_with("`slow-timeout`"));
    nextest.agrees(&only("hangs", "-P timeout-passes")).expect(Passed, [1, 0, 0, 0]);
    assert_eq!(nextest.agrees(&only("flaky", "--retries 1")).record("flaky").retried.len(), 1);
    nextest.agrees(&only("flaky", "-P flaky-fails")).expect(Failed, [0, 1, 0, 0]);
    // The summary of a stress run counts its passes, not its tests.
    let stress = |tests| nextest.run_both(&only(tests, "--stress-count 3 --nff")).1;
    stress("passes").expect(Passed, [1, 0, 0, 0]);
    stress("passes second_pass").expect(Failed, [1, 1, 0, 0]);
}

fn own_harnesses(nextest: &Comparison) {
    for options in ["", " --no-capture"] {
        let line = |filter| format!("cargo nextest run --test own -E {filter}{options}");
        let mimic = nextest.agrees(&line("test(ok)"));
        assert_eq!(mimic.records(), ["p::own mimic ok: passed"]);
        assert_eq!(mimic.details.judged_by["p::own"], JudgedBy::Output);
        let mixed = nextest.agrees(&line("test(silent)|test(ok)"));
        assert_eq!(mixed.details.judged_by["p::own"], JudgedBy::ExitStatus);
        nextest.is_stricter(&line("test(quits)"), Incomplete);
        nextest.is_stricter(&line("test(skips)"), NoTests);
    }
}

fn reports_and_archives(nextest: &Comparison) {
    let project = &nextest.project;
    let report = |ran: Ran| {
        assert!(!ran.exit.is_success());
        let file = project.root().join("target/nextest/junit/own.xml");
        let xml = fs::read_to_string(&file).unwrap();
        fs::remove_file(file).unwrap();
        steady(Regex::new(r#"timestamp=".*?""#).unwrap().replace_all(&xml, "").as_bytes())
    };
    let line = "cargo nextest run -j1 -P junit";
    assert_eq!(report(project.run_plain(line)), report(project.run(line)));
    assert!(output(&nextest.agrees(line), "fails").ends_with("why"));

    let archived = project.run_plain("cargo nextest archive --archive-file tests.tar.zst");
    assert!(archived.exit.is_success(), "{}", printed(&archived));
    let ran = nextest.agrees(&only("passes silent", "--archive-file tests.tar.zst"));
    ran.expect(Passed, [2, 0, 0, 0]);
}

fn scripts(mut nextest: Comparison) {
    nextest.agrees(&only("via", "-P setup")).expect(Passed, [1, 0, 0, 0]);
    let broken = nextest.is_stricter(&only("passes", "-P setup-breaks"), Incomplete);
    assert!(broken.evidence.findings().reason.unwrap().contains("setup script `breaks`"));
    nextest.is_stricter(&only("passes", "-P swallows"), Incomplete);
    for (index, runner) in ["", "target.'cfg(unix)'.runner = 'env VIA=runner'"].iter().enumerate() {
        nextest.project = nextest.project.file(".cargo/config.toml", runner);
        for (mode, expected) in WRAPPERS {
            nextest.project = nextest.project.variable("EXPECTED", expected[index]);
            nextest.agrees(&only("via", &format!("-P {mode}"))).expect(Passed, [1, 0, 0, 0]);
        }
    }
}
