//! The larger parts of a page: cards, tables, tabs and notices.

use std::fmt::Display;

use maud::{Markup, Render, html};
use toki_model::Problem;

use super::{Tone, format, status::Icon};

/// Renders a titled box, with `aside` beside the title.
pub(crate) fn card(title: &str, aside: impl Render, body: Markup) -> Markup {
    html! { section.card { header { h2 { (title) } span.quiet { (aside) } } (body) } }
}

/// Renders a table. A column whose name starts with `>` holds numbers, and is right-aligned.
///
/// A narrow screen shows no column names, so a cell that does not explain itself needs a
/// `data-label`.
pub(crate) fn table<T>(columns: &[&str], rows: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
    table_of_rows(columns, html! { @for row in rows { tr { (cells(row)) } } })
}

/// Like [`table`], for a caller that renders each `<tr>` itself.
pub(crate) fn table_of_rows(columns: &[&str], rows: Markup) -> Markup {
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
                tbody { (rows) }
            }
        }
    }
}

/// Renders a list of names and values. Names without a value are left out.
pub(crate) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts {
                @if let Some(value) = value { dt { (name) } dd { (value) } }
            }
        }
    }
}

/// Returns a value for [`facts`], as plain text.
pub(crate) fn text(value: impl Display) -> Option<Markup> {
    Some(html! { (value) })
}

/// Returns a value for [`facts`], in a code font.
pub(crate) fn code(value: impl Display) -> Option<Markup> {
    Some(html! { code { (value) } })
}

/// Renders a small card with one large figure.
pub(crate) fn tile(name: &str, value: impl Render, detail: impl Render) -> Markup {
    html! { .card.tile { span.quiet { (name) } strong { (value) } span.below { (detail) } } }
}

/// One link in a row of tabs or filters.
pub(crate) struct NavLink {
    pub(crate) name: String,
    pub(crate) href: String,
    /// Whether it leads to the page that is shown.
    pub(crate) is_current: bool,
    /// A number to show after the name.
    pub(crate) count: Option<String>,
}

/// Renders a row of tabs, which the number keys select.
pub(crate) fn tabs(links: impl IntoIterator<Item = NavLink>) -> Markup {
    html! {
        nav.tabs aria-label="Tabs" {
            @for (key, link) in (1..).zip(links) { (link.render(Some(key))) }
        }
    }
}

pub(crate) fn filters(links: impl IntoIterator<Item = NavLink>) -> Markup {
    html! { nav.filters aria-label="Filter" { @for link in links { (link.render(None)) } } }
}

impl NavLink {
    fn render(&self, key: Option<u8>) -> Markup {
        html! {
            a href=(self.href) data-key=[key] aria-current=[self.is_current.then_some("page")] {
                (self.name)
                @if let Some(count) = &self.count { " " span.count { (count) } }
            }
        }
    }
}

/// Renders the input that filters a list by name.
pub(crate) fn name_filter(value: Option<&str>) -> Markup {
    search("name", "Filter by name", value)
}

/// Renders a page's search input, which sets the query's `field`.
pub(crate) fn search(field: &str, label: &str, value: Option<&str>) -> Markup {
    html! {
        input type="search" name=(field) value=[value] data-key="/" placeholder=(label)
            aria-label=(label) autocomplete="off" spellcheck="false";
    }
}

/// Renders the placeholder for an empty list, with a hint on how to fill it.
pub(crate) fn empty(title: &str, hint: &str) -> Markup {
    html! { .empty { strong { (title) } p.quiet { (format::message(hint)) } } }
}

/// Renders a message box with the icon and colour of `tone`.
pub(crate) fn notice(tone: Tone, body: Markup) -> Markup {
    html! { div class={ "notice " (tone.class()) } { (Icon::Of(tone)) div { (body) } } }
}

pub(crate) fn problem(tone: Tone, Problem { code, message, hint }: &Problem) -> Markup {
    let body = html! {
        p.sentence { (format::message(message)) " " code.quiet { (code) } }
        p.sentence.quiet { (format::message(hint)) }
    };
    notice(tone, body)
}
