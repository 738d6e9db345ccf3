//! Every test of one run: the worst outcomes first, and within each the slowest.

use std::{cmp::Reverse, num::NonZeroU32};

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_model::{Project, TestId, TestOutcome, TestRecord};

use super::{Shown, Tab};
use crate::{
    Answer,
    extract::Query,
    view::{
        Page, Pager, Tone, address,
        blocks::{self, Choice},
        marks::{self, Status},
        words,
    },
};

const PAGE_SIZE: u32 = 100;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Filter {
    outcome: Option<TestOutcome>,
    name: Option<String>,
    page: Option<NonZeroU32>,
}

pub(crate) async fn page(shown: Shown, Query(filter): Query<Filter>) -> Answer<Page> {
    let Some(receipt) = shown.receipt().await? else {
        return Ok(shown.simple_page(Tab::Tests, shown.lacking("No results")));
    };
    let counts = shown.summary.result.findings.tests.unwrap_or_default();
    let outcomes = marks::by_outcome(counts);
    let part = filter.name.as_deref().unwrap_or_default();
    let mut tests: Vec<_> = (receipt.evidence.run.iter().flat_map(|run| run.records()))
        .filter(|(_, record)| filter.outcome.is_none_or(|outcome| record.outcome == outcome))
        .filter(|(suite, record)| format!("{suite} {}", record.name).contains(part))
        .collect();
    tests.sort_by_key(|(_, record)| {
        (outcomes.iter().position(|it| it.0 == record.outcome), Reverse(record.duration_us))
    });

    let href = |outcome, page| {
        address::with_query(&shown.address("/tests"), &Filter { outcome, page, ..filter.clone() })
    };
    let present = outcomes.into_iter().filter(|it| it.1 > 0).map(|it| (Some(it.0), it.1));
    let choices =
        [(None, counts.selected)].into_iter().chain(present).map(|(outcome, count)| Choice {
            name: outcome.map_or("all", TestOutcome::as_str).to_owned(),
            href: href(outcome, None),
            is_current: outcome == filter.outcome,
            count: Some(words::number(count)),
        });
    let pager = Pager::new(filter.page, PAGE_SIZE);
    let longest = tests.iter().filter_map(|it| it.1.duration_us).fold(1, u64::max);
    let body = html! {
        section.card {
            header {
                (blocks::filters(choices))
                form role="search" {
                    input type="hidden" name="outcome" value=[filter.outcome];
                    (blocks::search(filter.name.as_deref()))
                }
            }
            @if counts.selected == 0 {
                (blocks::empty("No tests", "The command ran none."))
            } @else if tests.is_empty() {
                (blocks::empty(
                    "No test matches",
                    "The filter is part of the suite and the name, in their case.",
                ))
            } @else {
                (blocks::table(&["Outcome", "Test", ">Took"], pager.cut(&tests), |(suite, record)| {
                    cells(&shown.summary.project, suite, record, longest)
                }))
            }
            (pager.links(tests.len(), |page| href(filter.outcome, Some(page))))
        }
    };
    Ok(shown.simple_page(Tab::Tests, body))
}

fn cells(project: &Project, suite: &str, record: &TestRecord, longest_us: u64) -> Markup {
    let test = TestId::new(suite, &record.name);
    html! {
        td.state {
            (Status(record.outcome.into(), record.outcome.to_string()))
            @if !record.retried.is_empty() {
                div { (marks::tag(Tone::Doubtful, html! { "on try " (record.retried.len() + 1) })) }
            }
        }
        td.wide {
            (words::test(&test, &address::test(project, &test)))
            @if let Some(output) = &record.output {
                details.output { summary { "Output" } (blocks::printed(output)) }
            }
        }
        td.figure {
            @if let Some(us) = record.duration_us {
                .gauge {
                    progress value=(us) max=(longest_us) aria-hidden="true" {}
                    (words::micros(us))
                }
            }
        }
    }
}
