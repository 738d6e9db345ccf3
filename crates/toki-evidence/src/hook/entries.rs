//! What the hooks write in the journal.

use std::{
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Instant,
};

use serde::{Deserialize, Serialize};
use toki_model::{NotRun, Portion, ReadSet, SuiteConditions};

use crate::{
    journal::Journal,
    libtest::{Listing, LogLine, Schedule},
    records::Gap,
};

/// An entry under `cargo test`. The suites of one journal run one at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum BinaryEntry {
    /// The suite of this name runs later, with a journal of its own.
    Queued(String),
    /// A suite does not run. It has this test binary, unless it is one of doctests.
    LeftOut(NotRun, Option<PathBuf>),
    /// This much of a suite is the shard's. If that is nothing, the suite does not begin.
    Portion(String, Portion, Option<PathBuf>),
    Begun(Begun),
    Line(LogLine),
    Ended(Ended),
    Gap(Gap),
}

/// The start of a suite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Begun {
    pub(crate) suite: String,
    /// None for doctests.
    pub(crate) executable: Option<PathBuf>,
    /// The target's name, if it has `harness = false`.
    pub(crate) own_harness: Option<String>,
    pub(crate) schedule: Schedule,
    /// The words that describe how it was built and started.
    pub(crate) start: Vec<String>,
    pub(crate) source: Source,
    /// Whether its own arguments may leave tests out.
    pub(crate) is_filtered: bool,
    /// How many of its tests `--failed` leaves out.
    pub(crate) passed_before: usize,
    /// Why `--changed` does not leave it out.
    pub(crate) why_ran: Option<String>,
}

/// Where a suite's results come from, with its tests if they were listed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// libtest's log, whose lines follow in the journal.
    Log(Option<Vec<String>>),
    /// What the suite prints between two [markers](output_marker).
    Output(Option<Listing>),
    ExitStatus,
    Nothing(Gap),
}

/// The end of a suite.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) success: bool,
    pub(crate) signalled: bool,
    pub(crate) code: Option<i32>,
    /// The exit status in words.
    pub(crate) status: String,
    pub(crate) duration_us: u64,
    /// How many lines of the log came before.
    pub(crate) lines: usize,
    /// None unless the suite was observed.
    pub(crate) inputs: Option<Inputs>,
}

/// All that a suite depended on, or why that is not known.
pub(crate) type Inputs = Result<(SuiteConditions, ReadSet), String>;

/// Returns the journal of the suite with this place in the queue.
pub(crate) fn queued_journal(folder: &Path, place: usize) -> Journal {
    Journal::at(folder.join(format!("journal-{place}.jsonl")))
}

/// Returns the bytes that a hook prints before and after a suite that is judged by its output. They
/// hold the random name of the hooks' folder, so a Toki that a test starts has others.
pub(crate) fn output_marker(folder: &Path) -> Vec<u8> {
    [b"\x1e", folder.file_name().unwrap_or_default().as_encoded_bytes(), b"\x1f"].concat()
}

impl Ended {
    pub(super) fn new(status: ExitStatus, started: Instant, lines: usize) -> Self {
        Self {
            success: status.success(),
            signalled: status.code().is_none(),
            code: status.code(),
            status: status.to_string(),
            duration_us: micros_since(started),
            lines,
            inputs: None,
        }
    }
}

pub(crate) fn micros_since(start: Instant) -> u64 {
    start.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
}
