//! Renders the result of a request's latest `toki triage`.

use maud::{Markup, html};
use toki_model::{Cause, Triaged, TryCounts};

use super::extractor::RequestView;
use crate::view::{Tone, blocks, format, status, url};

pub(super) fn card(request: &RequestView) -> Markup {
    let Some(first) = request.triage.first() else { return Markup::default() };
    let base = html! {
        @if let Some(commit) = &first.base_commit {
            "the base is " (format::revision(Some(commit), None, false))
        }
    };
    let columns = ["Test", "Cause", ">Failed here", ">On the base", "Last probe"];
    let table = blocks::table(&columns, &request.triage, |it| cells(request, it));
    html! { div #triage { (blocks::card("Triage", base, table)) } }
}

fn cells(request: &RequestView, it: &Triaged) -> Markup {
    let tone = if it.cause == Cause::ThisChange { Tone::Bad } else { Tone::Doubtful };
    let failed = |TryCounts { failures, tries }| {
        html! { @if tries == 0 { span.quiet { "not run" } } @else { (failures) " of " (tries) } }
    };
    html! {
        td.wide { (format::test(&it.test, &url::test(&request.summary.project, &it.test))) }
        td.explained {
            (status::tag(tone, it.cause.as_str().replace('-', " ")))
            span.below { (format::printable(&it.why)) }
        }
        td.figure data-label="failed here" { (failed(it.here)) }
        td.figure data-label="on the base" { (failed(it.base)) }
        td data-label="last probe" { @if let Some(id) = it.requests.last() { (format::request(id)) } }
    }
}
