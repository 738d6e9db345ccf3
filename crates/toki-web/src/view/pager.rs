//! Divides a long list into pages, and links each page to its neighbours.

use std::num::NonZeroU32;

use maud::{Markup, html};

use super::format::number;

/// The position of one page in a list.
#[derive(Clone, Copy)]
pub(crate) struct Pager {
    /// The page's number, counting from 1.
    pub(crate) page: NonZeroU32,
    /// The number of entries on a full page.
    pub(crate) size: u32,
}

impl Pager {
    pub(crate) fn new(page: Option<NonZeroU32>, size: u32) -> Self {
        Self { page: page.unwrap_or(NonZeroU32::MIN), size }
    }

    /// Returns the index just after this page's last entry.
    fn end(self) -> usize {
        (self.page.get() as usize).saturating_mul(self.size as usize)
    }

    fn start(self) -> usize {
        self.end() - self.size as usize
    }

    /// Returns the entries of `all` that are on this page.
    pub(crate) fn slice<T>(self, all: &[T]) -> &[T] {
        &all[self.start().min(all.len())..self.end().min(all.len())]
    }

    /// Renders the links for a list of `total` entries.
    pub(crate) fn links(self, total: usize, href: impl Fn(NonZeroU32) -> String) -> Markup {
        let last = total.div_ceil(self.size as usize).clamp(1, u32::MAX as usize) as u32;
        let previous = NonZeroU32::new((self.page.get() - 1).min(last));
        let next = self.page.checked_add(1).filter(|_| total > self.end());
        let caption = html! {
            @if self.start() < total {
                (number(self.start() + 1)) "–" (number(self.end().min(total))) " of " (number(total))
            }
        };
        links(caption, previous.map(&href), next.map(&href))
    }
}

/// Renders the links to the neighbouring pages, if there are any.
pub(crate) fn links(caption: Markup, previous: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if previous.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                span.quiet { (caption) }
                a.button rel="prev" data-key="[" href=[previous] { "Previous" }
                a.button rel="next" data-key="]" href=[next] { "Next" }
            }
        }
    }
}
