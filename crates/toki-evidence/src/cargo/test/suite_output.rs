//! Follows the hooks' tags, so that output reads as Cargo's: a suite that is left out has no heading,
//! and each suite that runs beside others has its heading and its output in one piece.

use std::{
    collections::BTreeMap,
    mem,
    path::{Path, PathBuf},
};

use toki_model::Stream;

use super::{headings::Headings, printed::Printed};
use crate::{
    Sink,
    hook::Tag,
    output::{Finder, Piece, Redactor},
};

/// The bytes that are held back of one suite. Its output comes in several pieces if it has more.
const MAX_HELD: usize = 8 << 20;

/// A reader of the command's stderr, and of its stdout after the build.
pub(super) struct SuiteOutput {
    tag_start: Finder,
    /// The text of the tag that is being read.
    tag: Option<Vec<u8>>,
    suites: Suites,
}

/// The readers of the command's own output and of each queued suite's.
struct Suites {
    folder: PathBuf,
    redactor: Redactor,
    /// None if the hooks print no tags.
    headings: Option<Headings>,
    /// The queued suite whose output is arriving, and its stream.
    from: Option<(usize, Stream)>,
    own: Printed,
    queued: BTreeMap<usize, QueuedOutput>,
}

/// The output of a suite that runs beside others.
struct QueuedOutput {
    heading: Vec<u8>,
    held: Vec<(Stream, Vec<u8>)>,
    held_bytes: usize,
    has_started: bool,
    /// Whether its output is passed on as it arrives.
    is_live: bool,
    printed: Printed,
}

impl SuiteOutput {
    pub(super) fn new(hooks_folder: &Path, has_tags: bool, redactor: &Redactor) -> Self {
        let suites = Suites {
            folder: hooks_folder.to_owned(),
            redactor: redactor.clone(),
            headings: has_tags.then(Headings::default),
            from: None,
            own: Printed::new(hooks_folder, redactor),
            queued: BTreeMap::new(),
        };
        let tag_start = Finder::new(if has_tags { Tag::start(hooks_folder) } else { Vec::new() });
        Self { tag_start, tag: None, suites }
    }

    /// Takes output, and passes on what is due.
    pub(super) fn read(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let Self { tag_start, tag, suites } = self;
        if stream == Stream::Stdout {
            return suites.own.read(stream, bytes, sink);
        }
        tag_start.push(bytes, |piece| match (piece, &mut *tag) {
            (Piece::Needle(_), _) => *tag = Some(Vec::new()),
            (Piece::Other(bytes), None) => suites.read(bytes, sink),
            (Piece::Other(bytes), Some(text)) => {
                let Some(end) = memchr::memchr(Tag::END, bytes) else { return text.extend(bytes) };
                text.extend(&bytes[..end]);
                if let Ok(parsed) = serde_json::from_slice(text) {
                    suites.apply(parsed, sink);
                }
                *tag = None;
                suites.read(&bytes[end + 1..], sink);
            }
        });
    }

    /// Passes on all that was held back. Returns the reader of the command's own output, and that of
    /// each queued suite, by its place.
    pub(super) fn finish(mut self, sink: Sink<'_>) -> (Printed, Vec<(usize, Printed)>) {
        self.suites.read(&self.tag_start.release(), sink);
        let Suites { headings, mut own, queued, .. } = self.suites;
        sink(Stream::Stderr, &headings.unwrap_or_default().take());
        own.release(sink);
        let finish = |(place, mut output): (usize, QueuedOutput)| {
            output.show(sink);
            output.printed.release(sink);
            (place, output.printed)
        };
        (own, queued.into_iter().map(finish).collect())
    }
}

impl Suites {
    /// Takes bytes of stderr that are no tag.
    fn read(&mut self, bytes: &[u8], sink: Sink<'_>) {
        let queued =
            self.from.and_then(|(place, stream)| Some((self.queued.get_mut(&place)?, stream)));
        let mut pass = |bytes: &[u8]| self.own.read(Stream::Stderr, bytes, sink);
        match (queued, &mut self.headings) {
            (Some((output, stream)), _) => output.read(stream, bytes, sink),
            (None, Some(headings)) => headings.push(bytes, &mut pass),
            (None, None) => pass(bytes),
        }
    }

    fn apply(&mut self, tag: Tag, sink: Sink<'_>) {
        let mut take_heading = || self.headings.as_mut().map(Headings::take).unwrap_or_default();
        match (tag, self.from) {
            (Tag::From(place, stream), _) => self.from = Some((place, stream)),
            (Tag::FromCommand, _) => self.from = None,
            (Tag::Starts | Tag::Finished, None) => sink(Stream::Stderr, &take_heading()),
            (Tag::LeftOut, None) => drop(take_heading()),
            (Tag::LeftOut | Tag::Finished, Some(_)) => {}
            (Tag::Queued(place), _) => {
                let output = QueuedOutput {
                    heading: take_heading(),
                    held: Vec::new(),
                    held_bytes: 0,
                    has_started: false,
                    is_live: false,
                    printed: Printed::new(&self.folder, &self.redactor),
                };
                self.queued.insert(place, output);
            }
            (Tag::Starts, Some((place, _))) | (Tag::Last(place) | Tag::Ended(place), _) => {
                let Some(output) = self.queued.get_mut(&place) else { return };
                output.has_started |= tag == Tag::Starts;
                output.is_live |= tag != Tag::Starts;
                if output.is_live {
                    output.show(sink);
                }
            }
        }
    }
}

impl QueuedOutput {
    fn read(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        self.printed.read(stream, bytes, &mut |stream, bytes| match self.held.last_mut() {
            _ if bytes.is_empty() => {}
            Some((last, held)) if *last == stream => held.extend(bytes),
            _ => self.held.push((stream, bytes.to_vec())),
        });
        self.held_bytes += bytes.len();
        if self.is_live || self.held_bytes > MAX_HELD {
            self.show(sink);
        }
    }

    /// Passes on the heading, if the suite has started and that has not been done, and what is held.
    fn show(&mut self, sink: Sink<'_>) {
        if self.has_started || !self.held.is_empty() {
            sink(Stream::Stderr, &mem::take(&mut self.heading));
        }
        for (stream, bytes) in mem::take(&mut self.held) {
            sink(stream, &bytes);
        }
        self.held_bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_suite_is_shown_whole_under_its_heading_even_if_it_never_ends(
            writes in prop::collection::vec((0..3_usize, "[a-c\n\x1d\x1e]{1,4}"), 0..12),
            ends in Just(vec![0, 1, 2]).prop_shuffle(),
            (ended, size) in (0..=3_usize, 1..40_usize),
        ) {
            let folder = Path::new("hooks");
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            let from = |place, bytes: &[u8]| {
                let tags = [Tag::From(place, Stream::Stderr), Tag::FromCommand];
                tags.map(|tag| tag.bytes(folder)).join(bytes)
            };
            for place in 0..3 {
                expected.push(format!("     Running {place}\n"));
                stream.extend([expected[place].as_bytes(), &Tag::Queued(place).bytes(folder)].concat());
            }
            stream.extend((0..3).flat_map(|place| from(place, &Tag::Starts.bytes(folder))));
            for (place, text) in &writes {
                stream.extend(from(*place, text.as_bytes()));
                expected[*place] += text;
            }
            stream.extend(ends[..ended].iter().flat_map(|place| Tag::Ended(*place).bytes(folder)));

            let (mut output, mut shown) = (SuiteOutput::new(folder, true, &Redactor::default()), Vec::new());
            let mut sink = |_, bytes: &[u8]| shown.extend_from_slice(bytes);
            stream.chunks(size).for_each(|chunk| output.read(Stream::Stderr, chunk, &mut sink));
            output.finish(&mut sink);
            let mut order = ends;
            order[ended..].sort_unstable();
            let expected = String::from_iter(order.iter().map(|place| &*expected[*place]));
            prop_assert_eq!(String::from_utf8(shown).unwrap(), expected);
        }
    }
}
