//! The Tests tab: every test of one run, with the worst outcomes first and then the slowest.

use std::{cmp::Reverse, num::NonZeroU32};

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_model::{Project, TestId, TestOutcome, TestRecord};

use super::{extractor::RequestView, layout::Tab};
use crate::{
    extract::Query,
    result::PageResult,
    view::{
        Page, Pager, Tone,
        blocks::{self, NavLink},
        format, output,
        status::{self, Status},
        url,
    },
};

const PAGE_SIZE: u32 = 100;

/// The query of the Tests tab.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ResultFilter {
    outcome: Option<TestOutcome>,
    /// Text that `SUITE NAME` must contain, in any case.
    name: Option<String>,
    page: Option<NonZeroU32>,
}

pub(crate) async fn page(
    request: RequestView,
    Query(filter): Query<ResultFilter>,
) -> PageResult<Page> {
    let Some(receipt) = request.receipt().await? else {
        return Ok(request.page(Tab::Tests, request.no_receipt_placeholder("No results")));
    };
    let counts = request.summary.result.findings.tests.unwrap_or_default();
    let outcomes = status::by_outcome(counts);
    let part = filter.name.as_deref().unwrap_or_default().to_lowercase();
    let mut tests: Vec<_> = (receipt.evidence.run.iter().flat_map(|run| run.records()))
        .filter(|(_, record)| filter.outcome.is_none_or(|outcome| record.outcome == outcome))
        .filter(|(suite, record)| format!("{suite} {}", record.name).to_lowercase().contains(&part))
        .collect();
    tests.sort_by_key(|(_, record)| {
        (outcomes.iter().position(|it| it.0 == record.outcome), Reverse(record.duration_us))
    });

    let href = |outcome, page| {
        url::with_query(
            &request.url_of("/tests"),
            &ResultFilter { outcome, page, ..filter.clone() },
        )
    };
    let present = outcomes.into_iter().filter(|it| it.1 > 0).map(|it| (Some(it.0), it.1));
    let links =
        [(None, counts.selected)].into_iter().chain(present).map(|(outcome, count)| NavLink {
            name: outcome.map_or("all", TestOutcome::as_str).to_owned(),
            href: href(outcome, None),
            is_current: outcome == filter.outcome,
            count: Some(format::number(count)),
        });
    let pager = Pager::new(filter.page, PAGE_SIZE);
    let longest = tests.iter().filter_map(|it| it.1.duration_us).fold(1, u64::max);
    let body = html! {
        section.card {
            header {
                (blocks::filters(links))
                form role="search" {
                    input type="hidden" name="outcome" value=[filter.outcome];
                    (blocks::name_filter(filter.name.as_deref()))
                }
            }
            @if counts.selected == 0 {
                (blocks::empty("No tests", "The command ran none."))
            } @else if tests.is_empty() {
                (blocks::empty(
                    "No test matches",
                    "The filter matches part of a suite or test name.",
                ))
            } @else {
                (blocks::table(&["Outcome", "Test", ">Took"], pager.slice(&tests), |(suite, record)| {
                    cells(&request.summary.project, suite, record, longest)
                }))
            }
            (pager.links(tests.len(), |page| href(filter.outcome, Some(page))))
        }
    };
    Ok(request.page(Tab::Tests, body))
}

fn cells(project: &Project, suite: &str, record: &TestRecord, longest_us: u64) -> Markup {
    let test = TestId::new(suite, &record.name);
    html! {
        td.state {
            (Status(record.outcome.into(), record.outcome.to_string()))
            @if !record.retried.is_empty() {
                div { (status::tag(Tone::Doubtful, html! { "on try " (record.retried.len() + 1) })) }
            }
        }
        td.wide {
            (format::test(&test, &url::test(project, &test)))
            @if let Some(printed) = &record.output {
                details.output { summary { "Output" } (output::panic_first(printed)) }
            }
        }
        td.figure {
            @if let Some(us) = record.duration_us {
                .gauge {
                    progress value=(us) max=(longest_us) aria-hidden="true" {}
                    (format::micros(us))
                }
            }
        }
    }
}
