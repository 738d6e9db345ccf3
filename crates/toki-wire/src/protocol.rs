//! Negotiation of the protocol version, and the reading of requests and of answers.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use toki_model::{Code, Malformed, Problem, ReadError, Result, Tolerant, read_tolerantly};

/// The header in which a client states its [`Protocols`].
pub const PROTOCOL_HEADER: &str = "toki-protocol";

/// The range of protocol versions that a process speaks, written `MIN-MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protocols {
    /// The oldest version.
    pub min: u32,
    /// The newest version.
    pub max: u32,
}

impl Protocols {
    /// The versions that this release speaks. Version 2 adds the options of a submission and of a report.
    pub const OURS: Self = Self { min: 1, max: 2 };

    /// Returns the newest version that this coordinator shares with a peer that speaks this range.
    /// `peer` names the other side in the error, such as "worker".
    pub fn negotiate(self, peer: &str) -> Result<u32> {
        let ours = Self::OURS;
        let newest = self.max.min(ours.max);
        if newest >= self.min.max(ours.min) {
            return Ok(newest);
        }
        let older = if self.max < ours.min { peer } else { "coordinator" };
        Err(Problem::new(
            Code::VersionUnsupported,
            format!("the {peer} speaks protocol {self} and the coordinator {ours}"),
            format!("upgrade Toki on the {older}"),
        ))
    }
}

impl fmt::Display for Protocols {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.min, self.max)
    }
}

impl FromStr for Protocols {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        (text.split_once('-'))
            .and_then(|(min, max)| Some(Self { min: min.parse().ok()?, max: max.parse().ok()? }))
            .ok_or_else(|| Malformed::new(text, "a range of protocol versions, such as 1-2"))
    }
}

/// Reads JSON, and refuses an unknown field or value at any depth.
pub fn read_strictly<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let invalid = |why: String| {
        Problem::new(
            Code::InvalidRequest,
            format!("the body cannot be read: {why}"),
            "correct it; a field from a newer Toki needs a newer coordinator and worker",
        )
    };
    let mut unknown = None;
    let mut reader = serde_json::Deserializer::from_slice(json);
    let value = serde_ignored::deserialize(&mut reader, |path| {
        unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    })
    .and_then(|value| reader.end().map(|()| value))
    .map_err(|error| invalid(error.to_string()))?;
    match unknown {
        Some(path) => Err(invalid(format!("unknown field `{path}`"))),
        None => Ok(value),
    }
}

/// Reads a coordinator's answer, accepting fields and values from a newer Toki.
pub fn read_answer<T: Tolerant>(json: &[u8]) -> Result<T> {
    read_tolerantly(json).map_err(unreadable_answer)
}

/// Reads an answer that is a list. Returns its entries, and how many were left out because they hold
/// a value from a newer Toki that has no substitute.
///
/// Each entry is read from its own bytes, so a raw payload within one stays exactly as it was sent.
pub fn read_list_answer<T: Tolerant>(json: &[u8]) -> Result<(Vec<T>, usize)> {
    let all: Vec<&RawValue> = serde_json::from_slice(json)
        .map_err(|error| unreadable_answer(ReadError::Malformed(error)))?;
    let mut known = Vec::with_capacity(all.len());
    for entry in &all {
        match read_tolerantly(entry.get().as_bytes()) {
            Ok(entry) => known.push(entry),
            Err(ReadError::Unknown(_)) => {}
            Err(malformed) => return Err(unreadable_answer(malformed)),
        }
    }
    let omitted = all.len() - known.len();
    Ok((known, omitted))
}

fn unreadable_answer(error: ReadError) -> Problem {
    match error {
        ReadError::Unknown(unknown) => Problem::unknown_value(&unknown),
        ReadError::Malformed(error) => Problem::new(
            Code::VersionUnsupported,
            format!("the coordinator's answer cannot be read: {error}"),
            "run the same or adjacent releases of Toki on both sides",
        ),
    }
}

#[cfg(test)]
mod tests {
    use toki_model::{Platform, WithOptions};

    use super::*;

    #[test]
    fn a_refusal_names_the_side_to_upgrade() {
        assert_eq!(Protocols { min: 1, max: 9 }.negotiate("worker"), Ok(Protocols::OURS.max));
        assert_eq!(Protocols { min: 1, max: 1 }.negotiate("worker"), Ok(1));
        let hint = |min, max| Protocols { min, max }.negotiate("worker").unwrap_err().hint;
        assert_eq!(hint(0, 0), "upgrade Toki on the worker");
        assert_eq!(hint(8, 9), "upgrade Toki on the coordinator");
    }

    #[test]
    fn an_unknown_field_is_refused_even_where_its_type_would_ignore_it() {
        let json = br#"[{"os":"linux","arch":"x86_64","libc":"musl"}]"#;
        let problem = read_strictly::<Vec<Platform>>(json).unwrap_err();
        assert_eq!(problem.message, "the body cannot be read: unknown field `0.libc`");
    }

    #[test]
    fn options_are_read_beside_their_struct_and_hide_no_unknown_field() {
        let read = |fields: &str| {
            read_strictly::<WithOptions<Platform>>(
                format!(r#"{{"os":"linux",{fields}}}"#).as_bytes(),
            )
        };
        let kept = read(r#""options":{"keep":["cache"]},"arch":"x86_64""#).unwrap();
        assert_eq!((kept.base.to_string().as_str(), kept.options.keep.len()), ("linux-x86_64", 1));
        for (fields, fault) in [
            (r#""arch":"x86_64","options":{},"libc":"musl""#, "unknown field `libc`"),
            (r#""arch":"x86_64","options":{"newer":1}"#, "unknown field `newer`"),
            (r#""arch":"x86_64","options":{},"options":{}"#, "duplicate field `options`"),
        ] {
            assert!(read(fields).unwrap_err().message.contains(fault), "{fields}");
        }
    }
}
