//! One test: how it has done on each platform, and how long it took.

use maud::{Markup, html};
use toki_model::{
    AggregateOutcome, Platform, RecordedRun, TestId, TestKey, TestOutcome, Try, median,
};
use toki_wire::{FailingTest, FlakyTest, TestQuery, TestResult};

use super::{Filter, Scope, origin, revision, uncertainty};
use crate::{
    Answer,
    view::{
        Page, Pager, Tone, address, blocks,
        marks::{self, Status},
        plots::{self, Point},
        words,
    },
};

/// How many of the latest tries are looked at.
const TRIES: u32 = 300;
const PAGE_SIZE: u32 = 25;

pub(crate) async fn page(scope: Scope) -> Answer<Page> {
    let Filter { suite, test, .. } = scope.filter.clone();
    let test = TestId::new(suite.unwrap_or_default(), test.unwrap_or_default());
    let query =
        TestQuery { name: Some(test.to_string()), limit: Some(TRIES), ..scope.query.clone() };
    let client = &scope.client;
    let (mut results, flaky, failing) = tokio::try_join!(
        client.test_results(&query),
        client.flaky_tests(&query),
        client.failing_tests(&query)
    )?;
    results.retain(|result| result.test == test);
    let oldest_first: Vec<_> = results.iter().rev().collect();
    let mut platforms: Vec<_> = results.iter().map(|result| result.run.platform).collect();
    platforms.sort_unstable();
    platforms.dedup();

    let all = Filter { suite: None, test: None, page: None, ..scope.filter.clone() };
    let pager = Pager::new(scope.filter.page, PAGE_SIZE);
    let columns = ["Outcome", ">Took", "Source", "Branch", "Platform", "Run", ">When"];
    let body = html! {
        nav.crumbs aria-label="Breadcrumb" {
            a href=(address::with_query("/tests", &all)) {
                "Tests of " (words::plain(&query.project))
            }
            " / " code { (words::plain(&test.suite)) }
        }
        .heading {
            h1.command { (words::plain(&test.name)) }
            form {
                input type="hidden" name="project" value=(query.project);
                input type="hidden" name="suite" value=(test.suite);
                input type="hidden" name="test" value=(test.name);
                (scope.lanes())
            }
        }
        @for it in failing.iter().filter(|it| it.test == test) { (breakage(it)) }
        @for it in flaky.iter().filter(|it| it.test == test) { (flakiness(it)) }
        @if let Some(latest) = results.first() {
            .tiles { (tiles(latest, &results)) }
            (blocks::card("Outcomes", marks::legend(), grid(&oldest_first, &platforms)))
            (plot(&oldest_first, &platforms))
            (blocks::card("Tries", "newest first", html! {
                (blocks::table(&columns, pager.cut(&results), cells))
                (pager.links(results.len(), |page| scope.address("/test", Some(page))))
            }))
        } @else {
            .card {
                (blocks::empty(
                    "No results",
                    "History has none of this test on that platform and branch.",
                ))
            }
        }
    };
    Ok(super::page(&words::plain(&test.name), body))
}

fn breakage(FailingTest { first_bad, last_good, latest, .. }: &FailingTest) -> Markup {
    let body = html! {
        p {
            b { "Failing" }
            @if let Some(branch) = &latest.branch { " on " (words::plain(branch)) }
            @if let Some(platform) = latest.platform { " (" (platform) ")" }
            " since " (revision(first_bad)) ", " (words::time(first_bad.at)) "."
            @if let Some(good) = last_good { " It last passed on " (revision(good)) "." }
        }
    };
    blocks::notice(Tone::Bad, body)
}

fn flakiness(FlakyTest { rate, failed_in, passed_in, .. }: &FlakyTest) -> Markup {
    let body = html! {
        p {
            b { "Flaky" } ": it failed " (rate.failures) " of " (rate.tries) " tries ("
            (uncertainty(*rate)) "). On "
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
        (passed + failed > 0).then(|| words::percent(passed as f64 / (passed + failed) as f64));
    let durations: Vec<_> = with(TestOutcome::Passed).filter_map(|it| it.duration_us).collect();
    let time = |us: Option<u64>| us.map_or_else(|| "–".to_owned(), words::micros);
    html! {
        (blocks::tile(
            "Latest",
            Status(latest.outcome.into(), latest.outcome.to_string()),
            words::time(latest.run.at),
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

/// A row for each platform, and in it a cell for each run.
fn grid(results: &[&TestResult], platforms: &[Option<Platform>]) -> Markup {
    let showing = |tries: &[&TestResult]| {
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
        results.chunk_by(|a, b| a.run == b.run).map(|it| (&it[0].run, showing(it))).collect();
    html! {
        dl.facts.grid {
            @for &platform in platforms {
                dt { (name_of(platform)) }
                dd {
                    @for (run, showing) in runs.iter().filter(|it| it.0.platform == platform) {
                        @let label = format!("{showing}, {}", words::ago(run.at));
                        a class={ "cell " (showing) } href=[href(run)] tabindex="-1"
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
        Some(Point { at: run.at, us, outcome, series, href: href(run) })
    };
    let points: Vec<_> = results.iter().filter_map(point).collect();
    let legend = html! {
        span.legend {
            @for (series, &platform) in platforms.iter().enumerate() {
                span { i class={ "dot " (plots::series_class(series)) } {} (name_of(platform)) }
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
            @if *retried { " " (marks::tag(Tone::Doubtful, "retried")) }
            @if run.cut_short { " " (marks::tag(Tone::Neutral, "run cut short")) }
        }
        td.figure { @if let Some(us) = duration_us { (words::micros(*us)) } }
        td { (revision(run)) }
        td { @if let Some(branch) = &run.branch { (words::plain(branch)) } }
        td title=[&run.configuration] { (name_of(run.platform)) }
        td { (origin(run)) }
        td.figure.quiet { (words::time(run.at)) }
    }
}

fn href(run: &RecordedRun) -> Option<String> {
    run.request.as_ref().map(address::request)
}

fn name_of(platform: Option<Platform>) -> String {
    platform.map_or_else(|| "unknown".to_owned(), |platform| platform.to_string())
}
