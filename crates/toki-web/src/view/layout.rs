//! The layout that every page shares: the document's head, the navigation bar and the key help.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::status::Icon;

const KEYS: [(&[&str], &str); 7] = [
    (&["r", "t", "w"], "Requests, tests, workers"),
    (&["j", "k"], "Next and previous row"),
    (&["[", "]"], "Previous and next page"),
    (&["1", "…", "5"], "The page's tabs"),
    (&["/"], "Search"),
    (&["g", "G"], "Start and end of the log"),
    (&["?"], "This list"),
];

/// A page's content, which becomes a whole HTML document as a response.
pub(crate) struct Page {
    pub(crate) title: String,
    /// The entry of the navigation bar to highlight.
    pub(crate) section: Option<Section>,
    pub(crate) refresh: Refresh,
    pub(crate) body: Markup,
}

/// Whether the browser polls a page, and applies its changes in place.
#[derive(PartialEq)]
pub(crate) enum Refresh {
    Never,
    Always,
    /// It polls with this entity tag in `If-None-Match`, so an unchanged page is not rendered again.
    IfChanged(String),
}

/// An entry of the navigation bar.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Requests,
    Tests,
    Workers,
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let tag = if let Refresh::IfChanged(tag) = &self.refresh { Some(tag) } else { None };
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Toki" }
                    link rel="icon" href="/assets/icon.svg";
                    link rel="stylesheet" href="/assets/toki.css";
                    // These are not module scripts, so that they run before anything is painted.
                    script src="/assets/theme.js" {}
                    script src="/assets/actions.js" {}
                    script type="module" src="/assets/page.js" {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    (navigation_bar(self.section))
                    main #main tabindex="-1" data-live[self.refresh != Refresh::Never] data-tag=[tag] {
                        (self.body)
                    }
                    (key_help())
                }
            }
        };
        Html(document.into_string()).into_response()
    }
}

fn navigation_bar(current: Option<Section>) -> Markup {
    let sections = [
        (Section::Requests, "Requests", "/", "r"),
        (Section::Tests, "Tests", "/tests", "t"),
        (Section::Workers, "Workers", "/workers", "w"),
    ];
    html! {
        header.top {
            a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "Toki" }
            nav aria-label="Sections" {
                @for (section, name, href, key) in sections {
                    a href=(href) data-key=(key) aria-current=[(current == Some(section)).then_some("page")] {
                        (name)
                    }
                }
            }
            span #offline role="status" {}
            button.bare popovertarget="keys" data-key="?" aria-label="Keyboard shortcuts" title="Keyboard shortcuts" {
                (Icon::Keyboard)
            }
            button.bare #theme aria-label="Switch between light and dark" title="Light or dark" {
                (Icon::Theme)
            }
        }
    }
}

fn key_help() -> Markup {
    html! {
        section #keys.card popover aria-label="Keyboard shortcuts" {
            header { h2 { "Keyboard shortcuts" } }
            dl.facts {
                @for (keys, meaning) in KEYS {
                    dt {
                        @for key in keys { @if *key == "…" { (key) } @else { kbd { (key) } } " " }
                    }
                    dd { (meaning) }
                }
            }
        }
    }
}
