//! Real payloads against the published schemas, and against readers of other versions.

use serde_json::{Value, json};
use toki_ledger::Location;
use toki_model::{Code, ExecutionPayload, Schema, TerminalPayload};

use crate::fixture::*;

fn published(kind: Schema) -> Value {
    let f = Fixture::at(Location::Memory);
    let worker = f.worker("big");
    let id = f.submit(&submission(select));
    let fence = f.dispatch(&worker).unwrap();
    f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
    match kind {
        Schema::Execution => f.finish(&worker, &fence),
        Schema::Terminal => f.ledger.cancel(&ada(), &id).unwrap(),
    }
    serde_json::from_slice(&f.ledger.payload(&id).unwrap()).unwrap()
}

fn validate(kind: Schema, payload: &Value) -> Result<(), String> {
    let path = format!("{}/../../schemas/{kind}.v1.json", env!("CARGO_MANIFEST_DIR"));
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new().compile(&path, &mut schemas).unwrap();
    schemas.validate(payload, schema).map_err(|error| format!("{error:#}"))
}

fn read(kind: Schema, payload: &Value) -> toki_model::Result<()> {
    let bytes = payload.to_string().into_bytes();
    match kind {
        Schema::Execution => ExecutionPayload::read(&bytes).map(drop),
        Schema::Terminal => TerminalPayload::read(&bytes).map(drop),
    }
}

/// Gives every object, at any depth, a field that no release knows.
fn add_fields(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                add_fields(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                add_fields(field);
            }
            fields.insert("fromTheFuture".into(), json!({ "with": [1] }));
        }
        _ => {}
    }
}

#[test]
fn a_payload_is_valid_only_as_its_own_kind() {
    for &kind in Schema::ALL {
        let payload = published(kind);
        assert_eq!((validate(kind, &payload), read(kind, &payload)), (Ok(()), Ok(())));
        for &other in Schema::ALL.iter().filter(|&&other| other != kind) {
            assert!(validate(other, &payload).is_err());
            assert_eq!(code(read(other, &payload)), Code::InvalidPayload);
        }
    }
}

#[test]
fn a_later_minor_is_read_and_a_later_major_is_not() {
    for &kind in Schema::ALL {
        let mut payload = published(kind);
        add_fields(&mut payload);
        payload["version"] = json!("1.17");
        assert_eq!((validate(kind, &payload), read(kind, &payload)), (Ok(()), Ok(())));
        payload["version"] = json!("2.0");
        assert!(validate(kind, &payload).is_err());
        assert_eq!(code(read(kind, &payload)), Code::VersionUnsupported);
    }
}
