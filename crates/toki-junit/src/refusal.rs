//! The reasons for which a report is refused, and the limits that bound the parser's memory.

use std::{fmt::Display, io};

use toki_model::{Code, Problem};

/// The most bytes of one tag with its attributes, or of a declaration. Some tools put a failure's
/// whole message in an attribute.
pub(crate) const MAX_MARKUP_BYTES: usize = 16 << 20;
/// The most bytes of an element's name, and of an attribute that the parser uses.
pub(crate) const MAX_NAME_BYTES: usize = 64 << 10;
/// The most earlier tries of one case.
pub(crate) const MAX_RETRIES: usize = 10_000;

pub(crate) fn invalid(line: u64, why: impl Display) -> Problem {
    Problem::new(
        Code::InvalidReport,
        format!("line {line}: {:.300}", why.to_string()),
        "send a whole JUnit XML report; a runner that was killed may have left only part of one",
    )
}

/// Converts a read error. If the reader failed with a [`Problem`], that is returned unchanged.
pub(crate) fn unreadable(error: &io::Error) -> Problem {
    let own = error.get_ref().and_then(|inner| inner.downcast_ref::<Problem>());
    own.cloned().unwrap_or_else(|| Problem::io("read", "the report".as_ref(), error))
}

pub(crate) fn markup_too_long(line: u64) -> Problem {
    let why = format!("a tag or declaration is longer than {} MiB", MAX_MARKUP_BYTES >> 20);
    too_large(line, why, "shorten the test's name or the failure's message there")
}

pub(crate) fn name_too_long(line: u64, what: &str) -> Problem {
    let why = format!("{what} is longer than {} KiB", MAX_NAME_BYTES >> 10);
    too_large(line, why, "shorten it; a parameter's value in a test's name is a common cause")
}

pub(crate) fn too_many_retries(line: u64) -> Problem {
    let why = format!("a test case has more than {MAX_RETRIES} retries");
    too_large(line, why, "have the runner retry less often")
}

pub(crate) fn too_deep(line: u64, max_depth: usize) -> Problem {
    let why = format!("elements are nested more than {max_depth} deep");
    too_large(line, why, "flatten the report, or raise `toki coordinator --max-report-depth`")
}

fn too_large(line: u64, why: impl Display, hint: &str) -> Problem {
    Problem::new(Code::ReportTooLarge, format!("line {line}: {why}"), hint)
}
