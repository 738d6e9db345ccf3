//! The page of one test: its outcomes on each platform, and its durations.

use maud::{Markup, html};
use toki_model::{
    AggregateOutcome, Platform, RecordedRun, TestId, TestKey, TestOutcome, Try, median,
};
use toki_wire::{FailingTest, FlakyTest, TestQuery, TestResult};

use super::{HistoryFilter, HistoryScope, confidence_interval, origin, revision};
use crate::{
    result::PageResult,
    view::{
        Page, Pager, Tone, blocks, format,
        plots::{self, PlotPoint},
        status::{self, Status},
        url,
    },
};

/// How many of the latest tries are fetched.
const TRIES: u32 = 300;
const PAGE_SIZE: u32 = 25;

pub(crate) async fn page(scope: HistoryScope) -> PageResult<Page> {
    let HistoryFilter { suite, test, .. } = scope.filter.clone();
    let test = TestId::new(suite.unwrap_or_default(), test.unwrap_or_default());
    let query =
        TestQuery { name: Some(test.to_string()), limit: Some(TRIES), ..scope.query.clone() };
    let client = &scope.client;
    let (mut results, flaky, failing, quarantine) = tokio::try_join!(
        client.test_results(&query),
        client.flaky_tests(&query),
        scope.failing_tests(&query),
        client.quarantined_tests(&query)
    )?;
    results.retain(|result| result.test == test);
    let oldest_first: Vec<_> = results.iter().rev().collect();
    let mut platforms: Vec<_> = results.iter().map(|result| result.run.platform).collect();
    platforms.sort_unstable();
    platforms.dedup();

    let all = HistoryFilter { suite: None, test: None, page: None, ..scope.filter.clone() };
    let pager = Pager::new(scope.filter.page, PAGE_SIZE);
    let columns = ["Outcome", ">Took", "Source", "Branch", "Platform", "Run", ">When"];
    let body = html! {
        nav.crumbs aria-label="Breadcrumb" {
            a href=(url::with_query("/tests", &all)) {
                "Tests of " (format::printable(&query.project))
            }
            " / " code { (format::printable(&test.suite)) }
        }
        .heading {
            h1.command { (format::printable(&test.name)) }
            form {
                input type="hidden" name="project" value=(query.project);
                input type="hidden" name="suite" value=(test.suite);
                input type="hidden" name="test" value=(test.name);
                (scope.filter_menus())
            }
        }
        @for it in failing.iter().filter(|it| it.test == test) { (failing_notice(it)) }
        @for it in flaky.iter().filter(|it| it.test == test) { (flaky_notice(it)) }
        @if let Some(entry) = quarantine.iter().find(|it| it.test == test) {
            (blocks::notice(Tone::Doubtful, html! { p { (status::quarantine(entry)) } }))
        }
        @if let Some(latest) = results.first() {
            .tiles { (tiles(latest, &results)) }
            (blocks::card("Outcomes", status::legend(), grid(&oldest_first, &platforms)))
            (plot(&oldest_first, &platforms))
            (blocks::card("Tries", "newest first", html! {
                (blocks::table(&columns, pager.slice(&results), cells))
                (pager.links(results.len(), |page| scope.url("/test", Some(page))))
            }))
        } @else {
            .card {
                (blocks::empty(
                    "No results",
                    "This test has no recorded results on that platform and branch.",
                ))
            }
        }
    };
    Ok(super::page(&format::printable(&test.name), body))
}

fn failing_notice(FailingTest { first_bad, last_good, latest, .. }: &FailingTest) -> Markup {
    let body = html! {
        p {
            b { "Failing" }
            @if let Some(branch) = &latest.branch { " on " (format::printable(branch)) }
            @if let Some(platform) = latest.platform { " (" (platform) ")" }
            " since " (revision(first_bad)) ", " (format::time(first_bad.at)) "."
            @if let Some(good) = last_good { " It last passed on " (revision(good)) "." }
        }
    };
    blocks::notice(Tone::Bad, body)
}

fn flaky_notice(FlakyTest { rate, failed_in, passed_in, .. }: &FlakyTest) -> Markup {
    let body = html! {
        p {
            b { "Flaky" } ": it failed " (rate.failures) " of " (rate.tries) " tries ("
            (confidence_interval(*rate)) "). On "
            (revision(failed_in)) " it failed in " (origin(failed_in)) " and passed "
            @if passed_in == failed_in { "when retried." } @else { "in " (origin(passed_in)) "." }
        }
    };
    blocks::notice(Tone::Doubtful, body)
}

fn tiles(latest: &TestResult, results: &[TestResult]) -> Markup {
    let with = |outcome| results.iter().filter(move |result| result.outcome == outcome);
    let (passed, failed) = (with(TestOutcome::Passed).count(), with(TestOutcome::Failed).count());
    let share =
        (passed + failed > 0).then(|| format::percent(passed as f64 / (passed + failed) as f64));
    let durations: Vec<_> = with(TestOutcome::Passed).filter_map(|it| it.duration_us).collect();
    let time = |us: Option<u64>| us.map_or_else(|| "–".to_owned(), format::micros);
    html! {
        (blocks::tile(
            "Latest",
            Status(latest.outcome.into(), latest.outcome.to_string()),
            format::time(latest.run.at),
        ))
        (blocks::tile(
            "Passed",
            share.as_deref().unwrap_or("–"),
            html! { (passed) " of the last " (passed + failed) " tries" },
        ))
        (blocks::tile("Median", time(median(&durations)), "of those that passed"))
        (blocks::tile("Slowest", time(durations.iter().copied().max()), "of those that passed"))
    }
}

/// Renders a row for each platform, with a cell for each run.
fn grid(results: &[&TestResult], platforms: &[Option<Platform>]) -> Markup {
    let outcome_of = |tries: &[&TestResult]| {
        let as_try =
            |&&TestResult { ref test, outcome, retried, duration_us, .. }: &&TestResult| Try {
                test: TestKey::from(test),
                outcome,
                retried,
                duration_us,
            };
        AggregateOutcome::of(&tries.iter().map(as_try).collect::<Vec<_>>())
    };
    let runs: Vec<_> =
        results.chunk_by(|a, b| a.run == b.run).map(|it| (&it[0].run, outcome_of(it))).collect();
    html! {
        dl.facts.grid {
            @for &platform in platforms {
                dt { (platform_name(platform)) }
                dd {
                    @for (run, outcome) in runs.iter().filter(|it| it.0.platform == platform) {
                        @let label = format!("{outcome}, {}", format::ago(run.at));
                        a class={ "cell " (outcome) } href=[href(run)] tabindex="-1"
                            title=(label) {}
                    }
                }
            }
        }
    }
}

fn plot(results: &[&TestResult], platforms: &[Option<Platform>]) -> Markup {
    let point = |&&TestResult { outcome, duration_us, ref run, .. }: &&TestResult| {
        let series = platforms.iter().position(|&it| it == run.platform)?;
        let us = duration_us.filter(|_| outcome != TestOutcome::Skipped)?;
        Some(PlotPoint { at: run.at, us, outcome, series, href: href(run) })
    };
    let points: Vec<_> = results.iter().filter_map(point).collect();
    let legend = html! {
        span.legend {
            @for (series, &platform) in platforms.iter().enumerate() {
                span { i class={ "dot " (plots::series_class(series)) } {} (platform_name(platform)) }
            }
            span { i.dot.failed {} "failed" }
        }
    };
    html! {
        @if !points.is_empty() { (blocks::card("Duration", legend, plots::durations(&points))) }
    }
}

fn cells(TestResult { outcome, retried, duration_us, run, .. }: &TestResult) -> Markup {
    html! {
        td {
            (Status((*outcome).into(), outcome.to_string()))
            @if *retried { " " (status::tag(Tone::Doubtful, "retried")) }
            @if run.cut_short { " " (status::tag(Tone::Neutral, "run cut short")) }
        }
        td.figure { @if let Some(us) = duration_us { (format::micros(*us)) } }
        td { (revision(run)) }
        td { @if let Some(branch) = &run.branch { (format::printable(branch)) } }
        td title=[&run.configuration] { (platform_name(run.platform)) }
        td { (origin(run)) }
        td.figure.quiet { (format::time(run.at)) }
    }
}

fn href(run: &RecordedRun) -> Option<String> {
    run.request.as_ref().map(url::request)
}

fn platform_name(platform: Option<Platform>) -> String {
    platform.map_or_else(|| "unknown".to_owned(), |platform| platform.to_string())
}
