//! Checks a run's JSON summary, and reports a scenario that has passed.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Checks the values at these JSON pointers.
pub(super) fn expect<T: Into<Value> + Copy>(summary: &Value, fields: &[(&str, T)]) -> Result<()> {
    for &(field, expected) in fields {
        let expected = expected.into();
        ensure!(
            summary.pointer(field) == Some(&expected),
            "{field} is not {expected} in {summary:#}"
        );
    }
    Ok(())
}

pub(super) fn report_pass(what: &str) {
    println!("toki.exe: {what} ... ok");
}
