//! Generates the API's OpenAPI document.
//!
//! Paths, roles and operation ids come from the route table, and parameters and bodies from the
//! handlers' types, so the document cannot miss a route or drift from one.

mod notes;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use toki_wire::ErrorDocument;

use super::{
    routes::{Access, routes},
    signature::Operation,
};

const INTRODUCTION: &str = "JSON over HTTPS, under the coordinator's own certificate authority. \
    An unknown field in a body is refused; ignore unknown fields in a response.";

/// Returns the API's OpenAPI 3.1 document.
pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12();
    let mut types =
        settings.with(|it| it.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for route in routes() {
        let error = json!({ "$ref": "#/components/responses/Error" });
        let json = json!({
            "operationId": route.operation_id,
            "tags": [route.path.split('/').nth(2)],
            "responses": { "4XX": error, "5XX": error },
        });
        let mut operation = Operation { path: route.path, json, types: &mut types };
        (route.describe)(&mut operation);
        notes::add(&route.method, &mut operation);
        let mut operation = operation.json;
        operation["security"] = match route.access {
            Access::Anyone => json!([]),
            Access::Roles(roles) => roles.iter().map(|role| json!({ "bearer": [role] })).collect(),
        };
        paths[route.path][route.method.as_str().to_lowercase()] = operation;
    }
    let error = json!({ "application/json": { "schema": types.subschema_for::<ErrorDocument>() } });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Toki", "version": env!("CARGO_PKG_VERSION"), "description": INTRODUCTION },
        "paths": paths,
        "components": {
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
            "responses": { "Error": { "description": "What failed, and the next step.", "content": error } },
            "schemas": types.take_definitions(true),
        },
    })
}
