//! Records what the release's commands answer, and checks that the current build's answers keep all
//! of it.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::sandbox::Toki;

/// The fields that hold text for people, which may be reworded.
const PROSE_FIELDS: [&str; 2] = ["message", "hint"];

/// The recorded answers of read-only commands.
#[derive(Default)]
pub(super) struct Answers {
    /// Command lines, each with the document that it printed under `--json`.
    documents: Vec<(String, Value)>,
    /// Command lines, each with output that must stay the same to the byte.
    outputs: Vec<(String, String)>,
}

impl Answers {
    /// Records all that `admin` can read about the finished runs `completed`, and about the
    /// ledger as a whole. The ledger must have history of a failing and of a flaky test.
    pub(super) fn of_ledger(admin: &Toki, completed: &[String]) -> Result<Self> {
        let mut answers = Self::default();
        for request in completed {
            answers.record_json(admin, &format!("show {request}"))?;
            answers.record_json(admin, &format!("logs {request}"))?;
            answers.record_output(admin, &format!("receipt {request}"))?;
        }
        // A later start, backup or restore adds entries to the audit trail.
        let latest = admin.json("audit")?[0]["number"].as_u64().context("the audit is empty")?;
        for line in [
            "list",
            "show last",
            "tests list",
            "tests history passes",
            "tests failing",
            "tests flaky",
            "tests slow",
            "outbox pending",
            &format!("audit --before {}", latest + 1),
        ] {
            answers.record_json(admin, line)?;
        }
        Ok(answers)
    }

    /// Records the JSON document of one more command.
    pub(super) fn record_json(&mut self, toki: &Toki, line: &str) -> Result<()> {
        let document = toki.json(line)?;
        let is_empty = document.as_array().is_some_and(Vec::is_empty);
        ensure!(!is_empty, "{} lists nothing, so there is nothing to compare", toki.describe(line));
        self.documents.push((line.to_owned(), document));
        Ok(())
    }

    fn record_output(&mut self, toki: &Toki, line: &str) -> Result<()> {
        self.outputs.push((line.to_owned(), toki.run(line)?));
        Ok(())
    }

    /// Runs the recorded commands with `toki`, and fails if an answer has lost or changed anything.
    pub(super) fn expect_from(&self, toki: &Toki) -> Result<()> {
        for (line, expected) in &self.documents {
            expect_fields(&toki.describe(line), expected, &toki.json(line)?)?;
        }
        for (line, expected) in &self.outputs {
            ensure!(toki.run(line)? == *expected, "{} prints other bytes", toki.describe(line));
        }
        Ok(())
    }
}

/// Fails unless `actual` has every field of `expected` with the same value, at every depth.
///
/// It may have more fields, but not more items in an array. `what` names `actual` in the error.
pub(super) fn expect_fields(what: &str, expected: &Value, actual: &Value) -> Result<()> {
    let mut differences = Vec::new();
    find_differences("", expected, actual, &mut differences);
    differences.truncate(10);
    ensure!(differences.is_empty(), "{what} is not as expected:\n  {}", differences.join("\n  "));
    Ok(())
}

/// Adds a line to `found` for each part of `expected` that `actual` lacks or has changed.
fn find_differences(pointer: &str, expected: &Value, actual: &Value, found: &mut Vec<String>) {
    let at = if pointer.is_empty() { "the document" } else { pointer };
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            for (name, expected) in expected {
                let pointer = format!("{pointer}/{name}");
                match actual.get(name) {
                    None => found.push(format!("{pointer} is missing")),
                    Some(Value::String(_))
                        if expected.is_string() && PROSE_FIELDS.contains(&name.as_str()) => {}
                    Some(actual) => find_differences(&pointer, expected, actual, found),
                }
            }
        }
        (Value::Array(expected), Value::Array(actual)) if expected.len() != actual.len() => {
            found.push(format!("{at} has {} items, not {}", actual.len(), expected.len()));
        }
        (Value::Array(expected), Value::Array(actual)) => {
            for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                find_differences(&format!("{pointer}/{index}"), expected, actual, found);
            }
        }
        _ if expected != actual => {
            let (expected, actual) = (expected.to_string(), actual.to_string());
            found.push(format!("{at} is {actual:.200}, not {expected:.200}"));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differences(expected: &Value, actual: &Value) -> Vec<String> {
        let mut found = Vec::new();
        find_differences("", expected, actual, &mut found);
        found
    }

    #[test]
    fn an_answer_may_gain_fields_and_reword_its_messages() {
        let old = json!([{ "code": "x", "message": "a", "hint": "b" }]);
        let new = json!([{ "code": "x", "message": "c", "hint": "d", "fault": "input" }]);
        assert_eq!(differences(&old, &new), [""; 0]);
    }

    #[test]
    fn a_lost_field_a_changed_value_and_a_changed_length_are_each_reported() {
        let old = json!({ "a": null, "b": [{ "c": 1 }], "d": [1], "message": "m" });
        let new = json!({ "b": [{ "c": 2 }], "d": [1, 1], "message": null });
        assert_eq!(
            differences(&old, &new),
            [
                "/a is missing",
                "/b/0/c is 2, not 1",
                "/d has 2 items, not 1",
                r#"/message is null, not "m""#
            ]
        );
    }
}
