//! Agreeing on a protocol version, and reading without dropping anything.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toki_model::{Code, Malformed, Problem, Result};

/// The header in which a client states its [`Protocols`].
pub const PROTOCOL_HEADER: &str = "toki-protocol";

/// The protocol versions that a process speaks, written `MIN-MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protocols {
    pub min: u32,
    pub max: u32,
}

impl Protocols {
    pub const OURS: Self = Self { min: 1, max: 1 };

    /// The newest version that the coordinator shares with a `peer` that speaks these.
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

/// Reads JSON, and refuses an unknown field at any depth.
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
    unknown.map_or(Ok(value), |path| Err(invalid(format!("unknown field `{path}`"))))
}

#[cfg(test)]
mod tests {
    use toki_model::Platform;

    use super::*;

    #[test]
    fn a_refusal_names_the_side_to_upgrade() {
        assert_eq!(Protocols { min: 1, max: 2 }.negotiate("worker"), Ok(1));
        let hint = |min, max| Protocols { min, max }.negotiate("worker").unwrap_err().hint;
        assert_eq!(hint(0, 0), "upgrade Toki on the worker");
        assert_eq!(hint(2, 3), "upgrade Toki on the coordinator");
    }

    #[test]
    fn an_unknown_field_is_refused_even_where_its_type_would_ignore_it() {
        let json = br#"[{"os":"linux","arch":"x86_64","libc":"musl"}]"#;
        let problem = read_strictly::<Vec<Platform>>(json).unwrap_err();
        assert_eq!(problem.message, "the body cannot be read: unknown field `0.libc`");
    }
}
