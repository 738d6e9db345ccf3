//! Formats a request's summary as text.

use toki_model::{
    Counts, Ending, FullDiagnostic, FullSummary, RequestState, RunResult, Start, Summary, Timings,
    Verdict,
};

use super::{
    BAD, Console, GOOD, WARNING, count,
    failures::{diagnostic_lines, not_run_lines, quoted},
    history::history_note,
    plain, table,
};

impl Console {
    /// Prints how a request ended: its errors, its failed, flaky and unreported tests, what did not
    /// run, and a last line with its outcome. `prefix` names the platform when several run at once.
    pub(crate) fn print_ending(self, prefix: &str, summary: &FullSummary) {
        if let Some(problem) =
            summary.problem().filter(|_| summary.state != RequestState::Cancelled && !self.json)
        {
            self.error(&problem);
        }
        if let Some(problem) = summary.result.artifacts_problem.as_ref().filter(|_| !self.json) {
            self.error(problem);
        }
        let findings = &summary.result.findings;
        let history = findings.failures.iter().filter_map(history_note);
        let not_run = not_run_lines(&summary.details.not_run);
        for note in failed_lines(summary, 0)
            .into_iter()
            .chain(history)
            .chain(quarantine_lines(summary))
            .chain(not_run)
        {
            self.note(format_args!("{prefix}{note}"));
        }
        for test in &findings.unreported {
            self.note(format_args!("{prefix}never reported: {} {}", test.suite, test.name));
        }
        if findings.omitted.unreported > 0 {
            self.note(format_args!(
                "{prefix}and {} more, listed by `toki failures {}`",
                findings.omitted.unreported, summary.request
            ));
        }
        let style = match (summary.exit_status(), findings.verdict) {
            (0, _) if summary.details.excused => WARNING,
            (0, _) if summary.details.partial => GOOD,
            (_, Some(Verdict::NoTests | Verdict::Incomplete)) => WARNING,
            (0, _) => GOOD,
            _ => BAD,
        };
        let facts = [
            test_counts(summary),
            findings.reason.clone(),
            (findings.verdict == Some(Verdict::NoTests) && !summary.allow_no_tests)
                .then(|| "no test ran, which is status 4 without --allow-no-tests".to_owned()),
            summary
                .details
                .excused
                .then(|| "every failure is quarantined, so the status is 0".to_owned()),
            summary.message.clone().filter(|_| summary.state == RequestState::Cancelled),
            start(summary).map(str::to_owned),
            time_and_worker(summary),
        ];
        let facts: String =
            facts.into_iter().flatten().map(|fact| format!("; {}", plain(&fact))).collect();
        self.line(format_args!(
            "{prefix}{style}{}{style:#}{facts} ({})",
            outcome(summary),
            summary.request
        ));
    }
}

/// Returns the request's outcome in a few words, such as `passed`, `exited 1` or `queued`.
pub(crate) fn outcome(summary: &FullSummary) -> String {
    let RunResult { ending, exit_code, signal, findings, .. } = &summary.result;
    match (ending, findings.verdict, exit_code, signal) {
        (None, ..) => summary.state.to_string(),
        (Some(ending @ (Ending::TimedOut | Ending::OutOfMemory)), ..) => ending.to_string(),
        (_, Some(verdict), ..) if summary.details.partial => format!("{verdict} (partial)"),
        (_, Some(verdict), ..) => verdict.to_string(),
        (_, _, Some(0), _) => "succeeded".to_owned(),
        (_, _, Some(code), _) => format!("exited {code}"),
        (_, _, None, signal) => format!("killed by signal {}", signal.unwrap_or_default()),
    }
}

/// Returns text such as `3 tests: 2 passed, 1 failed`, if any test was counted.
pub(super) fn test_counts(summary: &Summary) -> Option<String> {
    let Counts { selected, passed, failed, skipped, missing } = summary.result.findings.tests?;
    let parts =
        [(passed, "passed"), (failed, "failed"), (skipped, "skipped"), (missing, "missing")];
    let parts: Vec<_> = parts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!("{number} {word}"))
        .collect();
    (!parts.is_empty()).then(|| format!("{}: {}", count(selected, "test"), parts.join(", ")))
}

/// Says where the build output came from, if that explains why a first run compiled so little.
fn start(summary: &FullSummary) -> Option<&'static str> {
    match summary.details.start? {
        Start::Cloned => Some("build output cloned from another workspace"),
        Start::Downloaded => Some("build output downloaded from another machine"),
        _ => None,
    }
}

/// Returns the name of the request's worker, or text such as `4 shards`.
pub(crate) fn workers(summary: &FullSummary) -> Option<String> {
    match summary.details.shards.len() {
        0 => summary.worker.as_ref().map(ToString::to_string),
        shards => Some(count(shards, "shard")),
    }
}

/// Returns text such as `1.25s warm on big1`, if the request ran to its end.
pub(super) fn time_and_worker(summary: &FullSummary) -> Option<String> {
    let (worker, timings) = (workers(summary)?, summary.result.timings_ms?);
    let seconds = (timings.prepare + timings.command + timings.publish) as f64 / 1000.0;
    Some(format!("{seconds:.2}s {} on {worker}", summary.workspace))
}

/// Returns the text of `toki show`: a table of the summary's fields, and then its findings.
pub(crate) fn details(summary: &FullSummary) -> String {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    let (result, details) = (&summary.result, &summary.details);
    let kept: Vec<_> = details.keep.iter().map(|path| path.as_str()).collect();
    let changed: Vec<_> = result.changed_files.iter().map(|path| path.as_str()).collect();
    let shards: Vec<_> = details.shards.iter().map(|shard| shard.as_str()).collect();
    let rows = [
        ("request", text(Some(&summary.request))),
        ("command", text(Some(&summary.command))),
        ("project", text(Some(&summary.project))),
        ("state", text(Some(summary.state))),
        ("why", summary.problem().map(|problem| problem.to_string().replace('\n', "; "))),
        ("hint", summary.hint.clone().or_else(|| details.fixed_path.as_ref()?.hint.clone())),
        ("ending", result.ending.map(|ending| {
            result.exit_code.or(result.signal).map_or_else(|| ending.to_string(), |number| format!("{ending} {number}"))
        })),
        ("verdict", result.findings.verdict.map(|verdict| if details.partial { outcome(summary) } else { verdict.to_string() })),
        ("because", result.findings.reason.clone()),
        ("tests", test_counts(summary)),
        ("source", text(result.source)),
        ("worker", text(summary.worker.as_ref().filter(|_| shards.is_empty()))),
        ("shards", (!shards.is_empty()).then(|| shards.join(", "))),
        ("part of", text(details.group.as_ref())),
        ("platform", text(summary.platform)),
        ("workspace", text(Some(summary.workspace))),
        ("start", text(details.start)),
        ("fixed path", text(details.fixed_path.as_ref())),
        ("observation", text(details.observation.as_ref())),
        ("keep", (!kept.is_empty()).then(|| kept.join(", "))),
        ("invalidated", result.invalidated.clone()),
        ("compiled", result.compiled.map(|crates| count(crates as usize, "crate"))),
        ("attempts", text(Some(summary.attempts))),
        ("receipt", text(result.receipt.as_ref())),
        ("changed", (!changed.is_empty()).then(|| changed.join(", "))),
        ("timings", result.timings_ms.map(|Timings { snapshot, queued, prepare, command, publish }| {
            format!("snapshot {snapshot} ms, queued {queued} ms, prepare {prepare} ms, command {command} ms, publish {publish} ms")
        })),
    ];
    let mut lines =
        vec![table(rows.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?])))];
    lines.extend(finding_lines(summary));
    lines.join("\n")
}

/// Returns the diagnostics, the failures, what did not run and the warnings, after a blank line if
/// there are any.
fn finding_lines(summary: &FullSummary) -> Vec<String> {
    let (findings, details) = (&summary.result.findings, &summary.details);
    let diagnostics = FullDiagnostic::pair(&findings.diagnostics, &details.diagnostics);
    let mut lines: Vec<_> = diagnostics.iter().flat_map(diagnostic_lines).collect();
    for failure in &findings.failures {
        lines.push(plain(&format!("failed: {} {}", failure.suite, failure.name)));
        lines.extend(history_note(failure).map(|note| format!("  {}", plain(&note))));
        lines.extend(quoted(&failure.output));
    }
    lines.extend(failed_lines(summary, findings.failures.len()));
    lines.extend(findings.unreported.iter().map(|test| plain(&format!("never reported: {test}"))));
    lines.extend(not_run_lines(&details.not_run));
    lines.extend(quarantine_lines(summary));
    lines.extend(details.warnings.iter().map(|it| plain(&format!("toki: warning: {it}"))));
    if details.more.is_some() || !findings.omitted.is_nothing() {
        lines.push(format!("The rest is in `toki failures {}`.", summary.request));
    }
    if !lines.is_empty() {
        lines.insert(0, String::new());
    }
    lines
}

/// Returns a line for each failed test after the first `shown`, and one for those that the summary
/// does not name.
pub(super) fn failed_lines(summary: &FullSummary, shown: usize) -> Vec<String> {
    let named = &summary.details.failed_tests;
    let mut lines: Vec<_> =
        named.iter().skip(shown).map(|test| plain(&format!("failed: {test}"))).collect();
    let failed = summary.result.findings.tests.map_or(0, |counts| counts.failed);
    // An older coordinator names none.
    if !named.is_empty() && failed > named.len() {
        let (more, request) = (failed - named.len(), &summary.request);
        lines.push(format!("and {more} more, listed by `toki failures {request}`"));
    }
    lines
}

/// Returns a line for each failed test that is quarantined.
pub(super) fn quarantine_lines(summary: &FullSummary) -> impl Iterator<Item = String> {
    summary.details.quarantined.iter().map(|entry| {
        let until = entry.until.as_ref().map(|day| format!(" until {day}")).unwrap_or_default();
        let reason = entry.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        plain(&format!("{} is quarantined{until}{reason}", entry.test))
    })
}
