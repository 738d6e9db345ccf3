//! The `failures` tool: pages through all of a run's failures, of which its summary has the first.

use serde_json::{Value, json};
use toki_model::{Level, RequestId, Result, TestOutcome, TestRun, abridge};
use toki_run::RunHandle;

use super::tools::PAGE_BYTES;
use crate::connection::Connection;

/// The most bytes of one test's output or one compiler message.
const MAX_TEXT: usize = PAGE_BYTES / 3;
/// The most bytes of a suite's or a test's name.
const MAX_NAME: usize = 500;

/// Returns the page that starts at entry `from`, counted from 0. It holds at least one entry, if
/// there is any.
pub(super) async fn page(connection: &Connection, id: &RequestId, from: usize) -> Result<Value> {
    let evidence = RunHandle::new(connection, id.clone()).payload().await?.evidence;

    let diagnostics = |level: Level| {
        evidence.diagnostics.iter().filter(move |it| it.level == level).map(move |it| {
            let message = abridge(&it.message, MAX_TEXT);
            json!({ "kind": level, "file": it.file, "line": it.line, "message": message })
        })
    };
    let tests = |outcome: TestOutcome| {
        let records = evidence.run.iter().flat_map(TestRun::records);
        records.filter(move |(_, test)| test.outcome == outcome).map(move |(suite, test)| {
            let output = test.output.as_deref().map(|output| abridge(output, MAX_TEXT));
            let [suite, name] = [suite, &test.name].map(|name| abridge(name, MAX_NAME));
            json!({ "kind": outcome, "suite": suite, "name": name, "output": output })
        })
    };
    let all: Vec<_> = diagnostics(Level::Error)
        .chain(tests(TestOutcome::Failed))
        .chain(tests(TestOutcome::Missing))
        .chain(diagnostics(Level::Warning))
        .collect();

    let mut bytes = 0;
    let fits = |entry: &&Value| {
        let is_first = bytes == 0;
        bytes += entry.to_string().len();
        is_first || bytes <= PAGE_BYTES
    };
    let page: Vec<_> = all.iter().skip(from).take_while(fits).collect();
    Ok(json!({
        "request": id,
        "verdict": evidence.verdict,
        "reason": evidence.findings().reason,
        "failures": page,
        "total": all.len(),
        "next": Some(from + page.len()).filter(|&next| next < all.len()),
    }))
}
