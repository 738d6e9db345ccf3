//! Parses the values of `toki.toml`.

use std::{fmt::Display, ops::Range, str::FromStr};

use toml::{Spanned, de::DeValue};

/// A mistake in the file.
pub(super) struct ParseError {
    /// The bytes of the text that it concerns.
    pub(super) at: Range<usize>,
    pub(super) message: String,
    pub(super) hint: String,
}

/// A value, with its place in the text.
pub(super) type Value<'a> = Spanned<DeValue<'a>>;

/// Parses a string or a number, as the command line would parse its text.
pub(super) fn parse_one<T: FromStr<Err: Display>>(value: &Value<'_>) -> Result<T, String> {
    let text = match value.get_ref() {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        other => {
            return Err(format!(
                "it takes text or a number, and this is of the type {}",
                other.type_str()
            ));
        }
    };
    text.parse().map_err(|error: T::Err| error.to_string())
}

/// Parses an array, or a single value as a list of one.
pub(super) fn parse_list<T: FromStr<Err: Display>>(value: &Value<'_>) -> Result<Vec<T>, String> {
    match value.get_ref() {
        DeValue::Array(items) => items.iter().map(parse_one).collect(),
        _ => parse_one(value).map(|only| vec![only]),
    }
}

pub(super) fn parse_bool(value: &Value<'_>) -> Result<bool, String> {
    value.get_ref().as_bool().ok_or_else(|| "it takes true or false, without quotes".to_owned())
}
