//! A streaming parser of JUnit XML as real tools write it. It opens no file and no connection: the
//! caller supplies the bytes.
//!
//! Only `testcase` elements count, since the totals in headers are often wrong. What tests printed
//! is skipped unread, and no entity that a document declares is ever expanded or fetched.
//!
//! This crate is internal to Toki: its API may change in any release.

mod case;
mod encoding;
mod refusal;
mod scanner;
mod seconds;

use std::io::Read;

use quick_xml::{
    Reader,
    errors::Error,
    events::{BytesStart, Event},
};
use toki_model::{Result, TestRecord};

use self::{
    case::{Attributes, Case},
    refusal::{MAX_NAME_BYTES, invalid, name_too_long, too_deep, unreadable},
    scanner::Scanner,
};

/// Parses a report, and calls `each` with the suite's name and the record of every test case.
///
/// Elements may be nested `max_depth` deep. If this fails, discard the cases seen so far.
pub fn read(
    bytes: impl Read,
    max_depth: usize,
    each: impl FnMut(&str, &TestRecord) -> Result<()>,
) -> Result<()> {
    read_with_headers(bytes, max_depth, each).map(drop)
}

/// Does what [`read`] does, and returns whether any suite's header counts a failure or an error.
pub fn read_with_headers(
    bytes: impl Read,
    max_depth: usize,
    mut each: impl FnMut(&str, &TestRecord) -> Result<()>,
) -> Result<bool> {
    let mut counts_failure = false;
    let mut xml = Reader::from_reader(Scanner::new(bytes).map_err(|error| unreadable(&error))?);
    let (mut open, mut markup, mut has_root) = (Vec::<Element>::new(), Vec::new(), false);
    loop {
        let (line, event) = next_event(&mut xml, &mut markup, open.is_empty())?;
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            if open.len() >= max_depth {
                return Err(too_deep(line, max_depth));
            }
            let element = Element::open(tag, line, &mut open)?;
            counts_failure |= matches!(element, Element::Suite(_)) && has_failure_count(tag);
            open.push(element);
            has_root = true;
        }
        match event {
            Event::End(_) | Event::Empty(_) => {
                if let Some(Element::Case(case)) = open.pop() {
                    let (suite, record) = case.finish(open.iter().rev().find_map(Element::suite));
                    each(&suite, &record)?;
                }
            }
            Event::Eof if !has_root => return Err(invalid(line, "the file holds no XML element")),
            Event::Eof if open.is_empty() => return Ok(counts_failure),
            Event::Eof => return Err(invalid(line, "the file ends in the middle of the report")),
            _ => {}
        }
    }
}

/// Returns the name of the root element, if the bytes begin as XML of another kind than JUnit's.
pub fn other_root(bytes: impl Read) -> Option<String> {
    let (mut xml, mut markup) = (Reader::from_reader(Scanner::new(bytes).ok()?), Vec::new());
    loop {
        match next_event(&mut xml, &mut markup, true).ok()?.1 {
            Event::Start(root) | Event::Empty(root) => {
                let name = root.local_name();
                let is_junit = ["testsuites", "testsuite", "testcase"].contains(&name.as_ref());
                return (!is_junit).then(|| format!("{:.80}", name.as_ref()));
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// Reads the next piece of markup into `markup`, and returns it with its line. Text before it is an
/// error only `outside` every element.
fn next_event<'a>(
    xml: &mut Reader<Scanner<impl Read>>,
    markup: &'a mut Vec<u8>,
    outside: bool,
) -> Result<(u64, Event<'a>)> {
    if xml.get_mut().skip_to_markup(outside).map_err(|error| unreadable(&error))? {
        return Err(invalid(xml.get_ref().line(), "this is text, not XML"));
    }
    let line = xml.get_ref().line();
    markup.clear();
    let event = xml.read_event_into(markup).map_err(|error| match error {
        Error::Io(error) => unreadable(&error),
        Error::Syntax(cause) => invalid(line, cause),
        Error::IllFormed(cause) => invalid(line, cause),
        error => invalid(line, error),
    })?;
    Ok((line, event))
}

fn has_failure_count(header: &BytesStart<'_>) -> bool {
    let counts = ["failures", "errors"].map(|name| header.try_get_attribute(name).ok().flatten());
    counts.iter().flatten().any(|count| count.value.trim().parse::<u64>().is_ok_and(|it| it > 0))
}

/// An element whose end tag has not been read yet.
enum Element {
    /// A suite and its name. The name is left empty for `<testsuites>`, because there the attribute
    /// names the tool, not a suite.
    Suite(String),
    Case(Case),
    Other,
}

impl Element {
    /// Interprets the start tag at `line`, inside the `open` elements.
    fn open(tag: &BytesStart<'_>, line: u64, open: &mut [Self]) -> Result<Self> {
        // The XML parser keeps the name of every open element.
        if tag.name().as_ref().len() > MAX_NAME_BYTES {
            return Err(name_too_long(line, "an element's name"));
        }
        let name = tag.local_name();
        Ok(match (name.as_ref(), open.last_mut()) {
            ("testsuites", _) => Self::Suite(String::new()),
            ("testsuite", _) => Self::Suite(Attributes::of(tag, line)?.name.into_owned()),
            (root, None) => {
                let why = format!("the root is <{root:.80}>, not <testsuites> or <testsuite>");
                return Err(invalid(line, why));
            }
            ("testcase", _) => Self::Case(Case::new(Attributes::of(tag, line)?)),
            ("error" | "failure", Some(Self::Suite(_))) => Self::Case(Case::suite_error()),
            (child, Some(Self::Case(case))) => {
                case.add_child(child, tag, line)?;
                Self::Other
            }
            _ => Self::Other,
        })
    }

    fn suite(&self) -> Option<&str> {
        match self {
            Self::Suite(name) if !name.is_empty() => Some(name),
            _ => None,
        }
    }
}
