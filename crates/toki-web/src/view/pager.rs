//! One page of a long list, and the links to its neighbours.

use std::num::NonZeroU32;

use maud::{Markup, html};

use super::words::number;

#[derive(Clone, Copy)]
pub(crate) struct Pager {
    pub(crate) page: NonZeroU32,
    pub(crate) size: u32,
}

impl Pager {
    pub(crate) fn new(page: Option<NonZeroU32>, size: u32) -> Self {
        Self { page: page.unwrap_or(NonZeroU32::MIN), size }
    }

    /// How many entries this page and those before it can hold.
    pub(crate) fn end(self) -> usize {
        (self.page.get() as usize).saturating_mul(self.size as usize)
    }

    fn start(self) -> usize {
        self.end() - self.size as usize
    }

    pub(crate) fn cut<T>(self, all: &[T]) -> &[T] {
        &all[self.start().min(all.len())..self.end().min(all.len())]
    }

    /// For a list of `total` entries.
    pub(crate) fn links(self, total: usize, href: impl Fn(NonZeroU32) -> String) -> Markup {
        self.links_saying(total, &format!(" of {}", number(total)), href)
    }

    /// For a list of which only the first `seen` entries are known.
    pub(crate) fn open_links(self, seen: usize, href: impl Fn(NonZeroU32) -> String) -> Markup {
        self.links_saying(seen, "", href)
    }

    fn links_saying(self, known: usize, more: &str, href: impl Fn(NonZeroU32) -> String) -> Markup {
        let last = known.div_ceil(self.size as usize).clamp(1, u32::MAX as usize) as u32;
        let previous = NonZeroU32::new((self.page.get() - 1).min(last));
        let next = self.page.checked_add(1).filter(|_| known > self.end());
        html! {
            @if previous.or(next).is_some() {
                nav.pager aria-label="Pages" {
                    span.quiet {
                        @if self.start() < known {
                            (number(self.start() + 1)) "–" (number(self.end().min(known))) (more)
                        }
                    }
                    a.button rel="prev" data-key="[" href=[previous.map(&href)] { "Previous" }
                    a.button rel="next" data-key="]" href=[next.map(&href)] { "Next" }
                }
            }
        }
    }
}
