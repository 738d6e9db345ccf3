//! `node --test`, with whichever Node is on the `PATH`.

use toki_model::Verdict::{Incomplete, NoTests};

use super::{Comparison, RunnerCounts, printed};
use crate::fixture::Project;

/// Reads the summary of the `tap` or the `spec` reporter.
fn counts(output: &str) -> RunnerCounts {
    let count = |noun: &str| {
        let number = |line: &str| line.split_once(' ')?.1.strip_prefix(noun)?.trim().parse().ok();
        output.lines().rev().find_map(number).unwrap_or(0_usize)
    };
    RunnerCounts {
        passed: count("pass"),
        failed: count("fail") + count("cancelled"),
        skipped: Some(count("skipped") + count("todo")),
    }
}

/// Returns a project with these files, each of which has the functions of `node:test`.
fn scripts(files: &[(&str, &str)]) -> Comparison {
    let add = |project: Project, (path, body): &(&str, &str)| {
        let imports = "const { test, describe, it, before, mock } = require('node:test');";
        project.file(path, &format!("{imports}\n{body}"))
    };
    Comparison { project: files.iter().fold(Project::empty(), add), counts }
}

/// Returns the first of these options that this Node has.
fn supported(node: &Comparison, options: &[&'static str]) -> Option<&'static str> {
    let help = printed(&node.project.run_plain("node --help"));
    options.iter().copied().find(|option| help.contains(option.split('=').next().unwrap()))
}

const MIXED: &str = "describe('cart', () => { it('adds', () => {}); it.skip('later'); });
    test('parent', async (t) => { await t.test('child', () => {}); });
    test('unwritten', { todo: true }, () => { throw new Error(); });";

#[test]
#[ignore = "needs Node"]
fn suites_have_nodes_counts() {
    let node = scripts(&[
        ("mixed.js", MIXED),
        ("fails.js", "test('a', async (t) => { await t.test('b', () => { throw 1; }); });"),
        ("slow.js", "test('a', { timeout: 1 }, () => new Promise((r) => setTimeout(r, 200)));"),
        ("status.js", "test('a', () => { process.exitCode = 3; });"),
        ("throws.js", "throw new Error('at load');"),
        ("stack.js", "test('a', () => { throw Object.assign(new Error(), { stack: 5 }); });"),
        ("global.js", "test('a', () => { globalThis.Buffer = undefined; });"),
        ("named.js", "test(__filename, () => {});"),
        ("imports.js", "require('./mixed.js'); test('own', () => {});"),
        ("late.js", "setTimeout(() => test('late', () => {}), 1); test('early', () => {});"),
    ]);
    for files in [
        "fails.js slow.js status.js throws.js stack.js",
        "mixed.js named.js imports.js late.js global.js",
    ] {
        node.agrees(&format!("node --test {files}"));
    }
}

#[test]
#[ignore = "needs Node"]
fn a_failure_is_named_with_neither_a_secret_nor_a_frame_of_the_hooks() {
    let stream = "const r = new (require('stream').Readable)({ read() {} });
        r.on('data', () => { throw new Error('boom'); }); r.push('x');";
    let mut node = scripts(&[
        ("stream.js", stream),
        ("skips.js", "test('a', (t) => { t.skip(); throw new Error('late'); });"),
        ("secret.js", "test('a', () => require('assert').strictEqual(process.env.MY_TOKEN, ''));"),
    ]);
    node.project = node.project.variable("MY_TOKEN", r#"hunter2\x"y"#);
    for (file, said) in [("stream.js", "boom"), ("skips.js", "late"), ("secret.js", "[secret]")] {
        let (_, ran) = node.run_both(&format!("node --test {file}"));
        let output = &ran.evidence.findings().failures[0].output;
        let has_leak = output.contains("hunter2") || output.contains("events.cjs");
        assert!(output.contains(said) && !has_leak, "{output}");
    }
}

#[test]
#[ignore = "needs Node"]
fn no_option_breaks_a_run() {
    let mut node = scripts(&[("a.js", MIXED), ("b.js", MIXED), ("setup.js", "")]);
    node.project = (node.project)
        .file("reporter.env", "NODE_OPTIONS=--test-reporter=spec")
        .file("reporter.json", r#"{"nodeOptions": {"test-reporter": "tap"}}"#);
    for options in [
        &["--test-name-pattern=adds"][..],
        &["--test-name-pattern=parent"],
        &["--test-skip-pattern=cart"],
        &["--test-shard=2/2"],
        &["--test-force-exit"],
        &["--frozen-intrinsics"],
        &["--disable-proto=throw"],
        &["--experimental-test-coverage"],
        &["--enable-source-maps"],
        &["--import=./setup.js"],
        &["--env-file=reporter.env"],
        &["--experimental-config-file=reporter.json"],
        &["--test-isolation=none", "--experimental-test-isolation=none"],
    ] {
        if let Some(option) = supported(&node, options) {
            node.agrees(&format!("node --test {option} a.js b.js"));
        }
    }
    node.agrees("node --test --test_reporter spec a.js");
    node.project = node.project.variable("NODE_OPTIONS", "\"--test-reporter=spec\"");
    node.agrees("node --test a.js");
}

#[test]
#[ignore = "needs Node"]
fn the_permission_model_stays_in_force() {
    let denied = "test('denied', () => require('node:assert').throws(
        () => require('node:fs').writeFileSync('written', ''), { code: 'ERR_ACCESS_DENIED' }));";
    let mut node = scripts(&[("a.js", denied)]);
    let on = supported(&node, &["--experimental-permission", "--permission"]).unwrap();
    let root = node.project.root().join("*").display().to_string();
    let options = format!("{on} --allow-child-process --allow-fs-read={root}");
    let config = serde_json::json!({"nodeOptions": {
        &on[2..]: true, "allow-child-process": true, "allow-fs-read": [root],
    }});
    node.project = node.project.file("config.json", &config.to_string());
    node.agrees(&format!("node --test {options} a.js"));
    if let Some(option) = supported(&node, &["--experimental-config-file=config.json"]) {
        node.agrees(&format!("node --test {option} a.js"));
    }
    node.project = node.project.variable("NODE_OPTIONS", &options);
    node.agrees("node --test a.js");
}

#[test]
#[ignore = "needs Node"]
fn no_listener_or_mock_breaks_a_run() {
    let node = scripts(&[
        ("removes.js", "test('a', () => { process.removeAllListeners('exit'); });"),
        ("exits.js", "process.on('exit', () => process.exit(0)); test('a', () => {});"),
        (
            "prepends.js",
            "process.prependListener('exit', () => process.exit(0)); test('a', () => {});",
        ),
        (
            "counts.js",
            "test('a', async () => {
                 await null;
                 const { equal } = require('node:assert');
                 equal(require('node:events').defaultMaxListeners, 10);
                 equal(process.listenerCount('exit'), 0);
                 equal(process.listenerCount('beforeExit'), 1);
                 equal(Object.hasOwn(require('node:stream').Readable.prototype, 'emit'), false);
             });",
        ),
        (
            "mocks.js",
            "test('a', () => {
                 for (const name of ['openSync', 'writeSync', 'writeFileSync', 'realpathSync'])
                     mock.method(require('node:fs'), name, () => { throw new Error(); });
                 Object.freeze(Error);
                 process.chdir('..');
             });",
        ),
        ("domain.js", "require('node:domain'); test('a', () => {});"),
    ]);
    let ran =
        node.agrees("node --test removes.js exits.js prepends.js counts.js mocks.js domain.js");
    assert!(ran.exit.is_success(), "{}", printed(&ran));
}

#[test]
#[ignore = "needs Node"]
fn what_node_passes_without_results_is_no_pass() {
    let node = scripts(&[
        ("a.js", MIXED),
        ("empty.js", ""),
        ("quits.js", "test('a', () => {}); test('quits', () => process.exit(0));"),
        ("early.js", "process.exit(0); test('never', () => {});"),
        (
            "swallows.js",
            "test('a', () => { process.stdout.write = () => true; }); test('b', () => {});",
        ),
    ]);
    node.is_stricter("node --test empty.js", NoTests);
    node.is_stricter("node --test a.js quits.js", Incomplete);
    node.is_stricter("node --test a.js early.js", Incomplete);
    let ran = node.is_stricter("node --test a.js swallows.js", Incomplete);
    let reason = ran.evidence.findings().reason.unwrap();
    assert!(reason.contains("results of swallows.js never reached"), "{reason}");
    if let Some(option) = supported(&node, &["--test-isolation=none"]) {
        // Node then exits 0 without printing any counts.
        let (_, ran) = node.run_both(&format!("node --test {option} a.js quits.js"));
        assert_eq!(ran.evidence.verdict, Some(Incomplete));
    }
}
