//! The `failures` tool: pages through all of a run's failures, of which its summary has the first.

use serde_json::{Value, json};
use toki_model::{RequestId, Result, largest_fitting};
use toki_run::RunHandle;

use super::tools::PAGE_BYTES;
use crate::{
    connection::Connection,
    failures::{Entry, FailureReport, log_command},
};

/// Returns the page that starts at entry `from`, counted from 0. It holds at least one entry, if
/// there is any, and shortens only an entry that is longer than a page.
pub(super) async fn page(connection: &Connection, id: &RequestId, from: usize) -> Result<Value> {
    let mut report = FailureReport::of(&RunHandle::new(connection, id.clone()).receipt().await?);
    let size = |entry: &Entry| json!(entry).to_string().len();
    let shortened = |entry: &Entry| {
        entry.abridged(largest_fitting(PAGE_BYTES, |limit| {
            size(&entry.abridged(limit)) <= PAGE_BYTES
        }))
    };
    let mut bytes = 0;
    let fits = |entry: &Entry| {
        let is_first = bytes == 0;
        bytes += size(entry);
        is_first || bytes <= PAGE_BYTES
    };
    report.failures = report.failures.iter().skip(from).map(shortened).take_while(fits).collect();
    if report.failures.iter().any(|entry| entry.cut) {
        report.more = Some(log_command(id));
    }
    if from > 0 {
        report.not_run.clear();
    }
    let mut page = json!(report);
    page["next"] = Some(from + report.failures.len()).filter(|&next| next < report.total).into();
    Ok(page)
}
