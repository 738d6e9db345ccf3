//! The larger parts of a page: cards, tables, tabs and notices.

use std::fmt::Display;

use anstyle::Style;
use maud::{Markup, Render, html};
use toki_model::Problem;

use super::{Tone, marks::Icon, words::prose};
use crate::log::ansi;

pub(crate) fn card(title: &str, aside: impl Render, body: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } span.quiet { (aside) } } (body) } }
}

/// A column whose name starts with `>` holds figures, and is set to the right.
pub(crate) fn table<T>(columns: &[&str], rows: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    html! {
        .scroll {
            table {
                thead { tr {
                    @for column in columns {
                        th.figure[column.starts_with('>')] scope="col" {
                            (column.trim_start_matches('>'))
                        }
                    }
                } }
                tbody { @for row in rows { tr { (cells(row)) } } }
            }
        }
    }
}

/// Names and their values. Those without a value are left out.
pub(crate) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { dt { (name) } dd { (value) } }
            }
        }
    }
}

pub(crate) fn text(value: impl Display) -> Option<Markup> {
    Some(html! { (value) })
}

pub(crate) fn code(value: impl Display) -> Option<Markup> {
    Some(html! { code { (value) } })
}

pub(crate) fn tile(name: &str, value: impl Render, detail: impl Render) -> Markup {
    html! { .card.tile { span.quiet { (name) } strong { (value) } span.below { (detail) } } }
}

/// One of several links, of which one leads to the page that is shown.
pub(crate) struct Choice {
    pub(crate) name: String,
    pub(crate) href: String,
    pub(crate) is_current: bool,
    pub(crate) count: Option<String>,
}

pub(crate) fn tabs(choices: impl IntoIterator<Item = Choice>) -> Markup {
    html! {
        nav.tabs aria-label="Tabs" {
            @for (key, choice) in (1..).zip(choices) { (choice.link(Some(key))) }
        }
    }
}

pub(crate) fn filters(choices: impl IntoIterator<Item = Choice>) -> Markup {
    html! { nav.filters aria-label="Filter" { @for choice in choices { (choice.link(None)) } } }
}

impl Choice {
    fn link(&self, key: Option<u8>) -> Markup {
        html! {
            a href=(self.href) data-key=[key] aria-current=[self.is_current.then_some("page")] {
                (self.name)
                @if let Some(count) = &self.count { " " span.count { (count) } }
            }
        }
    }
}

pub(crate) fn search(value: Option<&str>) -> Markup {
    html! {
        input type="search" name="name" value=[value] data-key="/" placeholder="Filter by name"
            aria-label="Filter by name" autocomplete="off" spellcheck="false";
    }
}

/// Stands where a list would, and says how to fill it.
pub(crate) fn empty(title: &str, hint: &str) -> Markup {
    html! { .empty { strong { (title) } p.quiet { (prose(hint)) } } }
}

pub(crate) fn notice(tone: Tone, body: Markup) -> Markup {
    html! { div class={ "notice " (tone.class()) } { (Icon::Of(tone)) div { (body) } } }
}

pub(crate) fn problem(tone: Tone, Problem { code, message, hint }: &Problem) -> Markup {
    let body = html! {
        p.sentence { (prose(message)) " " code.quiet { (code) } }
        p.sentence.quiet { (prose(hint)) }
    };
    notice(tone, body)
}

/// What a program printed.
pub(crate) fn printed(text: &str) -> Markup {
    let lines = ansi::lines(Style::new(), text.trim_matches('\n').as_bytes());
    html! { pre.terminal tabindex="0" { @for line in lines { (line) "\n" } } }
}
