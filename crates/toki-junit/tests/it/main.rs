//! Tests the parser on reports from various tools, in various encodings, and on damaged ones.

use std::io::{self, Read};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use toki_model::{Code, Result, TestOutcome};

const REPORT: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="nextest-run" tests="99">
  <testsuite name="shop::cart">
    <testcase name="café &amp; tea" classname="shop::cart" time="0.5"/>
    <testcase name="rounds" classname="shop::cart" time="0.002">
      <flakyFailure time="0.003"><system-out><![CDATA[<testcase name="ghost"/> ]] >]]></system-out></flakyFailure>
    </testcase>
    <testcase name="adds" classname="shop::cart">
      <failure message="1 > 2">left &lt; right</failure>
      <rerunFailure/>
    </testcase>
  </testsuite>
</testsuites>"#;

const CASES: [&str; 3] = [
    "shop::cart|café & tea|passed|Some(500000)|[]",
    "shop::cart|rounds|passed|Some(2000)|[Some(3000)]",
    "shop::cart|adds|failed|None|[None]",
];

/// Parses a report into one `suite|name|outcome|duration|retries` line for each case.
fn cases(bytes: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let mut cases = Vec::new();
    toki_junit::read(bytes.as_ref(), 128, |suite, case| {
        let retried: Vec<_> = case.retried.iter().map(|earlier| earlier.duration_us).collect();
        let (name, outcome, duration) = (&case.name, case.outcome, case.duration_us);
        cases.push(format!("{suite}|{name}|{outcome}|{duration:?}|{retried:?}"));
        Ok(())
    })?;
    Ok(cases)
}

/// Wraps `xml` in a suite called `s`, and returns `suite|name|outcome` for each case.
fn in_suite(xml: &str) -> Vec<String> {
    let cases = cases(format!("<testsuite name='s'>{xml}</testsuite>")).unwrap();
    cases.iter().map(|case| case.split('|').take(3).collect::<Vec<_>>().join("|")).collect()
}

#[test]
fn every_encoding_and_line_ending_reads_as_the_clean_file() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let latin1 = |text: &str| text.chars().map(|c| c as u8).collect();
    let marked = format!("\u{feff}{REPORT}");
    let (_, undeclared) = REPORT.split_once('\n').unwrap();
    let variants: [Vec<u8>; _] = [
        REPORT.into(),
        marked.replace('\n', "\r\n").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(REPORT, u16::to_le_bytes),
        utf16(REPORT, u16::to_be_bytes),
        utf16(undeclared, u16::to_le_bytes),
        utf16(&format!("\n{undeclared}"), u16::to_be_bytes),
        latin1(undeclared),
        REPORT.replace("UTF-8", "no-such-encoding").into(),
        // A byte order mark overrides the declaration.
        marked.replace("UTF-8", "koi8-r").into(),
        utf16(&marked.replace("UTF-8", "koi8-r"), u16::to_le_bytes),
        REPORT.replace("left", "\0\x1b[31m").into(),
        latin1(REPORT),
        latin1(&REPORT.replace("UTF-8", "ISO-8859-1")),
        REPORT.replace("UTF-8", "ISO-8859-1").into(),
        REPORT.replace("UTF-8", "utf-16").into(),
        REPORT.replace("time=\"0.", "time=\"0,").into(),
        format!("\n\n{REPORT}\n\x1a").into(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(cases(variant).unwrap(), CASES, "variant {index}");
    }
}

#[test]
fn another_declared_encoding_is_honoured() {
    let report = b"<?xml version='1.0' encoding='koi8-r'?><testsuite><testcase name='\xc4\xc1'/></testsuite>";
    assert_eq!(cases(report).unwrap(), ["(unnamed)|да|passed|None|[]"]);
}

#[test]
fn a_multi_byte_encoding_is_decoded_across_chunks() {
    let case = b"<testcase name='\x8e\x9e'/>".repeat(10_000);
    let head = b"<?xml version='1.0' encoding='Shift_JIS'?><testsuite>";
    let cases = cases([&head[..], &case, b"</testsuite>"].concat()).unwrap();
    assert_eq!(cases, vec!["(unnamed)|時|passed|None|[]"; 10_000]);
}

#[test]
fn invalid_utf8_is_read_as_windows_1252_and_leaves_the_valid_text_alone() {
    let late = " ".repeat(200_000);
    for start in ["", "\u{feff}"] {
        let parts: [&[u8]; _] = [
            start.as_bytes(),
            b"<testsuite name='s'>\xff\xe2\x82<!-- \xfe --><testcase name='caf\xc3\xa9'/>",
            late.as_bytes(),
            b"<testcase name='\x80 caf\xe9 \xc3\xa9 \x1b'/></testsuite>",
        ];
        let expected = ["s|café|passed|None|[]", "s|€ café é \x1b|passed|None|[]"];
        assert_eq!(cases(parts.concat()).unwrap(), expected);
    }
}

#[test]
fn an_unpaired_utf16_surrogate_becomes_a_replacement_character() {
    let units = "\u{feff}<testsuite name='s'><testcase name='?'/></testsuite>".encode_utf16();
    let units = units.map(|unit| if unit == u16::from(b'?') { 0xd800 } else { unit });
    let report: Vec<u8> = units.flat_map(u16::to_le_bytes).collect();
    assert_eq!(cases(report).unwrap(), ["s|\u{fffd}|passed|None|[]"]);
}

#[test]
fn a_report_reads_the_same_across_chunk_boundaries() {
    let (declaration, rest) = REPORT.split_once('\n').unwrap();
    for padding in (128 << 10) - REPORT.len()..128 << 10 {
        let report = format!("{declaration}{}{rest}", " ".repeat(padding));
        assert_eq!(cases(report).unwrap(), CASES, "{padding}");
    }
}

#[test]
fn each_tools_way_of_stating_an_outcome_is_understood() {
    for (case, outcome) in [
        ("><skipped/></testcase>", "skipped"),
        ("><error/></testcase>", "failed"),
        ("><skipped/><failure/></testcase>", "failed"),
        ("><failure/><skipped/></testcase>", "failed"),
        ("><skipped type='todo'/><failure/></testcase>", "skipped"),
        ("status='disabled'/>", "skipped"),
        ("status='FAILED'/>", "failed"),
        ("status='run'><properties><error/></properties></testcase>", "passed"),
    ] {
        assert_eq!(in_suite(&format!("<testcase name='t' {case}")), [format!("s|t|{outcome}")]);
    }
}

#[test]
fn a_case_without_a_class_belongs_to_its_innermost_suite() {
    let xml = "<testsuite name='inner'><testcase/><testcase classname='test' name='node'/><error/>\
               </testsuite><testcase classname='' name='jest'/>";
    let expected =
        ["inner|(unnamed)|passed", "inner|node|passed", "inner|(suite)|failed", "s|jest|passed"];
    assert_eq!(in_suite(xml), expected);
}

#[test]
fn reports_joined_into_one_stream_are_all_read() {
    assert_eq!(cases(format!("{REPORT}\n\u{feff}{REPORT}")).unwrap(), [CASES, CASES].concat());
}

#[test]
fn a_report_cut_anywhere_is_refused() {
    for length in 0..REPORT.len() {
        let problem = cases(&REPORT.as_bytes()[..length]).unwrap_err();
        assert_eq!(problem.code, Code::InvalidReport, "{length}");
    }
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    for (report, message) in [
        ("", "line 1: the file holds no XML element"),
        ("\nok 1 - adds", "line 2: this is text, not XML"),
        ("\n\n<html/>", "line 3: the root is <html>, not <testsuites> or <testsuite>"),
        ("<testsuite>\n<testcase/>\n", "line 3: the file ends in the middle of the report"),
        ("<testsuite>\n<testcase>\n</testsuite>", "line 3: expected `</testcase>`"),
        ("<testsuite>\n<testcase name=a/></testsuite>", "line 2: a damaged attribute"),
    ] {
        let problem = cases(report).unwrap_err();
        assert!(problem.message.starts_with(message), "{problem}");
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| cases("<testsuite>".repeat(depth) + &"</testsuite>".repeat(depth));
    assert_eq!(nested(128), Ok(Vec::new()));
    assert_eq!(nested(129).unwrap_err().code, Code::ReportTooLarge);
}

#[test]
fn endless_markup_is_refused_and_never_read_to_its_end() {
    let starts = ["<testcase name='", "<failure message='", "<a", "</a", "<?a ", "<!DOCTYPE a ["];
    for start in starts.map(|start| format!("<testsuite>\n{start}")) {
        let report = start.as_bytes().chain(io::repeat(b'x'));
        let problem = toki_junit::read(report, 128, |_, _| Ok(())).unwrap_err();
        assert_eq!(problem.message, "line 2: a tag or declaration is longer than 16 MiB");
    }
}

#[test]
fn what_is_kept_of_a_case_is_limited_and_what_is_skipped_is_not() {
    let (long, huge) = ("x".repeat((64 << 10) + 1), "x".repeat(17 << 20));
    for (xml, why) in [
        (format!("<testcase name='{long}'/>"), "the attribute `name` is longer than 64 KiB"),
        (format!("<testcase classname='{long}'/>"), "the attribute `classname`"),
        (format!("<testsuite name='{long}'/>"), "the attribute `name`"),
        (format!("<{long}/>"), "an element's name"),
        (format!("<testcase>{}</testcase>", "<flakyError/>".repeat(10_001)), "10000 retries"),
    ] {
        let problem = cases(format!("<testsuite>{xml}</testsuite>")).unwrap_err();
        assert!(problem.code == Code::ReportTooLarge && problem.message.contains(why), "{problem}");
    }
    let text = format!("{huge}<![CDATA[{huge}]]><!-- <a> {huge} -->");
    let case = format!("<testcase name='t'><failure message='{long}'>{text}</failure></testcase>");
    assert_eq!(in_suite(&case), ["s|t|failed"]);
}

#[test]
fn other_xml_is_told_from_a_damaged_report() {
    let other = "<?xml version='1.0'?>\n<!-- <testsuite> --><!DOCTYPE c><x:coverage><testsuite/>";
    assert_eq!(toki_junit::other_root(other.as_bytes()).unwrap(), "coverage");
    for length in 0..=REPORT.len() {
        assert_eq!(toki_junit::other_root(&REPORT.as_bytes()[..length]), None, "{length}");
    }
}

#[test]
fn a_test_that_nextest_failed_for_being_flaky_has_failed_and_its_last_try_has_passed() {
    let report = r#"<testsuite>
        <testcase><failure type="flaky failure"/><flakyFailure/></testcase>
        <testcase><failure type="test failure with exit code 101"/><rerunFailure/></testcase>
    </testsuite>"#;
    let mut outcomes = Vec::new();
    let read = toki_junit::read(report.as_bytes(), 128, |_, case| {
        outcomes.push([case.outcome, case.last_try_outcome()]);
        Ok(())
    });
    let (failed, passed) = (TestOutcome::Failed, TestOutcome::Passed);
    assert_eq!((read, outcomes), (Ok(()), vec![[failed, passed], [failed, failed]]));
}

#[test]
fn declared_entities_are_neither_expanded_nor_fetched() {
    let report = r#"<!DOCTYPE testsuite [<!ENTITY a "ha"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "Cargo.toml">]>
        <testsuite name="s"><testcase name="&b;&c;">&b;&c;</testcase></testsuite>"#;
    assert_eq!(cases(report).unwrap(), ["s|&b;&c;|passed|None|[]"]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_report_is_read_or_refused_with_a_line_number(edits: Vec<(prop::sample::Index, u8)>) {
        let mut report = REPORT.as_bytes().to_vec();
        for (at, byte) in edits.into_iter().take(4) {
            *at.get_mut(&mut report) = byte;
        }
        if let Err(problem) = cases(report) {
            prop_assert!(problem.message.starts_with("line "), "{problem}");
        }
    }
}
