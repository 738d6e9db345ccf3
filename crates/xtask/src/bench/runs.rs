//! Timed runs of Cargo: what each compiled, and what Toki's summaries say of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    process::Command,
};

use anyhow::Result;
use serde_json::Value;

use super::{process::time_with_stderr, table::Samples};

/// The fields of a summary's `timingsMs`.
pub(super) const PHASES: [&str; 5] = ["snapshot", "queued", "prepare", "command", "publish"];

/// A way to run Cargo.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tool {
    Toki,
    Local,
    Mbx,
    Nextest,
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Toki => "Toki",
            Self::Local => "local Cargo",
            Self::Mbx => "mbx",
            Self::Nextest => "nextest",
        })
    }
}

/// One successful run.
pub(super) struct Run {
    pub(super) ms: f64,
    /// The packages that Cargo said it compiled. With mbx they include those found in its cache.
    pub(super) compiled: BTreeSet<String>,
    /// Toki's summary, or null.
    pub(super) summary: Value,
}

impl Run {
    /// Times a command that must succeed.
    pub(super) fn of(command: &mut Command) -> Result<Self> {
        let (ms, stderr) = time_with_stderr(command)?;
        Ok(Self { ms, compiled: compiled_packages(&stderr), summary: Value::Null })
    }
}

/// Each tool's runs of one case, in order.
#[derive(Default)]
pub(super) struct Runs(pub(super) BTreeMap<Tool, Vec<Run>>);

impl Runs {
    pub(super) fn push(&mut self, tool: Tool, run: Run) {
        self.0.entry(tool).or_default().push(run);
    }

    pub(super) fn of(&self, tool: Tool) -> &[Run] {
        self.0.get(&tool).map_or(&[], Vec::as_slice)
    }

    /// Returns each tool's times in milliseconds.
    pub(super) fn times(&self) -> BTreeMap<Tool, Samples> {
        let times = |runs: &[Run]| Samples(runs.iter().map(|run| run.ms).collect());
        self.0.iter().map(|(tool, runs)| (*tool, times(runs))).collect()
    }

    /// Returns Toki's summaries.
    pub(super) fn summaries(&self) -> impl Iterator<Item = &Value> + Clone {
        self.of(Tool::Toki).iter().map(|run| &run.summary)
    }
}

/// Returns the milliseconds that each of the summaries gives for a phase.
pub(super) fn phase_times<'a>(summaries: impl Iterator<Item = &'a Value>, phase: &str) -> Samples {
    Samples(summaries.map(|it| it["timingsMs"][phase].as_f64().unwrap_or(f64::NAN)).collect())
}

/// Returns the name and version of each package in Cargo's progress lines.
fn compiled_packages(stderr: &str) -> BTreeSet<String> {
    let package = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["Compiling" | "Checking", name, version, ..] => Some(format!("{name} {version}")),
        _ => None,
    };
    stderr.lines().filter_map(package).collect()
}
