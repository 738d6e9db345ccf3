//! The parts of the OpenAPI document that handlers' types cannot supply: each route's summary,
//! examples, and the content of untyped responses.

use axum::http::Method;
use serde_json::{Value, json};
use toki_model::{FullReceipt, FullSummary, TerminalPayload};
use toki_wire::{DroppedWorkspaces, FullCollection, LeftFiles, WorkspaceList};

use crate::api::signature::{BYTES, JSON, Operation, bytes};

const EVENTS: &str = "application/vnd.toki.events";
const XML: &str = "application/xml";
const REPORT: &str = r#"<testsuite><testcase classname="shop" name="adds_tax"/></testsuite>"#;

#[rustfmt::skip]
const SUMMARIES: &[(&str, &str)] = &[
    ("POST /v1/requests", "Submit a request, and get its summary or, with `attach`, its events"),
    ("GET /v1/requests", "List requests, newest first"),
    ("GET /v1/requests/{request}", "Get a request's summary"),
    ("GET /v1/requests/{request}/events", "Follow a request's progress and log"),
    ("GET /v1/requests/{request}/receipt", "Get the exact bytes of a request's payload"),
    ("GET /v1/requests/{request}/attempts", "List a request's attempts, oldest first"),
    ("GET /v1/requests/{request}/suites", "Get what earlier runs say of a request's suites"),
    ("POST /v1/requests/{request}/attend", "Send a heartbeat from the attached client"),
    ("POST /v1/requests/{request}/cancel", "Cancel a request"),
    ("POST /v1/requests/{request}/retry", "Run a request again, unless its state or attempt has changed"),
    ("POST /v1/requests/{request}/fetch", "Store as blobs the files that a run left in its workspace"),
    ("GET /v1/requests/{request}/submission", "Get one of the caller's requests as it was submitted, without its secrets"),
    ("GET /v1/requests/{request}/triage", "Get the result of a request's latest triage"),
    ("PUT /v1/requests/{request}/triage", "Store the result of a request's triage"),
    ("PUT /v1/blobs/{digest}", "Store bytes under their BLAKE3 digest"),
    ("GET /v1/blobs/{digest}", "Get bytes by their BLAKE3 digest"),
    ("POST /v1/gc", "Delete stored data that is past its age or size limit"),
    ("GET /v1/backup", "Stream a backup"),
    ("POST /v1/seeds", "Publish a seed whose blobs have been uploaded"),
    ("POST /v1/seeds/nearest", "Find the seed that is nearest to a build"),
    ("POST /v1/seeds/abandon", "Free the blobs of a seed that will not be published"),
    ("PUT /v1/seeds/blobs/{digest}", "Store a seed's manifest or pack under its BLAKE3 digest"),
    ("GET /v1/seeds/blobs/{digest}", "Get a seed's manifest or pack"),
    ("DELETE /v1/seeds/blobs/{digest}", "Delete a damaged blob, and the seeds that need it"),
    ("GET /v1/outbox", "List the payloads that have not been acknowledged, oldest first"),
    ("POST /v1/outbox/ack", "Acknowledge payloads"),
    ("GET /v1/requests/{request}/overview", "Get a request with its branch, commit and retries"),
    ("GET /v1/search/requests", "Search requests, newest first"),
    ("GET /v1/queue", "List queued requests in running order, with what each waits for"),
    ("GET /v1/projects", "List the projects that have test history"),
    ("GET /v1/tests", "List a project's tests by name"),
    ("GET /v1/tests/pages/{page}", "Get one page of `limit` tests, and the total number of tests"),
    ("GET /v1/tests/history", "List every try of a test, newest first"),
    ("GET /v1/tests/flaky", "List flaky tests"),
    ("GET /v1/tests/failing", "List failing tests"),
    ("GET /v1/tests/slow", "List the slowest tests, and those that have become slower"),
    ("GET /v1/tests/quarantined", "List the tests that were quarantined in a project's latest run"),
    ("POST /v1/tests/forget", "Dismiss tests' flaky and failing marks"),
    ("POST /v1/reports", "Add a JUnit XML report to test history"),
    ("GET /v1/session", "Open a worker's WebSocket"),
    ("GET /v1/workers", "List the connected workers"),
    ("GET /v1/workers/lost", "List the workers that were lost in the last hour"),
    ("POST /v1/workers/{name}/drain", "Stop giving work to a subject's workers"),
    ("POST /v1/workers/{name}/resume", "Resume giving work to a subject's workers"),
    ("GET /v1/workspaces", "List the warm workspaces of the connected machines"),
    ("POST /v1/workspaces/drop", "Delete idle workspaces, and wait until they are gone"),
    ("POST /v1/join", "Exchange an invite for a credential"),
    ("GET /v1/credential", "Get the caller's identity"),
    ("DELETE /v1/credential", "Revoke the caller's credential"),
    ("POST /v1/invites", "Issue an invite"),
    ("POST /v1/tokens", "Issue a reusable token"),
    ("DELETE /v1/subjects/{name}", "Revoke a subject's credentials, invites and connections"),
    ("POST /v1/shutdown", "Stop a background coordinator"),
    ("GET /v1/audit", "Read the audit log"),
    ("POST /v1/audit/releases", "Record that a worker's store was released"),
];

/// Adds the route's summary, examples and untyped content to its operation.
pub(super) fn add(method: &Method, operation: &mut Operation<'_>) {
    let route = format!("{method} {}", operation.path);
    if let Some((_, summary)) = SUMMARIES.iter().find(|(known, _)| *known == route) {
        operation.json["summary"] = json!(summary);
    }
    match route.as_str() {
        "POST /v1/requests" => {
            let summary = operation.schema_of::<FullSummary>();
            operation.add_response(JSON, summary);
            operation.add_response(EVENTS, bytes());
            operation.json["requestBody"]["content"][JSON]["example"] = submission();
        }
        "GET /v1/requests/{request}/events" => operation.add_response(EVENTS, bytes()),
        "GET /v1/requests/{request}/receipt" => {
            let payloads =
                [operation.schema_of::<FullReceipt>(), operation.schema_of::<TerminalPayload>()];
            operation.add_response(JSON, json!({ "oneOf": payloads }));
        }
        "POST /v1/gc" => {
            let collection = operation.schema_of::<FullCollection>();
            operation.add_response(JSON, collection);
        }
        "POST /v1/requests/{request}/fetch" => {
            let files = operation.schema_of::<LeftFiles>();
            operation.add_response(JSON, files);
        }
        "GET /v1/workspaces" => {
            let list = operation.schema_of::<WorkspaceList>();
            operation.add_response(JSON, list);
        }
        "POST /v1/workspaces/drop" => {
            let dropped = operation.schema_of::<DroppedWorkspaces>();
            operation.add_response(JSON, dropped);
        }
        "GET /v1/backup" => operation.add_response("application/vnd.toki.backup", bytes()),
        "GET /v1/blobs/{digest}" | "GET /v1/seeds/blobs/{digest}" => {
            operation.add_response(BYTES, bytes())
        }
        "POST /v1/reports" => {
            operation.set_body(XML, bytes());
            operation.json["requestBody"]["content"][XML]["example"] = json!(REPORT);
        }
        _ => {}
    }
}

/// Returns an example submission.
fn submission() -> Value {
    let commit = "5d41402abc4b2a76b9719d911017c592aaf4c61d";
    json!({
        "key": "release-412",
        "request": {
            "project": "shop",
            "source": { "repo": { "name": "shop", "commit": commit } },
            "command": { "program": "cargo", "args": ["test"] },
            "workspace": "fresh",
        },
    })
}
