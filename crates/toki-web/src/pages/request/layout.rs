//! The layout that the tabs of a request share.

use maud::{Markup, html};

use super::{extractor::RequestView, heading};
use crate::view::{
    Page, Section,
    blocks::{self, NavLink},
    format,
    status::Status,
};

/// A tab of a request's page.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Output,
    Tests,
    Attempts,
    Artifacts,
    Receipt,
}

impl RequestView {
    /// Returns the page with `body` under the request's heading and tabs.
    pub(super) fn page(&self, tab: Tab, body: Markup) -> Page {
        let body = html! { (heading::render(self)) (self.tabs(tab)) (body) };
        let title = format!("{}: {}", Status::of(&self.summary).1, self.summary.command);
        Page { title, section: Some(Section::Requests), refresh: self.refresh(), body }
    }

    fn tabs(&self, current: Tab) -> Markup {
        let result = &self.summary.result;
        let tabs = [
            (Tab::Output, "Output", "", None),
            (Tab::Tests, "Tests", "/tests", result.findings.tests.map(|it| it.selected)),
            (Tab::Attempts, "Attempts", "/attempts", Some(self.attempts.len())),
            (Tab::Artifacts, "Artefacts", "/artifacts", result.artifacts.map(|it| it as usize)),
            (Tab::Receipt, "Receipt", "/receipt", None),
        ];
        blocks::tabs(tabs.map(|(tab, name, rest, count)| NavLink {
            name: name.to_owned(),
            href: self.url_of(rest),
            is_current: tab == current,
            count: count.filter(|&count| count > 0).map(format::number),
        }))
    }

    /// Renders a placeholder, titled `what`, for a tab that needs a receipt.
    pub(super) fn no_receipt_placeholder(&self, what: &str) -> Markup {
        let why = if self.summary.state.is_active() {
            "This fills in when the command ends."
        } else {
            "The request ended without a receipt."
        };
        html! { .card { (blocks::empty(what, why)) } }
    }
}
