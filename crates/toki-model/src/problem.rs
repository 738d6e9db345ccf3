//! The error type that users see: what failed and why, a stable code, and what to do next.

use std::{fmt, io, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Code, UnknownValue, tolerant};

/// A result whose error is a [`Problem`] unless stated otherwise.
pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// An error, with a stable code for programs and a message and hint for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The kind of error. A newer Toki may add codes.
    pub code: Code,
    /// What failed and why. Lines after the first are details.
    pub message: String,
    /// What to do next.
    pub hint: String,
}

tolerant!(Problem {});

impl Problem {
    /// Creates a problem from its code, what failed and why, and what to do next.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// Creates the problem for a broken invariant, which is a bug in Toki.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Code::Internal, message.to_string(), "this is a bug in Toki; please report it")
    }

    /// Creates the problem for a value from a newer Toki that cannot be read.
    #[doc(hidden)]
    pub fn unknown_value(unknown: &UnknownValue) -> Self {
        Self::new(Code::VersionUnsupported, unknown.to_string(), "upgrade Toki")
    }

    /// Creates the problem for a failure to `verb` the file at `path`. A full disk gets its own code.
    pub fn io(verb: &str, path: &Path, error: &io::Error) -> Self {
        let message = format!("cannot {verb} {}: {error}", path.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(Code::DiskFull, message, "free some space on that disk and try again")
            }
            _ => Self::new(
                Code::Io,
                message,
                "check that the path exists and that this user may use it",
            ),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Problem {}

/// Adds the operation and the path to a file error: `fs::read(&path).at("read", &path)?`.
pub trait IoContext<T> {
    /// Turns an error into a problem that reads "cannot `verb` `path`: …".
    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Problem::io(verb, path.as_ref(), &error))
    }
}
