//! The rule for when a quarantine excuses a run's failures, and which of its entries are reported.
//!
//! A quarantined test runs like any other, and its failure makes the verdict `failed`. Only the exit
//! status can differ.

use crate::{
    Ending, FullReceipt, NotRunReason, QuarantineEntry, RequestOptions, RunDetails, TestId,
    TestRecord, TestRun, abridge,
};

/// The most entries that a summary lists, and the most that it warns of.
const MAX_LISTED: usize = 200;
const MAX_WARNINGS: usize = 10;
/// The most bytes of a reason in a summary.
const MAX_REASON_BYTES: usize = 200;

impl RunDetails {
    /// Adds to these details of a summary what its request's quarantine says of the `receipt`.
    /// `is_known` says whether an earlier run had a test.
    #[doc(hidden)]
    pub fn apply_quarantine(
        &mut self,
        receipt: &FullReceipt,
        options: &RequestOptions,
        is_known: impl Fn(&TestId) -> bool,
    ) {
        let Some(run) = &receipt.evidence.run else { return };
        let now = receipt.published_at;
        let warnings =
            options.quarantine.iter().filter_map(|it| warning(it, receipt, run, &is_known));
        self.warnings.extend(warnings.take(MAX_WARNINGS));

        let entry_of = |(suite, test): (&str, &TestRecord)| {
            let mut valid = options.quarantine.iter().filter(|it| it.expired(now).is_none());
            valid.find(|it| it.test.suite == suite && it.test.name == test.name)
        };
        let entries = Vec::from_iter(run.failed_records().map(entry_of));
        let brief = |entry: &QuarantineEntry| QuarantineEntry {
            reason: entry.reason.as_deref().map(|it| abridge(it, MAX_REASON_BYTES)),
            ..entry.clone()
        };
        self.quarantined = entries.iter().flatten().take(MAX_LISTED).map(|it| brief(it)).collect();
        let entries: Option<Vec<_>> = entries.into_iter().collect();
        if let Some(entries) = entries.filter(|it| options.allow_quarantined && !it.is_empty()) {
            match obstacle(receipt, run, options, &entries) {
                Some(why) => {
                    self.warnings.push(format!("--allow-quarantined does not apply, since {why}"))
                }
                None => self.excused = true,
            }
        }
    }
}

/// Returns the warning for an entry that has expired, or that names no test.
fn warning(
    entry: &QuarantineEntry,
    receipt: &FullReceipt,
    run: &TestRun,
    is_known: impl Fn(&TestId) -> bool,
) -> Option<String> {
    let test = &entry.test;
    if let Some(day) = entry.expired(receipt.published_at) {
        return Some(format!(
            "the quarantine of {test} expired on {day}; remove its entry from toki.toml, or move `until`"
        ));
    }
    let is_in_run = run.records().any(|(suite, it)| suite == test.suite && it.name == test.name);
    let details = &receipt.details;
    let is_left_out = details.not_run.iter().any(|it| it.suite == test.suite);
    if is_in_run || is_left_out || run.build_failed {
        return None;
    }
    let has_run_whole = details.setups.get(&test.suite).is_some_and(|it| !it.filtered);
    let why = if has_run_whole {
        "its suite has no such test"
    } else if !is_known(test) {
        "no run has had such a test"
    } else {
        return None;
    };
    Some(format!("toki.toml quarantines {test}, but {why}; `toki tests list` has the exact names"))
}

/// Returns why a run, whose failed tests all have these `entries`, may have had another failure.
fn obstacle(
    receipt: &FullReceipt,
    run: &TestRun,
    options: &RequestOptions,
    entries: &[&QuarantineEntry],
) -> Option<String> {
    let details = &receipt.details;
    let is_required = |test: &TestId| run.selection.iter().any(|it| it.tests.contains(test));
    let mut tests = entries.iter().map(|entry| &entry.test);
    let mut failed_itself = details.suites.iter().filter(|(_, it)| it.failed_itself).map(|it| it.0);
    let whole = tests.clone().find(|test| TestRecord::stands_for_suite(&test.name));
    Some(if run.build_failed {
        "the build failed".to_owned()
    } else if receipt.exit.ending != Ending::Exited || receipt.was_cut_short() {
        "the run was killed or reached a limit".to_owned()
    } else if let Some(gap) = run.evidence_gaps().first() {
        (*gap).to_owned()
    } else if let Some(test) = run.unreported().first() {
        format!("{test} never reported")
    } else if !run.is_reconciled() {
        "the results do not match the selected tests".to_owned()
    } else if let Some(suite) = failed_itself.next().or(whole.map(|test| &test.suite)) {
        format!("{suite} failed as a whole")
    } else if details.not_run.iter().any(|it| it.reason == NotRunReason::FailFast) {
        "the runner stopped at a failure".to_owned()
    } else if let Some(test) = tests.find(|test| is_required(test)) {
        format!("{test} is a required test")
    } else if options.allowed_by.is_some() {
        "Toki cannot tell what else a custom command skipped or failed at".to_owned()
    } else if receipt.artifacts_problem.is_some() {
        "the artefacts could not be kept".to_owned()
    } else {
        return None;
    })
}
