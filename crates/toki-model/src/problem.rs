//! The one error that users see: what failed and why, a stable code, and what to do next.

use std::{fmt, io, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Code;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub code: Code,
    /// What failed and why. Lines after the first are details.
    pub message: String,
    /// The next step.
    pub hint: String,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// A broken invariant: Toki's fault.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new(Code::Internal, message.to_string(), "this is a bug in Toki; please report it")
    }

    /// A failed attempt to `verb` the file at `path`. A full disk gets its own code.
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

/// Makes file errors name the file: `fs::read(&path).at("read", &path)?`.
pub trait IoContext<T> {
    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Problem::io(verb, path.as_ref(), &error))
    }
}
