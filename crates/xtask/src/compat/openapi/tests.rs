//! Tests of the comparison of OpenAPI documents and of the schemas in them.

use serde_json::{Value, json};

use super::breaking_changes;

const POST: &str = "/paths/~1runs/post";
const SCHEMAS: &str = "/components/schemas";
/// The enums of [`document`] that may gain values without breaking a client.
const OPEN_ENUMS: &[&str] = &["Action"];

/// A document with one route, which takes a `Job` and answers with a `Summary`.
fn document() -> Value {
    let reference = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let content = |name| json!({ "application/json": { "schema": reference(name) } });
    let tagged = |tag: &str| {
        json!({
            "type": "object", "additionalProperties": false,
            "properties": { tag: { "type": "string" } }, "required": [tag],
        })
    };
    json!({
        "paths": { "/runs": { "post": {
            "operationId": "runs_submit",
            "security": [{ "bearer": ["client"] }],
            "parameters": [{ "in": "query", "name": "limit", "schema": { "type": "integer" } }],
            "requestBody": { "content": content("Job") },
            "responses": {
                "200": { "content": content("Summary") },
                "4XX": { "$ref": "#/components/responses/Error" },
            },
        } } },
        "components": {
            "responses": { "Error": { "content": content("Code") } },
            "schemas": {
                "Job": {
                    "type": "object", "additionalProperties": false, "required": ["mode"],
                    "properties": {
                        "mode": reference("Mode"),
                        "timeout": { "type": "integer", "format": "uint64", "default": 60 },
                    },
                },
                "Summary": {
                    "type": "object", "required": ["state"],
                    "properties": {
                        "state": reference("State"),
                        "action": { "anyOf": [reference("Action"), { "type": "null" }] },
                        "source": reference("Source"),
                        "counts": { "type": "object", "additionalProperties": { "type": "integer" } },
                        "retries": { "type": "array", "items": reference("Summary") },
                    },
                },
                "Source": { "oneOf": [tagged("git"), tagged("gin")] },
                "Mode": { "type": "string", "enum": ["warm", "fresh"] },
                "State": { "type": "string", "enum": ["queued", "done"] },
                "Action": { "type": "string", "enum": ["join"] },
                "Code": { "type": "string" },
            },
        },
    })
}

/// Returns the breaking changes after setting the field at `pointer`, or removing it for null.
fn changes_after(pointer: &str, value: Value) -> String {
    let mut new = document();
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    let parent = new.pointer_mut(parent).unwrap().as_object_mut().unwrap();
    let name = name.replace("~1", "/");
    match value {
        Value::Null => assert!(parent.remove(&name).is_some(), "there is no {pointer}"),
        value => _ = parent.insert(name, value),
    }
    Vec::from_iter(breaking_changes(&document(), &new, OPEN_ENUMS)).join("\n")
}

#[test]
fn additions_and_new_descriptions_break_nothing() {
    let documented = json!({ "oneOf": [
        { "type": "string", "const": "done", "description": "It ended." },
        { "type": "string", "enum": ["queued"] },
    ] });
    let parameters = json!([
        { "in": "query", "name": "after", "schema": { "type": "string" } },
        { "in": "query", "name": "limit", "schema": { "type": "integer" } },
    ]);
    for (base, field, value) in [
        ("/paths", "~1other", json!({ "get": {} })),
        (POST, "summary", json!("Submit")),
        (POST, "parameters", parameters),
        (POST, "responses/202", json!({})),
        (SCHEMAS, "Other", json!({ "type": "string" })),
        (SCHEMAS, "State", documented),
        (SCHEMAS, "Code/description", json!("An error code.")),
        (SCHEMAS, "Job/properties/priority", json!({ "type": "integer" })),
        (SCHEMAS, "Job/required", json!([])),
        (SCHEMAS, "Mode/enum", json!(["warm", "fresh", "cold"])),
        (SCHEMAS, "Action/enum", json!(["join", "leave"])),
        (SCHEMAS, "Summary/properties/cost", json!({ "type": "integer" })),
        (SCHEMAS, "Summary/required", json!(["state", "source"])),
    ] {
        assert_eq!(changes_after(&format!("{base}/{field}"), value), "", "{field}");
    }
}

#[test]
fn each_break_of_a_route_is_reported() {
    for (field, value, expected) in [
        ("", Value::Null, "POST /runs: the route is gone"),
        ("/operationId", json!("submit"), r#"the operation id is "submit""#),
        ("/security", json!([{ "bearer": ["admin"] }]), "may not call it"),
        ("/parameters", json!([]), r#"parameter "limit": it is gone"#),
        ("/parameters/0/in", json!("header"), r#"parameter "limit": it is gone"#),
        ("/parameters/0/required", json!(true), r#"parameter "limit": it is newly required"#),
        ("/parameters/0/schema/type", json!("string"), "the type integer is gone"),
        ("/requestBody/required", json!(true), "body: it is newly required"),
        ("/requestBody", Value::Null, "body: application/json is gone"),
        ("/responses/200", Value::Null, "response 200: it is gone"),
    ] {
        let changes = changes_after(&format!("{POST}{field}"), value);
        assert!(changes.contains(expected), "{field}: {changes}");
    }
}

#[test]
fn each_break_of_a_schema_is_reported() {
    let code = json!("#/components/schemas/Code");
    for (field, value, expected) in [
        ("Code", Value::Null, "components/schemas/Code: it is gone"),
        ("Code/type", json!("integer"), "response 4XX: the type Code (string) is gone"),
        ("Code/pattern", json!("^a"), "Code: `pattern` is"),
        ("Job/properties/timeout", Value::Null, "Job.timeout: the property is gone"),
        ("Job/properties/timeout/format", json!("uint8"), "Job.timeout: `format` is"),
        ("Job/properties/timeout/default", json!(1), "Job.timeout: the default is 1, not 60"),
        ("Job/required", json!(["mode", "timeout"]), "Job.timeout: it is newly required"),
        ("Job/additionalProperties", Value::Null, "Job: unknown properties are newly accepted"),
        ("Mode/enum", json!(["warm"]), r#"Job.mode: the value "fresh" is gone"#),
        ("State/enum", json!(["queued", "done", "held"]), r#"the value "held" is new"#),
        ("State/enum", Value::Null, "the type State (string) is new"),
        ("Action/enum", json!(["leave"]), r#"the value "join" is gone"#),
        ("Summary/required", json!([]), "Summary.state: an answer may newly leave it out"),
        ("Summary/properties/counts/type", json!(["object", "null"]), "the type null is new"),
        ("Summary/properties/counts/additionalProperties/type", json!("string"), "counts.*"),
        ("Summary/properties/retries/items/$ref", code, "Summary.retries[]: the type Summary"),
        ("Source/oneOf/1/properties/gin/type", json!("integer"), "Source.gin: the type string"),
        ("Source/oneOf/0/properties/more", json!({}), "Source.more: released readers refuse it"),
    ] {
        let changes = changes_after(&format!("{SCHEMAS}/{field}"), value);
        assert!(changes.contains(expected), "{field}: {changes}");
    }
}
