//! The `apply` and `fetch` tools, which bring a run's files into a checkout.

use std::path::{self, PathBuf};

use serde_json::{Value, json};
use toki_model::{IoContext, RequestId, Result, abridge};
use toki_run::RunEvent;

use super::tools::{ApplyArguments, FetchArguments, MAX_LISTED, PAGE_BYTES};
use crate::{connection::Connection, run_files::RunFiles};

/// Applies the run's changes, or returns them as a patch.
pub(super) async fn apply(
    connection: &Connection,
    id: RequestId,
    arguments: ApplyArguments,
) -> Result<Value> {
    let files = RunFiles::open(connection, id, &folder(arguments.directory)?).await?;
    let mut document = if arguments.diff {
        let preview = files.preview().await?;
        let text = String::from_utf8_lossy(&preview.diff);
        let (diff, cut) = (abridge(&text, PAGE_BYTES), text.len() > PAGE_BYTES);
        json!({ "diff": diff, "cut": cut, "conflicts": preview.conflicts })
    } else {
        let changes = files.apply().await?;
        changes.require_no_conflict()?;
        json!(changes)
    };
    document["hints"] = files.advice().await?.into();
    Ok(document)
}

/// Downloads files that the run left, and lists the first of them.
pub(super) async fn fetch(
    connection: &Connection,
    id: RequestId,
    arguments: FetchArguments,
) -> Result<Value> {
    let folder = folder(arguments.directory)?;
    let files = RunFiles::open(connection, id, &folder).await?;
    let mut warnings = Vec::new();
    let on_event = async |event| {
        if let RunEvent::Warning(warning) = event {
            warnings.push(warning.to_string());
        }
    };
    let mut fetched =
        files.fetch(&arguments.paths, arguments.out.map(|out| folder.join(out)), on_event).await?;
    let omitted = fetched.split_off(MAX_LISTED.min(fetched.len())).len();
    warnings.truncate(MAX_LISTED);
    Ok(json!({ "fetched": fetched, "omitted": omitted, "warnings": warnings }))
}

fn folder(directory: Option<PathBuf>) -> Result<PathBuf> {
    let directory = directory.unwrap_or_else(|| ".".into());
    path::absolute(&directory).at("find", &directory)
}
