//! The lists of a project's tests: all, failing, flaky and slow.

use maud::{Markup, html};
use toki_model::{RecordedRun, TestId};
use toki_wire::{FailingTest, FlakyTest, TestOverview, TestQuery};

use super::{Filter, Scope, menu, origin, page, revision, uncertainty};
use crate::{
    Answer,
    view::{
        Page, Pager, Tone, address,
        blocks::{self, Choice},
        marks, plots, words,
    },
};

const PAGE_SIZE: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
struct List {
    name: &'static str,
    path: &'static str,
    columns: &'static [&'static str],
    /// Which tests it holds.
    rule: &'static str,
}

const TIMED: &[&str] = &["Test", "Latest runs", "Trend", ">Median", ">Last run"];
const ALL: List = List {
    name: "All",
    path: "/tests",
    columns: TIMED,
    rule: "The tests of the latest runs, by name.",
};
const FAILING: List = List {
    name: "Failing",
    path: "/tests/failing",
    columns: &["Test", "Latest runs", "Last good", "First bad", "Where"],
    rule: "Tests that fail on the latest source of a branch and platform.",
};
const FLAKY: List = List {
    name: "Flaky",
    path: "/tests/flaky",
    columns: &["Test", "Latest runs", ">Fails", "Latest proof"],
    rule: "Tests that both passed and failed on one source, platform and configuration.",
};
const SLOW: List = List {
    name: "Slow",
    path: "/tests/slow",
    columns: TIMED,
    rule: "The slowest tests, and all others that have become slower.",
};

pub(crate) async fn all(scope: Scope) -> Answer<Page> {
    let query = TestQuery { limit: Some(PAGE_SIZE), ..scope.query.clone() };
    let found = scope.client.page_of_tests(&query, scope.pager().page).await?;
    Ok(scope.list(ALL, found.total, &found.tests, timed))
}

pub(crate) async fn failing(scope: Scope) -> Answer<Page> {
    let tests = scope.client.failing_tests(&scope.query).await?;
    Ok(scope.list(FAILING, tests.len(), scope.pager().cut(&tests), broken))
}

pub(crate) async fn flaky(scope: Scope) -> Answer<Page> {
    let tests = scope.client.flaky_tests(&scope.query).await?;
    Ok(scope.list(FLAKY, tests.len(), scope.pager().cut(&tests), flaking))
}

pub(crate) async fn slow(scope: Scope) -> Answer<Page> {
    let query = TestQuery { limit: Some(PAGE_SIZE), ..scope.query.clone() };
    let tests = scope.client.slow_tests(&query).await?;
    Ok(scope.list(SLOW, tests.len(), scope.pager().cut(&tests), timed))
}

impl Scope {
    fn pager(&self) -> Pager {
        Pager::new(self.filter.page, PAGE_SIZE)
    }

    fn list<T>(
        &self,
        list: List,
        total: usize,
        rows: &[T],
        cells: fn(&Self, &T) -> Markup,
    ) -> Page {
        let projects: Vec<_> = self.projects.iter().map(|it| it.project.clone()).collect();
        let tabs = [ALL, FAILING, FLAKY, SLOW].map(|tab| Choice {
            name: tab.name.to_owned(),
            href: self.address(tab.path, None),
            is_current: tab == list,
            count: (tab == list).then(|| words::number(total)),
        });
        let body = html! {
            .heading {
                h1 { "Tests" }
                form { (menu("project", None, &projects, Some(&self.query.project))) }
                form role="search" {
                    input type="hidden" name="project" value=(self.query.project);
                    (self.lanes())
                    (blocks::search(self.filter.name.as_deref()))
                }
            }
            (blocks::tabs(tabs))
            section.card {
                @if rows.is_empty() {
                    (blocks::empty("None here", list.rule))
                } @else {
                    header { span.quiet { (list.rule) } (marks::legend()) }
                    (blocks::table(list.columns, rows, |row| cells(self, row)))
                }
                (self.pager().links(total, |page| self.address(list.path, Some(page))))
            }
        };
        page(&format!("{} tests", list.name), body)
    }

    fn link(&self, test: &TestId) -> Markup {
        let (suite, name) = (Some(test.suite.clone()), Some(test.name.clone()));
        let filter = Filter { suite, test: name, name: None, page: None, ..self.filter.clone() };
        words::test(test, &address::with_query("/test", &filter))
    }
}

fn timed(scope: &Scope, it: &TestOverview) -> Markup {
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (marks::strip(&it.recent)) }
        td { (plots::sparkline(&it.durations_us, it.slower.is_some())) }
        td.figure {
            @if let Some(slower) = it.slower {
                (marks::tag(Tone::Doubtful, words::micros(slower.after_us)))
                span.below { "was " (words::micros(slower.before_us)) }
            } @else if let Some(us) = it.median_us { (words::micros(us)) }
        }
        td.figure.quiet { (words::time(it.last_run_at)) }
    }
}

fn broken(scope: &Scope, it: &FailingTest) -> Markup {
    let dated = |run: &RecordedRun| html! { (revision(run)) span.below { (words::time(run.at)) } };
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (marks::strip(&it.recent)) }
        td {
            @if let Some(good) = &it.last_good {
                (dated(good))
            } @else {
                span.quiet { "none known" }
            }
        }
        td { (dated(&it.first_bad)) }
        td {
            @if let Some(branch) = &it.latest.branch { (words::plain(branch)) }
            @if let Some(platform) = it.latest.platform { span.below { (platform) } }
        }
    }
}

fn flaking(scope: &Scope, it: &FlakyTest) -> Markup {
    html! {
        td.wide { (scope.link(&it.test)) }
        td { (marks::strip(&it.recent)) }
        td.figure {
            (it.rate.failures) " in " (it.rate.tries) span.below { (uncertainty(it.rate)) }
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
