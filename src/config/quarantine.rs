//! Reads the `[[quarantine]]` tables of `toki.toml`.

use toki_model::{QuarantineEntry, TestId};
use toml::de::DeValue;

use super::value::{ParseError, Value, parse_one};
use crate::cli::nearest;

const FIELDS: [&str; 4] = ["suite", "name", "reason", "until"];

/// Parses an array of entries, or a single one.
pub(super) fn parse(value: &Value<'_>) -> Result<Vec<QuarantineEntry>, ParseError> {
    let DeValue::Array(entries) = value.get_ref() else { return Ok(vec![parse_entry(value)?]) };
    let mut read = Vec::<QuarantineEntry>::new();
    for entry in entries {
        let next = parse_entry(entry)?;
        if read.iter().any(|it| it.test == next.test) {
            let message = format!("`quarantine` has {:?} twice", next.test.to_string());
            return Err(ParseError {
                at: entry.span(),
                message,
                hint: "remove one of the entries".to_owned(),
            });
        }
        read.push(next);
    }
    Ok(read)
}

fn parse_entry(entry: &Value<'_>) -> Result<QuarantineEntry, ParseError> {
    let unusable = |at: &Value<'_>, why: String, hint: &str| ParseError {
        at: at.span(),
        message: format!("`quarantine` cannot be used: {why}"),
        hint: hint.to_owned(),
    };
    let shape = "give each test a [[quarantine]] table with `suite` and `name`, as `toki tests list` prints them";
    let DeValue::Table(fields) = entry.get_ref() else {
        return Err(unusable(entry, "an entry is not a table".to_owned(), shape));
    };
    let mut read = QuarantineEntry::new(TestId::new("", ""));
    for (key, value) in fields {
        let text = || parse_one::<String>(value);
        let set = match (key.get_ref().as_ref(), value.get_ref()) {
            ("suite", _) => text().map(|it| read.test.suite = it),
            ("name", _) => text().map(|it| read.test.name = it),
            ("reason", _) => text().map(|it| read.reason = Some(it)),
            ("until", DeValue::Datetime(day)) => day
                .to_string()
                .parse()
                .map(|it| read.until = Some(it))
                .map_err(|error| format!("{error}")),
            ("until", _) => parse_one(value).map(|it| read.until = Some(it)),
            (other, _) => {
                let hint = format!(
                    "the nearest known one is `{}`; a key of the whole file must stand above the first table",
                    nearest(other, FIELDS.into_iter()).0
                );
                return Err(unusable(
                    value,
                    format!("an entry has the unknown key {other:?}"),
                    &hint,
                ));
            }
        };
        set.map_err(|why| unusable(value, format!("`{}`: {why}", key.get_ref()), "correct it"))?;
    }
    if read.test.suite.trim().is_empty() || read.test.name.trim().is_empty() {
        return Err(unusable(entry, "an entry lacks `suite` or `name`".to_owned(), shape));
    }
    Ok(read)
}

#[cfg(test)]
mod tests {
    use super::super::Config;

    #[test]
    fn a_date_may_be_quoted_and_a_mistake_is_named() {
        let parse = |fields: &str| Config::parse(&format!("[[quarantine]]\nsuite = 's'\n{fields}"));
        for until in ["2030-01-31", "'2030-01-31'"] {
            let entry =
                parse(&format!("name = 't'\nuntil = {until}")).ok().unwrap().quarantine.remove(0);
            assert_eq!(format!("{} {}", entry.test, entry.until.unwrap()), "s t 2030-01-31");
        }
        for (fields, said) in [
            ("reason = 'x'", "lacks `suite` or `name`"),
            ("name = 't'\n[[quarantine]]\nsuite = 's'\nname = 't'", "\"s t\" twice"),
            ("nmae = 't'", "unknown key \"nmae\""),
            ("name = 't'\nuntil = '31/01/2030'", "a date such as 2026-03-01"),
            ("name = 't'\nuntil = 2030-01-31T10:00:00", "a date such as 2026-03-01"),
        ] {
            let message = parse(fields).unwrap_err().message;
            assert!(message.contains(said), "{message}");
        }
    }
}
