//! The evidence of a run: its test results, its compiler messages, and the verdict that follows.

mod abridge;
mod conditions;
mod findings;
mod records;
mod verdict;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{abridge::*, conditions::*, findings::*, records::*, verdict::*};
use crate::{Exit, Tolerant, UnknownValue, tolerance::entries};

/// A run's test results and compiler messages, as its receipt records them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// The overall result of the tests. Null unless the command runs tests.
    pub verdict: Option<Verdict>,
    /// The results from which the verdict follows. Absent unless the command runs tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<TestRun>,
    /// The compiler's errors, followed by its warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<FullDiagnostic>")]
    pub diagnostics: Vec<Diagnostic>,
    /// How many further diagnostics are only in the log.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub diagnostics_omitted: usize,
}

/// The later fields of a receipt's evidence. An older worker or coordinator gives none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvidenceDetails {
    /// The later fields of each diagnostic, in the same order.
    #[serde(default)]
    pub diagnostics: Vec<DiagnosticDetails>,
}

impl EvidenceDetails {
    /// Returns whether it adds nothing to the evidence.
    pub fn is_empty(&self) -> bool {
        DiagnosticDetails::are_empty(&self.diagnostics)
    }
}

impl Tolerant for Evidence {
    /// An unknown verdict or test outcome is a gap in the evidence.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        let tests =
            entries(&json["run"]["suites"]).iter().flat_map(|suite| entries(&suite["tests"]));
        let outcomes = tests.filter_map(|test| UnknownValue::of::<TestOutcome>(&test["outcome"]));
        if let Some(unknown) =
            UnknownValue::of::<Verdict>(&json["verdict"]).into_iter().chain(outcomes).next()
        {
            Self::add_gap(json, &unknown);
        }
        TestRun::downgrade_field(json, "run")?;
        Vec::<Diagnostic>::downgrade_field(json, "diagnostics")
    }
}

impl Evidence {
    /// Computes the verdict from the records and the command's `exit`, ignoring the stored verdict.
    /// Returns `None` if the command runs no tests.
    pub fn judge(&self, exit: Exit) -> Option<Verdict> {
        Some(Verdict::of(self.run.as_ref()?, exit))
    }

    /// Records in the JSON of a test run's evidence that it depends on an `unknown` value. The
    /// verdict becomes `incomplete`, unless it is `failed`.
    pub(crate) fn add_gap(json: &mut Value, unknown: &UnknownValue) {
        if !json["verdict"].is_string() {
            return;
        }
        Verdict::withdraw_pass(&mut json["verdict"]);
        if json["run"].is_null() {
            json["run"] = serde_json::json!(TestRun::default());
        }
        if let Value::Object(run) = &mut json["run"]
            && let Value::Array(gaps) = run.entry("gaps").or_insert(Value::Array(Vec::new()))
        {
            gaps.insert(0, unknown.to_string().into());
        }
    }

    /// Returns the gap that [`Evidence::add_gap`] recorded, if there is one.
    pub(crate) fn unknown_value_gap(&self) -> Option<&str> {
        let mut gaps = self.run.as_ref()?.gaps.iter().map(String::as_str);
        gaps.find(|gap| gap.starts_with(UnknownValue::MESSAGE_START))
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
