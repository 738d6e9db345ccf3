//! Derives a route's OpenAPI parameters, body and response from its handler's type. A handler whose
//! arguments or result cannot be described does not compile in the route table.

use axum::{
    Extension, Json,
    extract::{State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    response::Response,
};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};
use toki_wire::{ReportContext, ReportOptions};

use super::{
    extract::{Body, Path, Query, ReportQuery, RequestPath},
    failure::Failure,
};

pub(super) const JSON: &str = "application/json";
pub(super) const BYTES: &str = "application/octet-stream";

/// An OpenAPI operation, one method on one path, while it is being built.
pub(super) struct Operation<'a> {
    pub(super) path: &'static str,
    pub(super) json: Value,
    pub(super) types: &'a mut SchemaGenerator,
}

/// A function that adds a handler's parameters, body and response to its operation.
pub(super) type Describe = fn(&mut Operation<'_>);

impl Operation<'_> {
    /// Returns a reference to the schema of `T`, and adds that schema to the components.
    pub(super) fn schema_of<T: JsonSchema>(&mut self) -> Value {
        self.types.subschema_for::<T>().into()
    }

    pub(super) fn set_body(&mut self, media: &str, schema: Value) {
        self.json["requestBody"] =
            json!({ "required": true, "content": { media: { "schema": schema } } });
    }

    pub(super) fn add_response(&mut self, media: &str, schema: Value) {
        let success = &mut self.json["responses"]["200"];
        success["description"] = json!("Success.");
        success["content"][media] = json!({ "schema": schema });
    }

    fn add_parameter(&mut self, location: &str, name: &str, is_required: bool, schema: Value) {
        let parameter =
            json!({ "in": location, "name": name, "required": is_required, "schema": schema });
        match &mut self.json["parameters"] {
            Value::Array(parameters) => parameters.push(parameter),
            none => *none = json!([parameter]),
        }
    }

    fn add_path_parameter(&mut self, schema: Value) {
        let name = self.path.split(['{', '}']).nth(1).expect("the path has a parameter");
        self.add_parameter("path", name, true, schema);
    }
}

/// Returns the schema of binary content.
pub(super) fn bytes() -> Value {
    json!({ "type": "string", "format": "binary" })
}

/// An asynchronous handler with these argument types, which can describe itself.
pub(super) trait Signature<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signatures {
    ($(($($argument:ident),*))+) => {$(
        impl<F, Call, $($argument: HandlerInput),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Call,
            Call: Future<Output: HandlerOutput>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                <Call::Output as HandlerOutput>::describe(operation);
            }
        }
    )+};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));

/// A handler's argument type, which describes the parameters or body that it reads.
pub(super) trait HandlerInput {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> HandlerInput for State<T> {}

impl<T> HandlerInput for Extension<T> {}

impl HandlerInput for RequestPath {
    fn describe(operation: &mut Operation<'_>) {
        let description = "A request's id, or a unique prefix of it.";
        operation.add_path_parameter(json!({ "type": "string", "description": description }));
    }
}

impl<T: JsonSchema> HandlerInput for Path<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.add_path_parameter(schema);
    }
}

impl<T: JsonSchema> HandlerInput for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        let query = T::json_schema(operation.types).to_value();
        for (name, schema) in query["properties"].as_object().expect("a query is a struct") {
            let is_required =
                query["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            operation.add_parameter("query", name, is_required, never_null(schema.clone()));
        }
    }
}

impl HandlerInput for ReportQuery {
    fn describe(operation: &mut Operation<'_>) {
        Query::<ReportContext>::describe(operation);
        Query::<ReportOptions>::describe(operation);
    }
}

/// Removes `null` from an optional field's schema. In a query string, an absent value is left out.
fn never_null(mut schema: Value) -> Value {
    let keywords = schema.as_object_mut().expect("a field's schema is an object");
    keywords.retain(|_, value| !value.is_null());
    if let Some(Value::Object(some)) = keywords.remove("anyOf").map(|mut it| it[0].take()) {
        keywords.extend(some);
    }
    if let Some(kinds) = keywords.get_mut("type").filter(|kinds| kinds.is_array()) {
        *kinds = kinds[0].take();
    }
    schema
}

impl<T: JsonSchema> HandlerInput for Body<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.set_body(JSON, schema);
    }
}

impl HandlerInput for axum::body::Body {
    fn describe(operation: &mut Operation<'_>) {
        operation.set_body(BYTES, bytes());
    }
}

impl HandlerInput for Result<WebSocketUpgrade, WebSocketUpgradeRejection> {
    fn describe(operation: &mut Operation<'_>) {
        operation.json["responses"]["101"] =
            json!({ "description": "The connection is upgraded to a WebSocket." });
    }
}

/// A handler's return type, which describes its response.
pub(super) trait HandlerOutput {
    fn describe(operation: &mut Operation<'_>);
}

impl<T: HandlerOutput> HandlerOutput for Result<T, Failure> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> HandlerOutput for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.add_response(JSON, schema);
    }
}

impl HandlerOutput for axum::body::Body {
    fn describe(operation: &mut Operation<'_>) {
        operation.add_response(BYTES, bytes());
    }
}

/// An untyped response adds nothing here. The route's notes describe its content.
impl HandlerOutput for Response {
    fn describe(_: &mut Operation<'_>) {}
}
