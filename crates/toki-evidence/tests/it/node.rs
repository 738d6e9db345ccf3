//! `node --test`.

use toki_model::{Exit, TestId, Verdict::*};

use crate::fixture::Project;

fn script(body: &str) -> Project {
    let source = format!("const {{ test, describe, it }} = require('node:test');\n{body}");
    Project::empty().file("test/a.js", &source)
}

#[test]
#[ignore = "needs Node"]
fn tests_are_named_by_their_path_and_suites_are_not_tests() {
    let project = script(
        "describe('cart', () => { it('adds', () => {}); it('adds', () => {}); it.skip('later'); });
         test('parent', async (t) => { await t.test('child', () => { throw new Error('why'); }); });
         test('unwritten', { todo: true }, () => { throw new Error(); });
         test('forges', () => console.log('ok 9 - ghost'));",
    )
    .file("test/b.mjs", "import test from 'node:test'; test('module \\ud800', () => {});");
    let ran = project.compare("node --test");
    let expected = [
        "test/a.js cart > adds #2: passed",
        "test/a.js cart > adds: passed",
        "test/a.js cart > later: skipped",
        "test/a.js forges: passed",
        "test/a.js parent > child: failed",
        "test/a.js parent: failed",
        "test/a.js unwritten: skipped",
        "test/b.mjs module \u{fffd}: passed",
    ];
    assert_eq!(ran.records(), expected);
    let output = &ran.expect(Failed, [4, 2, 2, 0]).failures[0].output;
    assert!(output.starts_with("Error: why") && !output.contains("node:"), "{output}");
}

#[test]
#[ignore = "needs Node"]
fn a_run_in_which_nothing_ran_is_no_pass() {
    let ran = script("test('a', () => {});").compare("node --test --test-name-pattern=nomatch");
    assert_eq!(ran.evidence.verdict, Some(NoTests));
    script("").compare("node --test").expect(NoTests, [0; 4]);
    Project::empty().file("test/empty.js", "").compare("node --test").expect(NoTests, [0; 4]);
    Project::empty().compare("node --test").expect(NoTests, [0; 4]);
}

#[test]
#[ignore = "needs Node"]
fn a_file_that_quits_halfway_is_incomplete() {
    // The forked copy comes to its natural end, and must not vouch for its parent.
    let project = script(
        "if (process.send) return;
         test('forks', (t, done) => { require('node:child_process').fork(__filename).on('exit', () => done()); });
         test('quits', () => process.exit(0));
         test('never', () => {});",
    );
    let ran = project.run("node --test");
    let findings = ran.evidence.findings();
    assert_eq!((ran.exit, findings.verdict), (Exit::exited(0), Some(Incomplete)));
    assert!(findings.reason.unwrap().starts_with("test/a.js ended its process"));
    assert!(
        findings.unreported.contains(&TestId::new("test/a.js", "quits")),
        "{:?}",
        findings.unreported
    );
}

#[test]
#[ignore = "needs Node"]
fn the_runners_own_forced_exit_is_a_natural_end() {
    let project = script("test('a', () => { setInterval(() => {}, 1000); });");
    project.compare("node --test --test-force-exit").expect(Passed, [1, 0, 0, 0]);
}

#[test]
#[ignore = "needs Node"]
fn a_file_that_cannot_load_fails_with_its_error() {
    let findings =
        script("throw new Error('at load');").run("node --test").expect(Failed, [0, 1, 0, 0]);
    assert!(findings.failures[0].output.contains("Error: at load"));
    script("").compare("node --test absent.js").expect(Failed, [0; 4]);
}

#[test]
#[ignore = "needs Node"]
fn the_users_reporters_print_what_they_would_have() {
    let mut project = script("test('a', () => {});");
    for options in [
        "--test-reporter=dot",
        "--test-reporter=spec --test-reporter-destination=stderr",
        "--test-reporter=dot --test-reporter-destination=stdout --test-reporter=tap --test-reporter-destination=stderr",
        "--experimental-test-coverage",
    ] {
        project.compare(&format!("node --test {options}")).expect(Passed, [1, 0, 0, 0]);
    }
    project.terminal = cfg!(unix);
    project.compare("node --test").expect(Passed, [1, 0, 0, 0]);
    project
        .variable("NODE_OPTIONS", "--test-reporter=dot")
        .compare("node --test")
        .expect(Passed, [1, 0, 0, 0]);
}
