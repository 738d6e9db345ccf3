//! Formats test history for the terminal.

use toki_model::{AggregateOutcome, Failure, FailureHistory, FirstBad, Rate, RecordedRun};
use toki_wire::{FailingTest, FlakyTest, TestOverview, TestResult};

use super::{age, table};

const UNKNOWN: &str = "-";

/// Formats the table of `toki tests list` and `toki tests slow`.
pub(crate) fn overviews(tests: &[TestOverview]) -> String {
    let row = |it: &TestOverview| {
        let time = match it.slower {
            Some(it) => format!("{}, was {}", duration(it.after_us), duration(it.before_us)),
            None => or_dash(it.median_us.map(duration)),
        };
        [
            outcome_marks(&it.recent),
            age(it.last_run_at),
            time,
            sparkline(&it.durations_us),
            it.test.to_string(),
        ]
    };
    table_with_header(["RECENT", "AGE", "TIME", "TREND", "TEST"], tests.iter().map(row))
}

/// Formats the output of `toki tests history`: one table for each test.
pub(crate) fn results(results: &[TestResult]) -> String {
    let mut results: Vec<_> = results.iter().collect();
    results.sort_by_key(|result| &result.test);
    let row = |&TestResult { outcome, retried, duration_us, ref run, .. }: &TestResult| {
        let notes = [(retried, ", retried"), (run.cut_short, ", run cut short")];
        let notes: String = notes.iter().filter(|(applies, _)| *applies).map(|it| it.1).collect();
        [
            age(run.at),
            format!("{outcome}{notes}"),
            or_dash(duration_us.map(duration)),
            source(&run.into()),
            or_dash(run.branch.as_ref()),
            or_dash(run.platform),
            or_dash(run.configuration.as_ref()),
            run_name(run),
        ]
    };
    let header = ["AGE", "OUTCOME", "TIME", "SOURCE", "BRANCH", "PLATFORM", "CONFIGURATION", "RUN"];
    let tables = results.chunk_by(|a, b| a.test == b.test).map(|results| {
        let rows = table_with_header(header, results.iter().copied().map(row));
        format!("{}\n{rows}", super::plain(&results[0].test.to_string()))
    });
    tables.collect::<Vec<_>>().join("\n\n")
}

/// Formats the table of `toki tests flaky`.
pub(crate) fn flaky(tests: &[FlakyTest]) -> String {
    let row =
        |FlakyTest { test, rate: how_often, recent, failed_in, passed_in, .. }: &FlakyTest| {
            [
                outcome_marks(recent),
                rate(*how_often),
                source(&failed_in.into()),
                or_dash(failed_in.platform),
                run_name(failed_in),
                if passed_in == failed_in { "its retry".to_owned() } else { run_name(passed_in) },
                test.to_string(),
            ]
        };
    let header = ["RECENT", "FAILS", "SOURCE", "PLATFORM", "FAILED IN", "PASSED IN", "TEST"];
    table_with_header(header, tests.iter().map(row))
}

/// Formats the table of `toki tests failing`.
pub(crate) fn failing(tests: &[FailingTest]) -> String {
    let row = |it: &FailingTest| {
        [
            outcome_marks(&it.recent),
            age(it.first_bad.at),
            or_dash(it.last_good.as_ref().map(|good| source(&good.into()))),
            source(&(&it.first_bad).into()),
            or_dash(it.latest.branch.as_ref()),
            or_dash(it.latest.platform),
            it.test.to_string(),
        ]
    };
    let header = ["RECENT", "FOR", "LAST GOOD", "FIRST BAD", "BRANCH", "PLATFORM", "TEST"];
    table_with_header(header, tests.iter().map(row))
}

/// Returns a sentence on a failed test's history: that the test was already failing, or is flaky.
/// Returns `None` if neither is so.
pub(super) fn history_note(Failure { suite, name, reputation, .. }: &Failure) -> Option<String> {
    let history = match reputation {
        FailureHistory { already_failing: Some(first), .. } => {
            format!("was already failing, since {} ({} ago)", source(first), age(first.at))
        }
        FailureHistory { flaky: Some(flaky), .. } => {
            // The tries include passes on any source, but each failure was on one that also passed.
            let Rate { failures, tries } = flaky;
            format!("is flaky: failed {failures} of {tries} tries, on code where it also passed")
        }
        _ => return None,
    };
    Some(format!("{suite} {name} {history}"))
}

/// Formats a failure rate with its 95% confidence interval: `1 in 20 (0.9–24%)`.
pub(crate) fn rate(rate: Rate) -> String {
    let percent = |share: f64| match share * 100.0 {
        percent @ 0.05..9.95 => format!("{percent:.1}"),
        percent => format!("{percent:.0}"),
    };
    let (low, high) = rate.interval();
    format!("{} in {} ({}–{}%)", rate.failures, rate.tries, percent(low), percent(high))
}

fn table_with_header<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table([header.map(String::from)].into_iter().chain(rows))
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

/// Identifies a run by its request, or else by its report's CI run id or age.
fn run_name(run: &RecordedRun) -> String {
    match (&run.request, &run.run_id) {
        (Some(request), _) => request.to_string(),
        (None, Some(id)) => format!("report {id}"),
        (None, None) => format!("report from {} ago", age(run.at)),
    }
}

/// Formats a source as its abbreviated commit, followed by `+` and the start of its digest if it
/// has uncommitted edits. A source with no commit gets only `+` and the digest.
fn source(FirstBad { source, commit, uncommitted, .. }: &FirstBad) -> String {
    match (commit, source) {
        (Some(commit), Some(source)) if *uncommitted => {
            format!("{commit:.10}+{:.6}", source.digest)
        }
        (Some(commit), _) => format!("{commit:.10}"),
        (None, source) => or_dash(source.map(|source| format!("+{:.6}", source.digest))),
    }
}

/// Formats outcomes as one character each, such as `..F.`.
fn outcome_marks(recent: &[AggregateOutcome]) -> String {
    let mark = |outcome: &AggregateOutcome| match outcome {
        AggregateOutcome::Passed => '.',
        AggregateOutcome::Flaked => 'f',
        AggregateOutcome::Failed => 'F',
        AggregateOutcome::Skipped => 's',
        AggregateOutcome::Missing => '?',
    };
    recent.iter().map(mark).collect()
}

/// Draws durations as a sparkline. Its scale starts at zero, so that small variations look flat.
fn sparkline(durations_us: &[u64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let longest = durations_us.iter().copied().fold(1, u64::max) as f64;
    durations_us.iter().map(|&us| BARS[(us as f64 / longest * 7.0).round() as usize]).collect()
}

fn duration(us: u64) -> String {
    match us {
        ..10_000 => format!("{:.1}ms", us as f64 / 1e3),
        10_000..1_000_000 => format!("{}ms", us / 1000),
        _ => format!("{:.2}s", us as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use toki_model::{AggregateOutcome::*, Slowdown, TestId};

    use super::*;

    #[test]
    fn an_overview_shows_outcomes_the_trend_and_a_slowdown() {
        let overview = TestOverview {
            test: TestId::new("shop", "adds\ntax"),
            last_run_at: toki_model::Timestamp(i64::MAX),
            recent: vec![Passed, Failed, Flaked, Skipped, Missing],
            durations_us: vec![0, 700_000, 1_400_000],
            median_us: Some(700_000),
            slower: Some(Slowdown { before_us: 1_500, after_us: 1_400_000 }),
        };
        let expected = "RECENT  AGE  TIME              TREND  TEST\n\
                        .Ffs?   0s   1.40s, was 1.5ms  ▁▅█    shop adds\\ntax";
        assert_eq!(overviews(&[overview]), expected);
    }
}
