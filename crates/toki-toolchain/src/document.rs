//! Reads the TOML files that people write, with errors that name the file and line.

use std::{fmt::Display, fs, io, path::Path};

use serde::{Deserialize, de::DeserializeOwned};
use toki_model::{Code, IoContext, Problem, Result, decode_text};

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).at("read", path),
    }
}

/// A file's `version` key alone, which is read first so that a newer format is recognised.
#[derive(Deserialize)]
pub(crate) struct Versioned {
    pub(crate) version: u32,
}

/// The decoded text of a TOML file, with its name for error messages.
pub(crate) struct TomlFile<'a> {
    name: &'a Path,
    pub(crate) text: String,
}

impl<'a> TomlFile<'a> {
    pub(crate) fn new(name: &'a Path, bytes: &[u8]) -> Result<Self> {
        let text = decode_text(bytes).map_err(|why| invalid(name, why, "save it as UTF-8"))?;
        Ok(Self { name, text })
    }

    /// Deserialises the file. For an unknown key, the error suggests the most similar known one.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let before = error.span().and_then(|span| self.text.get(..span.start));
            let line = before.unwrap_or_default().split('\n').count();
            let why = error.message().trim_end().replace("unknown field", "unknown key");
            let hint = match nearest_key(&why) {
                Some(key) => format!("the nearest key is `{key}`"),
                None => "correct that line".to_owned(),
            };
            self.invalid(format_args!("line {line}: {why}"), hint)
        })
    }

    /// Returns an `invalid_configuration` problem that names this file.
    pub(crate) fn invalid(&self, why: impl Display, hint: impl Into<String>) -> Problem {
        invalid(self.name, why, hint)
    }
}

fn invalid(name: &Path, why: impl Display, hint: impl Into<String>) -> Problem {
    Problem::new(Code::InvalidConfiguration, format!("{}: {why}", name.display()), hint)
}

/// Returns the known key that is most like the unknown one. Serde's `message` quotes the unknown
/// key first, and then each known one.
fn nearest_key(message: &str) -> Option<&str> {
    let mut quoted = message.strip_prefix("unknown key ")?.split('`').skip(1).step_by(2);
    let typed = quoted.next()?.to_lowercase();
    quoted.min_by_key(|known| strsim::damerau_levenshtein(&typed, known))
}
