//! Writes the published JSON Schemas from the payloads' types.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use toki_model::Schema;

use crate::workspace_root;

pub(crate) fn run() -> Result<()> {
    files().try_for_each(|(path, text)| {
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    })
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
