//! What the hooks write in the journal.

use std::{path::PathBuf, process::ExitStatus, time::Instant};

use serde::{Deserialize, Serialize};
use toki_model::{TestId, TestOutcome};

use crate::{
    libtest::{LogLine, Schedule},
    records::Gap,
};

/// Under `cargo test`, which runs one binary at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum BinaryEntry {
    Begun(Begun),
    Line(LogLine),
    Ended(Ended),
    Gap(Gap),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Begun {
    pub(crate) suite: String,
    /// None for doctests.
    pub(crate) executable: Option<PathBuf>,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Only doctests may come without a list.
    Libtest { listed: Option<Vec<String>>, schedule: Schedule },
    /// A target with its own harness.
    Opaque { name: String, filtered: bool },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub(crate) success: bool,
    pub(crate) signalled: bool,
    /// The exit status in words.
    pub(crate) status: String,
    pub(crate) duration_us: u64,
    /// How many lines of the log came before.
    pub(crate) lines: usize,
}

impl Ended {
    pub(super) fn new(status: ExitStatus, started: Instant, lines: usize) -> Self {
        Self {
            success: status.success(),
            signalled: status.code().is_none(),
            status: status.to_string(),
            duration_us: micros_since(started),
            lines,
        }
    }
}

/// Under nextest, which runs many tests at a time, each in its own process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum TryEntry {
    /// A binary's tests, or only its ignored ones.
    Listed {
        suite: String,
        names: Vec<String>,
        ignored: bool,
    },
    Begun {
        test: TestId,
        process: u32,
    },
    Ended {
        test: TestId,
        outcome: TestOutcome,
        duration_us: u64,
        output: Option<String>,
    },
    Gap(Gap),
}

pub(super) fn micros_since(start: Instant) -> u64 {
    start.elapsed().as_micros().try_into().unwrap_or(u64::MAX)
}
