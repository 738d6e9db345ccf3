//! Writes the payloads' JSON Schemas and the API's OpenAPI document from the code.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use toki_model::Schema;

use crate::{cargo::build_toki, tools::output, workspace_root};

/// The OpenAPI document. A test of `toki`, which has the executable, checks that it is current.
pub(crate) const OPENAPI: &str = "schemas/openapi.json";

pub(crate) fn run() -> Result<()> {
    let api = output(Command::new(build_toki()?).arg("openapi"))?;
    for (path, text) in files().chain([(workspace_root().join(OPENAPI), api + "\n")]) {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Returns the path and the current text of each payload's schema.
fn files() -> impl Iterator<Item = (PathBuf, String)> {
    Schema::ALL.iter().map(|kind| {
        let path = workspace_root().join(format!("schemas/{kind}.v1.json"));
        (path, format!("{:#}\n", kind.json_schema().as_value()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_schemas_are_current() {
        for (path, text) in files() {
            let is_current = fs::read_to_string(&path).unwrap().lines().eq(text.lines());
            assert!(is_current, "{} is stale; run `cargo xtask schemas`", path.display());
        }
    }
}
