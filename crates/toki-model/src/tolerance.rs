//! Reads answers and payloads that hold enum values from a newer Toki.
//!
//! The `Deserialize` implementations stay strict, so requests, workers' reports and stored state
//! refuse what they do not know. Only [`read_tolerantly`] accepts it: if the strict reading fails,
//! it rewrites the JSON by each type's [`Tolerant`] rule, and reads that.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A value that this release does not know, and so presumably comes from a newer one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownValue(String);

impl UnknownValue {
    /// The start of this type's message.
    pub(crate) const MESSAGE_START: &str = "a newer Toki wrote";

    /// Wraps the unknown text. Only its first 80 characters are kept.
    pub fn new(text: &str) -> Self {
        Self(text.chars().take(80).collect())
    }

    /// Returns the value of `json` if it is a string that the enum `T` does not know.
    pub fn of<T: DeserializeOwned>(json: &Value) -> Option<Self> {
        json.as_str().filter(|_| T::deserialize(json).is_err()).map(Self::new)
    }
}

impl fmt::Display for UnknownValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}, which this release does not know", Self::MESSAGE_START, self.0)
    }
}

/// A type that appears in answers or payloads, with its rule for values from a newer Toki.
///
/// A rule may replace an unknown value with the most cautious known one. If it fails instead, the
/// nearest enclosing `Option` becomes absent, or the nearest enclosing list leaves the entry out.
/// No rule may turn an unknown value into a pass.
pub trait Tolerant: DeserializeOwned {
    /// Rewrites the JSON of this type so that it holds only values that this release knows. It
    /// leaves JSON of the wrong shape alone, for `Deserialize` to refuse.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue>;

    /// Downgrades the field `name` of `object`, if it has one.
    fn downgrade_field(object: &mut Value, name: &str) -> Result<(), UnknownValue> {
        object.get_mut(name).map_or(Ok(()), Self::downgrade)
    }
}

impl Tolerant for () {
    fn downgrade(_: &mut Value) -> Result<(), UnknownValue> {
        Ok(())
    }
}

impl<T: Tolerant> Tolerant for Option<T> {
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if T::downgrade(json).is_err() {
            *json = Value::Null;
        }
        Ok(())
    }
}

impl<T: Tolerant> Tolerant for Vec<T> {
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if let Value::Array(entries) = json {
            entries.retain_mut(|entry| T::downgrade(entry).is_ok());
        }
        Ok(())
    }
}

/// Implements [`Tolerant`] for a struct, given the JSON name and type of each field that can hold an
/// enum value, and then the types that are flattened into it. A set is given as a `Vec`.
#[doc(hidden)]
#[macro_export]
macro_rules! tolerant {
    ($type:ty { $($name:literal: $field:ty),* $(,)? } $(flatten($($flat:ty),+))?) => {
        impl $crate::Tolerant for $type {
            fn downgrade(_json: &mut serde_json::Value) -> Result<(), $crate::UnknownValue> {
                $(<$field as $crate::Tolerant>::downgrade_field(_json, $name)?;)*
                $($(<$flat as $crate::Tolerant>::downgrade(_json)?;)+)?
                Ok(())
            }
        }
    };
}

/// The reason why [`read_tolerantly`] failed.
#[derive(Debug)]
pub enum ReadError {
    /// The bytes are not JSON of the expected shape.
    Malformed(serde_json::Error),
    /// They hold an unknown value that can be neither replaced nor left out.
    Unknown(UnknownValue),
}

/// Reads an answer or payload, ignoring unknown fields and downgrading unknown values.
pub fn read_tolerantly<T: Tolerant>(bytes: &[u8]) -> Result<T, ReadError> {
    serde_json::from_slice(bytes).or_else(|error| match downgraded(bytes, T::downgrade)? {
        Some(bytes) => serde_json::from_slice(&bytes).map_err(ReadError::Malformed),
        None => Err(ReadError::Malformed(error)),
    })
}

/// Applies `downgrade` to the JSON in `bytes`. Returns `None` if that changes nothing.
fn downgraded(
    bytes: &[u8],
    downgrade: fn(&mut Value) -> Result<(), UnknownValue>,
) -> Result<Option<Vec<u8>>, ReadError> {
    let original: Value = serde_json::from_slice(bytes).map_err(ReadError::Malformed)?;
    let mut json = original.clone();
    downgrade(&mut json).map_err(ReadError::Unknown)?;
    Ok((json != original).then(|| json.to_string().into_bytes()))
}

/// Returns the entries of a JSON array, or none if `json` is anything else.
pub(crate) fn entries(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}
