//! The filter of the list of requests: its query string, its controls and its pages.

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use toki_model::{Branch, RequestState};
use toki_wire::RequestSearch;

use crate::view::{
    blocks::{self, NavLink},
    format, pager, status, url,
};

const PAGE_SIZE: u32 = 50;

/// The query of the list of requests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestFilter {
    state: Option<RequestState>,
    /// Whether to list only the requests that completed with an exit status other than 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
    branch: Option<Branch>,
    text: Option<String>,
    /// The cursor of each page from the second to this one, joined by dots. The search goes only
    /// forward, so the way back is kept here.
    pages: Option<String>,
}

impl RequestFilter {
    /// Returns whether this is the first page, with no filter.
    pub(super) fn is_front(&self) -> bool {
        *self == Self::default()
    }

    /// Returns whether this selects the whole queue, which is then listed in running order.
    pub(super) fn is_queue(&self) -> bool {
        *self == Self { state: Some(RequestState::Queued), ..Self::default() }
    }

    pub(super) fn search(&self) -> RequestSearch {
        let Self { state, failed, branch, text, .. } = self.clone();
        let before = self.cursors().pop();
        RequestSearch { state, failed, branch, text, before, limit: Some(PAGE_SIZE) }
    }

    /// Renders the links that choose a state or the failed runs, and the search form.
    pub(super) fn controls(&self) -> Markup {
        let first_page = Self { pages: None, ..self.clone() };
        let choice = |name: &str, state, failed| NavLink {
            name: name.to_owned(),
            href: Self { state, failed, ..first_page.clone() }.url(),
            is_current: (state, failed) == (self.state, self.failed),
            count: None,
        };
        let states =
            RequestState::ALL.iter().map(|&it| choice(status::state_name(it), Some(it), false));
        let choices = [choice("all", None, false), choice("failed", None, true)];
        html! {
            (blocks::filters(choices.into_iter().chain(states)))
            form role="search" {
                @if let Some(state) = self.state { input type="hidden" name="state" value=(state); }
                @if self.failed { input type="hidden" name="failed" value="true"; }
                @if let Some(branch) = &self.branch {
                    input type="hidden" name="branch" value=(branch);
                    a.button.removable href=(Self { branch: None, ..first_page.clone() }.url()) title="Show all branches" {
                        span { (format::printable(branch)) } "✕"
                    }
                }
                (blocks::search("text", "Search command, branch, commit", self.text.as_deref()))
            }
        }
    }

    /// Renders the links to the previous page, and to the one at the cursor `next`.
    pub(super) fn page_links(&self, next: Option<u64>) -> Markup {
        let cursors = self.cursors();
        let url_of = |cursors: &[u64]| {
            let pages = cursors.iter().map(u64::to_string).reduce(|all, it| format!("{all}.{it}"));
            Self { pages, ..self.clone() }.url()
        };
        pager::links(
            html! { "Page " (cursors.len() + 1) },
            cursors.split_last().map(|(_, earlier)| url_of(earlier)),
            next.map(|next| url_of(&[&cursors[..], &[next]].concat())),
        )
    }

    fn cursors(&self) -> Vec<u64> {
        let cursors = self.pages.iter().flat_map(|pages| pages.split('.'));
        cursors.filter_map(|cursor| cursor.parse().ok()).collect()
    }

    fn url(&self) -> String {
        url::with_query("/", self)
    }
}
