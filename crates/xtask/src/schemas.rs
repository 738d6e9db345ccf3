//! Writes the payloads' JSON Schemas and the API's OpenAPI document from the code.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use toki_model::Schema;

use crate::{
    tools::{Built, output},
    workspace_root,
};

/// The tests of `toki` keep it current, since only they have the coordinator built.
pub(crate) const OPENAPI: &str = "schemas/openapi.json";

pub(crate) fn run() -> Result<()> {
    let api = output(Command::new(build_toki()?).arg("openapi"))?;
    files().chain([(workspace_root().join(OPENAPI), api + "\n")]).try_for_each(|(path, text)| {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    })
}

pub(crate) fn build_toki() -> Result<PathBuf> {
    let built = Built::by(Command::new(env!("CARGO")).args(["build", "--package", "toki"]))?;
    Ok(built.executable("toki")?.to_owned())
}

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
