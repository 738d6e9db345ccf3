//! The lists of a project's tests: all, failing, flaky, slow and quarantined.

use maud::{Markup, html};
use toki_model::{QuarantineEntry, RecordedRun, TestId};
use toki_wire::{FailingTest, FlakyTest, TestOverview, TestQuery};

use super::{HistoryFilter, HistoryScope, confidence_interval, menu, origin, page, revision};
use crate::{
    result::PageResult,
    view::{
        Page, Pager, Tone,
        blocks::{self, NavLink},
        format, plots, status, url,
    },
};

const PAGE_SIZE: u32 = 50;

/// The description of one of the five lists.
#[derive(Clone, Copy, PartialEq)]
struct TestList {
    name: &'static str,
    path: &'static str,
    columns: &'static [&'static str],
    /// The sentence that says which tests it holds.
    description: &'static str,
}

const OVERVIEW_COLUMNS: &[&str] = &["Test", "Latest runs", "Trend", ">Median", ">Last run"];
const ALL: TestList = TestList {
    name: "All",
    path: "/tests",
    columns: OVERVIEW_COLUMNS,
    description: "The tests of the latest runs, by name.",
};
const FAILING: TestList = TestList {
    name: "Failing",
    path: "/tests/failing",
    columns: &["Test", "Latest runs", "Last good", "First bad", "Where"],
    description: "Tests that fail on the latest source of a branch and platform.",
};
const FLAKY: TestList = TestList {
    name: "Flaky",
    path: "/tests/flaky",
    columns: &["Test", "Latest runs", ">Fails", "Latest evidence"],
    description: "Tests that both passed and failed on one source, platform and configuration.",
};
const SLOW: TestList = TestList {
    name: "Slow",
    path: "/tests/slow",
    columns: OVERVIEW_COLUMNS,
    description: "The slowest tests, and all others that have become slower.",
};
const QUARANTINED: TestList = TestList {
    name: "Quarantined",
    path: "/tests/quarantined",
    columns: &["Test", "Quarantine"],
    description: "Tests that toki.toml quarantined in the latest run.",
};

pub(crate) async fn all(scope: HistoryScope) -> PageResult<Page> {
    let query = TestQuery { limit: Some(PAGE_SIZE), ..scope.query.clone() };
    let found = scope.client.page_of_tests(&query, scope.pager().page).await?;
    Ok(scope.list(ALL, found.total, &found.tests, overview_cells))
}

pub(crate) async fn failing(scope: HistoryScope) -> PageResult<Page> {
    let tests = scope.failing_tests(&scope.query).await?;
    Ok(scope.list(FAILING, tests.len(), scope.pager().slice(&tests), failing_cells))
}

pub(crate) async fn flaky(scope: HistoryScope) -> PageResult<Page> {
    let tests = scope.client.flaky_tests(&scope.query).await?;
    Ok(scope.list(FLAKY, tests.len(), scope.pager().slice(&tests), flaky_cells))
}

pub(crate) async fn slow(scope: HistoryScope) -> PageResult<Page> {
    let query = TestQuery { limit: Some(PAGE_SIZE), ..scope.query.clone() };
    let tests = scope.client.slow_tests(&query).await?;
    Ok(scope.list(SLOW, tests.len(), scope.pager().slice(&tests), overview_cells))
}

pub(crate) async fn quarantined(scope: HistoryScope) -> PageResult<Page> {
    let tests = scope.client.quarantined_tests(&scope.query).await?;
    Ok(scope.list(QUARANTINED, tests.len(), scope.pager().slice(&tests), quarantined_cells))
}

impl HistoryScope {
    fn pager(&self) -> Pager {
        Pager::new(self.filter.page, PAGE_SIZE)
    }

    /// Renders one page of a list of `total` tests, with the tabs and filters.
    fn list<T>(
        &self,
        list: TestList,
        total: usize,
        rows: &[T],
        cells: fn(&Self, &T) -> Markup,
    ) -> Page {
        let projects: Vec<_> = self.projects.iter().map(|it| it.project.clone()).collect();
        let tabs = [ALL, FAILING, FLAKY, SLOW, QUARANTINED].map(|tab| NavLink {
            name: tab.name.to_owned(),
            href: self.url(tab.path, None),
            is_current: tab == list,
            count: (tab == list).then(|| format::number(total)),
        });
        let body = html! {
            .heading {
                h1 { "Tests" }
                form { (menu("project", None, &projects, Some(&self.query.project))) }
                form role="search" {
                    input type="hidden" name="project" value=(self.query.project);
                    (self.filter_menus())
                    (blocks::name_filter(self.filter.name.as_deref()))
                }
            }
            (blocks::tabs(tabs))
            section.card {
                @if rows.is_empty() {
                    (blocks::empty("No matching tests", list.description))
                } @else {
                    header {
                        span.quiet { (list.description) }
                        @if list != QUARANTINED { (status::legend()) }
                    }
                    (blocks::table(list.columns, rows, |row| cells(self, row)))
                }
                (self.pager().links(total, |page| self.url(list.path, Some(page))))
            }
        };
        page(&format!("{} tests", list.name), body)
    }

    /// Renders a link to a test's page that keeps the current platform and branch.
    fn link(&self, test: &TestId) -> Markup {
        let (suite, name) = (Some(test.suite.clone()), Some(test.name.clone()));
        let filter =
            HistoryFilter { suite, test: name, name: None, page: None, ..self.filter.clone() };
        format::test(test, &url::with_query("/test", &filter))
    }
}

fn overview_cells(scope: &HistoryScope, it: &TestOverview) -> Markup {
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (status::outcome_strip(&it.recent)) }
        td.trend { (plots::sparkline(&it.durations_us, it.slower.is_some())) }
        td.figure data-label="median" {
            @if let Some(slower) = it.slower {
                (status::tag(Tone::Doubtful, format::micros(slower.after_us)))
                span.below { "was " (format::micros(slower.before_us)) }
            } @else if let Some(us) = it.median_us { (format::micros(us)) }
        }
        td.figure.quiet { (format::time(it.last_run_at)) }
    }
}

fn failing_cells(scope: &HistoryScope, it: &FailingTest) -> Markup {
    let dated = |run: &RecordedRun| html! { (revision(run)) span.below { (format::time(run.at)) } };
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (status::outcome_strip(&it.recent)) }
        td data-label="last good" {
            @if let Some(good) = &it.last_good {
                (dated(good))
            } @else {
                span.quiet { "none known" }
            }
        }
        td data-label="first bad" { (dated(&it.first_bad)) }
        td {
            @if let Some(branch) = &it.latest.branch { (format::printable(branch)) }
            @if let Some(platform) = it.latest.platform { span.below { (platform) } }
        }
    }
}

fn quarantined_cells(scope: &HistoryScope, it: &QuarantineEntry) -> Markup {
    html! { td.wide { (scope.link(&it.test)) } td.explained { (status::quarantine(it)) } }
}

fn flaky_cells(scope: &HistoryScope, it: &FlakyTest) -> Markup {
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (status::outcome_strip(&it.recent)) }
        td.figure data-label="fails" {
            (it.rate.failures) " in " (it.rate.tries) span.below { (confidence_interval(it.rate)) }
        }
        td {
            "failed in " (origin(&it.failed_in))
            span.below {
                @if it.passed_in == it.failed_in {
                    "passed when retried"
                } @else {
                    "passed in " (origin(&it.passed_in))
                }
            }
        }
    }
}
