//! Parsers for the values that both the command line and `toki.toml` take.

use std::{str::FromStr, time::Duration};

use toki_model::{Capability, CommandPrefix, MAX_SHARDS, Malformed, RelativePath, kept_path};

/// A value of `toki worker --allow`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    /// `nextest`, `doc` or `fmt`.
    Capability(Capability),
    /// A command's first words. A single word must name an installed program, or it may be a misspelling.
    Custom(CommandPrefix),
}

impl FromStr for Allowance {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.parse::<Capability>() {
            Err(_) if text.split_whitespace().count() > 1 || which::which(text).is_ok() => {
                text.parse().map(Self::Custom)
            }
            Ok(capability) if capability != Capability::Gin => Ok(Self::Capability(capability)),
            _ => Err(Malformed::new(
                text,
                "nextest, doc, fmt, a program on the PATH, or a command's first words, such as 'cargo xtask'",
            )),
        }
    }
}

/// A positive duration, such as `90s` or `10m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span(pub(crate) Duration);

impl FromStr for Span {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);
        (humantime::parse_duration(text).ok())
            .filter(|duration| (Duration::from_millis(1)..CENTURY).contains(duration))
            .map(Self)
            .ok_or_else(|| Malformed::new(text, "a length of time above zero, such as 90s or 10m"))
    }
}

/// A positive number of bytes, such as `512MiB` or `2G`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(pub(crate) u64);

impl FromStr for Size {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        (text.parse().ok())
            .map(|bytesize::ByteSize(bytes)| Self(bytes))
            .filter(|size| size.0 > 0)
            .ok_or_else(|| Malformed::new(text, "a size above zero, such as 512MiB or 2GB"))
    }
}

/// A number of processors, in thousandths: `0.5` parses to 500.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cpus(pub(crate) u32);

impl FromStr for Cpus {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        (text.parse::<f64>().ok())
            .filter(|cpus| (0.01..=100_000.0).contains(cpus))
            .map(|cpus| Self((cpus * 1000.0).round() as u32))
            .ok_or_else(|| Malformed::new(text, "a number of processors, such as 4 or 0.5"))
    }
}

/// A number of shards, of which 1 means that the run is not sharded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shards(pub(crate) u32);

impl FromStr for Shards {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        (text.parse().ok())
            .filter(|shards| (1..=MAX_SHARDS).contains(shards))
            .map(Self)
            .ok_or_else(|| Malformed::new(text, "a whole number of workers from 1 to 64"))
    }
}

/// A path that a warm workspace keeps, from the repository's root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeptPath(pub(crate) RelativePath);

impl FromStr for KeptPath {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        kept_path(text).map(Self)
    }
}

/// A setting that is `on` or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switch {
    On,
    Off,
}

impl FromStr for Switch {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text {
            "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            _ => Err(Malformed::new(text, "on or off")),
        }
    }
}

/// Returns the known word most similar to `typed`, and whether `typed` is likely a typo of it.
pub(crate) fn nearest<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> (&'a str, bool) {
    let typed = typed.to_lowercase();
    let scored =
        known.into_iter().map(|word| (word, strsim::normalized_damerau_levenshtein(&typed, word)));
    let (word, score) = scored.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    (word, score > 0.6)
}
