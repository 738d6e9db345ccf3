//! Formats the results of triage and bisect for the terminal.

use toki_model::{ObjectId, Rate, Triaged, TryCounts};
use toki_run::Bisected;

use super::{plain, table};

/// Formats the table of `toki triage`.
pub(crate) fn triage(tests: &[Triaged]) -> String {
    let failed = |TryCounts { failures, tries }| {
        if tries == 0 { "-".to_owned() } else { format!("{failures} of {tries}") }
    };
    let row = |it: &Triaged| {
        [
            it.cause.to_string(),
            failed(it.here),
            failed(it.base),
            it.test.to_string(),
            it.why.clone(),
        ]
    };
    let header = ["CAUSE", "FAILED HERE", "ON BASE", "TEST", "WHY"].map(String::from);
    table([header].into_iter().chain(tests.iter().map(row)))
}

/// Formats the result of `toki bisect`.
pub(crate) fn bisected(found: &Bisected, subject_of: impl Fn(&ObjectId) -> String) -> String {
    let heading = match found.first_bad {
        Some(_) => "The first bad commit is",
        None => "Commits that do not build are in the way. The first bad one is among",
    };
    let commits = found.first_bad.iter().chain(&found.candidates);
    let mut lines = vec![heading.to_owned()];
    lines.extend(commits.map(|commit| plain(&format!("  {commit} {}", subject_of(commit)))));
    let what = found.test.as_ref().map_or_else(|| "the command".to_owned(), ToString::to_string);
    let Rate { failures, tries } = found.rate;
    lines.push(plain(&format!("From there on, {what} failed {failures} of {tries} runs.")));
    lines.join("\n")
}
