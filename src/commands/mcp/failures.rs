//! One page of all that went wrong in a run, of which its summary holds only the first.

use serde_json::{Value, json};
use toki_model::{ExecutionPayload, Level, RequestId, Result, TestOutcome, TestRun, abridge};

use super::PAGE;
use crate::connection::Connection;

/// The bytes of one test's output or one compiler message.
const TEXT: usize = PAGE / 3;
const NAME: usize = 500;

pub(super) async fn page(connection: &Connection, id: &RequestId, from: usize) -> Result<Value> {
    let receipt = connection.call(async |client| client.receipt(id).await).await?;
    let evidence = ExecutionPayload::read(&receipt)?.evidence;

    let diagnostics = |level: Level| {
        evidence.diagnostics.iter().filter(move |it| it.level == level).map(move |it| {
            let message = abridge(&it.message, TEXT);
            json!({ "kind": level, "file": it.file, "line": it.line, "message": message })
        })
    };
    let tests = |outcome: TestOutcome| {
        let records = evidence.run.iter().flat_map(TestRun::records);
        records.filter(move |(_, test)| test.outcome == outcome).map(move |(suite, test)| {
            let output = test.output.as_deref().map(|output| abridge(output, TEXT));
            let [suite, name] = [suite, &test.name].map(|name| abridge(name, NAME));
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
        is_first || bytes <= PAGE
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
