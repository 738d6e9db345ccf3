//! Builds a [`TestRecord`] from one `testcase` element and its children.

use std::borrow::Cow;

use quick_xml::{XmlVersion, events::BytesStart};
use toki_model::{FailedTry, Result, TestOutcome, TestRecord};

use crate::{
    refusal::{MAX_NAME_BYTES, MAX_RETRIES, invalid, name_too_long, too_many_retries},
    seconds,
};

const UNNAMED: &str = "(unnamed)";

/// The attributes of a tag that the parser uses. One that is missing is empty.
#[derive(Default)]
pub(crate) struct Attributes<'a> {
    pub(crate) name: Cow<'a, str>,
    classname: Cow<'a, str>,
    time: Cow<'a, str>,
    status: Cow<'a, str>,
    kind: Cow<'a, str>,
}

impl<'a> Attributes<'a> {
    /// Reads the attributes of the tag at `line`.
    pub(crate) fn of(tag: &'a BytesStart<'_>, line: u64) -> Result<Self> {
        let mut read = Self::default();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute
                .map_err(|error| invalid(line, format!("a damaged attribute, at {error}")))?;
            let slot = match attribute.key.as_ref() {
                "name" => &mut read.name,
                "classname" => &mut read.classname,
                "time" => &mut read.time,
                "status" => &mut read.status,
                "type" => &mut read.kind,
                _ => continue,
            };
            if attribute.value.len() > MAX_NAME_BYTES {
                return Err(name_too_long(
                    line,
                    &format!("the attribute `{}`", attribute.key.as_ref()),
                ));
            }
            // An entity that XML does not predefine stays as it was written.
            *slot = attribute.normalized_value(XmlVersion::Implicit1_0).unwrap_or(attribute.value);
        }
        Ok(read)
    }
}

/// A `testcase` element whose end tag has not been read yet.
pub(crate) struct Case {
    classname: String,
    record: TestRecord,
    /// Whether it is one of Node's `todo` tests, which count as skipped even if they fail.
    is_todo: bool,
}

impl Case {
    pub(crate) fn new(Attributes { name, classname, time, status, .. }: Attributes<'_>) -> Self {
        let outcome = match status.to_ascii_lowercase().as_str() {
            "disabled" | "ignored" | "notrun" | "pending" | "skipped" => TestOutcome::Skipped,
            "error" | "errored" | "fail" | "failed" | "failure" => TestOutcome::Failed,
            _ => TestOutcome::Passed,
        };
        let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or(UNNAMED);
        let record =
            TestRecord { duration_us: seconds::to_micros(&time), ..TestRecord::new(name, outcome) };
        Self { classname: classname.trim().to_owned(), record, is_todo: false }
    }

    /// Returns a failed case that stands for an error outside any case, as in a suite's set-up.
    pub(crate) fn suite_error() -> Self {
        let record = TestRecord::new("(suite)", TestOutcome::Failed);
        Self { classname: String::new(), record, is_todo: false }
    }

    /// Updates the case from a child element, such as `failure` or `skipped`.
    pub(crate) fn add_child(&mut self, child: &str, tag: &BytesStart<'_>, line: u64) -> Result<()> {
        match child {
            "failure" | "error" => {
                // nextest writes this type for a test that `flaky-result = "fail"` has failed.
                let kind = tag.try_get_attribute("type").ok().flatten();
                let has_passed = kind.is_some_and(|kind| kind.value == "flaky failure");
                self.record.outcome = TestOutcome::Failed;
                self.record.output = has_passed.then(|| TestRecord::FAILED_AS_FLAKY.to_owned());
            }
            "skipped" => {
                self.is_todo |= Attributes::of(tag, line)?.kind == "todo";
                if self.record.outcome == TestOutcome::Passed {
                    self.record.outcome = TestOutcome::Skipped;
                }
            }
            "flakyFailure" | "flakyError" | "rerunFailure" | "rerunError" => {
                if self.record.retried.len() == MAX_RETRIES {
                    return Err(too_many_retries(line));
                }
                let duration_us = seconds::to_micros(&Attributes::of(tag, line)?.time);
                self.record.retried.push(FailedTry { duration_us, output: None });
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the name of the case's suite, and its record.
    ///
    /// The suite is the `classname`, which for nextest is the binary's id, as in Toki's own runs.
    /// Jest may give none, and Node calls every class `test`: then it is the `enclosing` suite.
    pub(crate) fn finish(mut self, enclosing: Option<&str>) -> (String, TestRecord) {
        if self.is_todo {
            self.record.outcome = TestOutcome::Skipped;
        }
        let suite = match (self.classname.as_str(), enclosing) {
            ("" | "test", Some(enclosing)) => enclosing.trim().to_owned(),
            ("", None) => UNNAMED.to_owned(),
            _ => self.classname,
        };
        (suite, self.record)
    }
}
