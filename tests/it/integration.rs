//! Tests what integrators start from: the OpenAPI document, and the example of `toki-client`.

#[expect(dead_code, reason = "its `main` only reads the arguments")]
#[path = "../../crates/toki-client/examples/test_commit.rs"]
mod example;

use serde_json::Value;
use toki_model::Verdict;

use crate::fixture::Lab;

#[test]
fn the_published_openapi_document_is_current() {
    let published: Value =
        serde_json::from_str(include_str!("../../schemas/openapi.json")).unwrap();
    let is_current = Lab::new().home("home").json("openapi") == published;
    assert!(is_current, "schemas/openapi.json is stale; run `cargo xtask schemas`");
}

#[test]
fn every_route_documents_its_summary_and_response() {
    let document = toki_coordinator::openapi();
    for route in toki_coordinator::routes() {
        let operation = &document["paths"][route.path][route.method.as_str().to_lowercase()];
        let has_answer =
            ["200", "101"].iter().any(|status| operation["responses"][status].is_object());
        assert!(
            operation["summary"].is_string() && has_answer,
            "{} {} needs a line in the coordinator's api/openapi/notes.rs",
            route.method,
            route.path
        );
    }
}

#[test]
fn the_clients_example_tests_a_commit_once() {
    let lab = Lab::new();
    let repo = lab.library("#[test] fn adds() {}");
    let fleet = lab.fleet("");
    let _worker = fleet.worker("big1", &format!("--repo shop={}", repo.0.display()));
    let token = fleet.admin.run("token --role client --name releases").succeeded().stdout;
    let commit = repo.git("rev-parse HEAD");

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let [first, again] = [(); 2].map(|()| {
        let mut output = Vec::new();
        let run = example::test_commit(token.trim(), "shop", &commit, &mut output);
        (runtime.block_on(run).unwrap(), String::from_utf8(output).unwrap())
    });
    assert_eq!(first.0.result.findings.verdict, Some(Verdict::Passed));
    assert!(first.1.contains("test adds ... ok"), "{}", first.1);
    assert_eq!(again, first);
}
