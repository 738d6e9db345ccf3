//! Writes evidence as JUnit XML, in nextest's dialect.

use std::io::{self, Write};

use quick_xml::{
    Writer,
    events::{BytesDecl, BytesText, Event},
    writer::ElementWriter,
};
use toki_model::{Durations, Evidence, Suite, TestOutcome, TestRecord, TestRun, Verdict};

/// Writes one `testcase` for each record. A test that never reported is an `error`.
///
/// No reader should take a run for a pass that Toki does not, so a verdict of `incomplete`, or of
/// `failed` with no failed test, adds the failing case `verdict` in the suite `toki`. A partial
/// run has the skipped case `left out on request` there.
pub fn write_junit(evidence: &Evidence, out: impl Write) -> io::Result<()> {
    let own = own_suite(evidence);
    let suites = || evidence.run.iter().flat_map(|run| &run.suites).chain(&own);
    let mut xml = Writer::new_with_indent(io::BufWriter::new(out), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = suites().flat_map(|suite| &suite.tests);
    group(&mut xml, "testsuites", "toki", all).write_inner_content(|xml| {
        suites().try_for_each(|suite| {
            let cases = |xml: &mut Writer<_>| {
                suite.tests.iter().try_for_each(|test| write_case(xml, &suite.name, test))
            };
            let element = group(xml, "testsuite", &suite.name, suite.tests.iter());
            element.write_inner_content(cases).map(drop)
        })
    })?;
    let mut out = xml.into_inner();
    out.write_all(b"\n")?;
    out.flush()
}

/// Returns the suite of the cases that Toki adds, if it adds any.
fn own_suite(evidence: &Evidence) -> Option<Suite> {
    let is_partial = evidence.run.as_ref().is_some_and(TestRun::is_partial);
    let left_out = is_partial.then(|| TestRecord::new("left out on request", TestOutcome::Skipped));
    let tests = Vec::from_iter(verdict_case(evidence).into_iter().chain(left_out));
    let suite = Suite { name: "toki".to_owned(), durations: Durations::Measured, tests };
    Some(suite).filter(|suite| !suite.tests.is_empty())
}

fn verdict_case(evidence: &Evidence) -> Option<TestRecord> {
    let findings = evidence.findings();
    let reason = match evidence.verdict? {
        Verdict::Incomplete => findings.reason?,
        Verdict::Failed if evidence.run.as_ref()?.build_failed => "the build failed".to_owned(),
        Verdict::Failed if findings.failures.is_empty() => "the command failed".to_owned(),
        Verdict::Failed | Verdict::Passed | Verdict::NoTests => return None,
    };
    let unreported = findings.unreported.iter().map(ToString::to_string);
    let output = Some([reason].into_iter().chain(unreported).collect::<Vec<_>>().join("\n"));
    Some(TestRecord { output, ..TestRecord::new("verdict", TestOutcome::Failed) })
}

fn group<'a, 't, W: Write>(
    xml: &'a mut Writer<W>,
    tag: &'a str,
    name: &str,
    tests: impl Iterator<Item = &'t TestRecord> + Clone,
) -> ElementWriter<'a, W> {
    let count = |outcome| tests.clone().filter(|test| test.outcome == outcome).count().to_string();
    let time = tests.clone().filter_map(|test| test.duration_us).fold(0, u64::saturating_add);
    xml.create_element(tag).with_attributes([
        ("name", &*legal(name)),
        ("tests", &tests.clone().count().to_string()),
        ("failures", &count(TestOutcome::Failed)),
        ("errors", &count(TestOutcome::Missing)),
        ("skipped", &count(TestOutcome::Skipped)),
        ("time", &seconds(time)),
    ])
}

fn write_case<W: Write>(xml: &mut Writer<W>, suite: &str, test: &TestRecord) -> io::Result<()> {
    let case = (xml.create_element("testcase"))
        .with_attributes([("name", &*legal(&test.name)), ("classname", &legal(suite))])
        .with_attributes(test.duration_us.map(seconds).as_deref().map(|time| ("time", time)));
    if test.outcome == TestOutcome::Passed && test.retried.is_empty() {
        return case.write_empty().map(drop);
    }

    let content = |xml: &mut Writer<W>| {
        match test.outcome {
            TestOutcome::Passed => {}
            TestOutcome::Failed => write_detail(xml, "failure", test.output.as_deref(), None)?,
            TestOutcome::Skipped => write_detail(xml, "skipped", None, None)?,
            TestOutcome::Missing => {
                write_detail(xml, "error", Some("the test did not report"), None)?
            }
        }
        let retry =
            if test.outcome == TestOutcome::Passed { "flakyFailure" } else { "rerunFailure" };
        (test.retried.iter()).try_for_each(|earlier| {
            write_detail(xml, retry, earlier.output.as_deref(), earlier.duration_us)
        })
    };
    case.write_inner_content(content).map(drop)
}

fn write_detail<W: Write>(
    xml: &mut Writer<W>,
    tag: &str,
    text: Option<&str>,
    duration_us: Option<u64>,
) -> io::Result<()> {
    let element = (xml.create_element(tag))
        .with_attributes(duration_us.map(seconds).as_deref().map(|time| ("time", time)));
    match text.map(legal) {
        Some(text) => (element
            .with_attribute(("message", text.lines().next().unwrap_or_default())))
        .write_text_content(BytesText::new(&text)),
        None => element.write_empty(),
    }
    .map(drop)
}

fn seconds(micros: u64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

/// Replaces the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    let illegal =
        |c| c < ' ' && !matches!(c, '\t' | '\n' | '\r') || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace(illegal, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use toki_model::{FailedTry, TestOutcome::*, TestRun};

    use super::*;

    fn junit(verdict: Verdict, tests: Vec<TestRecord>) -> String {
        let selected = tests.len();
        let suites = vec![Suite { name: "s".to_owned(), durations: Durations::Measured, tests }];
        let run = Some(TestRun { selected, suites, ..TestRun::default() });
        let mut xml = Vec::new();
        write_junit(&Evidence { verdict: Some(verdict), run, ..Evidence::default() }, &mut xml)
            .unwrap();
        String::from_utf8(xml).unwrap()
    }

    #[test]
    fn every_outcome_and_retry_has_its_element_and_text_stays_text() {
        let retried = vec![FailedTry { duration_us: Some(2), output: Some("once".to_owned()) }];
        let tests = vec![
            TestRecord { duration_us: Some(1_500_000), retried, ..TestRecord::new("a", Passed) },
            TestRecord {
                output: Some("<&>\0\nmore".to_owned()),
                ..TestRecord::new("\"b\"", Failed)
            },
            TestRecord::new("c", Skipped),
            TestRecord::new("d", Missing),
        ];
        let expected = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="toki" tests="4" failures="1" errors="1" skipped="1" time="1.500000">
  <testsuite name="s" tests="4" failures="1" errors="1" skipped="1" time="1.500000">
    <testcase name="a" classname="s" time="1.500000">
      <flakyFailure time="0.000002" message="once">once</flakyFailure>
    </testcase>
    <testcase name="&quot;b&quot;" classname="s">
      <failure message="&lt;&amp;&gt;�">&lt;&amp;&gt;�
more</failure>
    </testcase>
    <testcase name="c" classname="s">
      <skipped/>
    </testcase>
    <testcase name="d" classname="s">
      <error message="the test did not report">the test did not report</error>
    </testcase>
  </testsuite>
</testsuites>
"#;
        assert_eq!(junit(Verdict::Failed, tests), expected);
    }

    #[test]
    fn a_run_that_did_not_pass_is_never_all_green() {
        for (verdict, failures) in
            [(Verdict::Passed, 0), (Verdict::Incomplete, 1), (Verdict::Failed, 1)]
        {
            let xml = junit(verdict, vec![TestRecord::new("a", Passed)]);
            assert_eq!(xml.matches("<failure").count(), failures, "{verdict}");
        }
    }
}
