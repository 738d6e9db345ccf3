//! Prints each case's figures and targets as they become known, and remembers what went wrong.

use std::{collections::BTreeMap, fmt::Display};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    runs::{PHASES, Run, Runs, Tool, phase_times},
    table::{Samples, print_figures},
};

/// The results so far. A case states its assumptions before its targets, since a target counts
/// only if they hold.
#[derive(Default)]
pub(super) struct Report {
    case: String,
    is_invalid: bool,
    /// A line for each target.
    targets: Vec<String>,
    /// The errors, and the assumptions that did not hold.
    failures: Vec<String>,
}

impl Report {
    /// Starts a case, and prints its title.
    pub(super) fn begin(&mut self, case: impl Display) {
        println!("\n{case}");
        (self.case, self.is_invalid) = (case.to_string(), false);
    }

    /// Measures a case, and records its error if it fails.
    pub(super) fn attempt(&mut self, measure: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = measure(self) {
            self.assume(false, format_args!("{error:#}"));
        }
    }

    /// Makes the case invalid, for the reason `otherwise`, unless its assumption holds.
    pub(super) fn assume(&mut self, holds: bool, otherwise: impl Display) {
        if !holds {
            println!("  INVALID: {otherwise}");
            self.failures.push(format!("{}: {otherwise}", self.case));
            self.is_invalid = true;
        }
    }

    /// Assumes that every run compiled something.
    pub(super) fn assume_compiled(&mut self, runs: &Runs) {
        for (tool, runs) in &runs.0 {
            let holds = runs.iter().all(|run| !run.compiled.is_empty());
            self.assume(holds, format_args!("{tool} compiled nothing in a run that needs a build"));
        }
    }

    /// Assumes that a warm run after an edit of the base crate compiled a package that depends on it.
    pub(super) fn assume_base_edit(&mut self, run: &Run) {
        let otherwise = "editing the base crate rebuilt no other; choose another with --base";
        self.assume(run.compiled.len() > 1, otherwise);
    }

    /// Assumes that a summary's `start` is one of `expected`.
    pub(super) fn assume_start(&mut self, summary: &Value, expected: &[&str]) {
        let start = &summary["start"];
        let holds = expected.iter().any(|expected| start == expected);
        self.assume(
            holds,
            format_args!("Toki's `start` is {start}, not {}", expected.join(" or ")),
        );
    }

    /// Prints each tool's figure, with Toki's ratio to it.
    pub(super) fn figures(&self, unit: &str, figures: &BTreeMap<Tool, Samples>) {
        let others = figures.iter().filter(|(tool, _)| **tool != Tool::Toki);
        print_figures(unit, &figures[&Tool::Toki], others);
    }

    /// Prints the runs' times, how many packages they compiled, and Toki's profile.
    pub(super) fn runs(&self, runs: &Runs) {
        self.figures("ms", &runs.times());
        let counts = runs.0.iter().map(|(tool, runs)| {
            format!("{tool} {}", count_values(runs.iter().map(|run| run.compiled.len())))
        });
        println!("  packages compiled: {}", counts.collect::<Vec<_>>().join("; "));
        self.profile(runs.summaries());
    }

    /// Prints the median of each phase in Toki's summaries, and how their runs started.
    pub(super) fn profile<'a>(&self, summaries: impl Iterator<Item = &'a Value> + Clone) {
        let median = |phase| format!("{phase} {}", phase_times(summaries.clone(), phase).median());
        println!("  Toki's timingsMs: {}", PHASES.map(median).join(", "));
        for field in ["start", "fixedPath", "invalidated"] {
            let values = summaries.clone().map(|summary| &summary[field]);
            if values.clone().any(|value| !value.is_null()) {
                println!("  Toki's {field}: {}", count_values(values.map(Value::to_string)));
            }
        }
    }

    /// Prints a target, what was measured, and whether that meets it.
    pub(super) fn target(&mut self, target: impl Display, measured: impl Display, is_met: bool) {
        let result = match (self.is_invalid, is_met) {
            (true, _) => "INVALID",
            (false, true) => "met",
            (false, false) => "MISSED",
        };
        println!("  target: {target}: {measured}, {result}");
        self.targets.push(format!("{result:<8}{}: {target}: {measured}", self.case));
    }

    /// Prints the target that Toki's median is at most `limit` times `other`'s, if that was measured.
    pub(super) fn ratio_target(
        &mut self,
        quantity: &str,
        figures: &BTreeMap<Tool, Samples>,
        limit: f64,
        other: Tool,
    ) {
        if let Some(others) = figures.get(&other) {
            let ratio = figures[&Tool::Toki].median() / others.median();
            let target = format_args!("{quantity} <= {limit}x {other}'s");
            self.target(target, format_args!("{ratio:.3}x"), ratio <= limit);
        }
    }

    /// Prints all targets again. Fails if a case was invalid, but not for a missed target.
    pub(super) fn finish(self) -> Result<()> {
        if !self.targets.is_empty() {
            println!("\nTargets\n  {}", self.targets.join("\n  "));
        }
        ensure!(
            self.failures.is_empty(),
            "some cases did not run as they assume, so their figures do not count:\n  {}",
            self.failures.join("\n  ")
        );
        Ok(())
    }
}

/// Lists the distinct values, each with the number of runs that had it.
fn count_values<T: Display + Ord>(values: impl Iterator<Item = T>) -> String {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    let counts = counts.iter().map(|(value, count)| match count {
        1 => value.to_string(),
        _ => format!("{value} ({count} runs)"),
    });
    counts.collect::<Vec<_>>().join(", ")
}
