//! Reads what a route takes and gives from its handler's type. A handler with an argument or an
//! answer that cannot be described does not compile into the route table.

use std::any::type_name;

use axum::{
    Extension, Json,
    extract::{State, WebSocketUpgrade, ws::rejection::WebSocketUpgradeRejection},
    response::Response,
};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::api::{
    Failure,
    extract::{Body, Named, Path, Query},
};

pub(super) const JSON: &str = "application/json";
pub(super) const BYTES: &str = "application/octet-stream";

/// One method on one path, as it is being described.
pub(in crate::api) struct Operation<'a> {
    pub(super) path: &'static str,
    pub(super) json: Value,
    pub(super) types: &'a mut SchemaGenerator,
}

pub(in crate::api) type Describe = fn(&mut Operation<'_>);

impl Operation<'_> {
    pub(super) fn schema_of<T: JsonSchema>(&mut self) -> Value {
        self.types.subschema_for::<T>().into()
    }

    pub(super) fn takes(&mut self, media: &str, schema: Value) {
        self.json["requestBody"] =
            json!({ "required": true, "content": { media: { "schema": schema } } });
    }

    pub(super) fn gives(&mut self, media: &str, schema: Value) {
        let success = &mut self.json["responses"]["200"];
        success["description"] = json!("Success.");
        success["content"][media] = json!({ "schema": schema });
    }

    fn has_parameter(&mut self, place: &str, name: &str, is_required: bool, schema: Value) {
        let parameter =
            json!({ "in": place, "name": name, "required": is_required, "schema": schema });
        match &mut self.json["parameters"] {
            Value::Array(parameters) => parameters.push(parameter),
            none => *none = json!([parameter]),
        }
    }

    fn has_path_parameter(&mut self, schema: Value) {
        let name = self.path.split(['{', '}']).nth(1).expect("the path has a parameter");
        self.has_parameter("path", name, true, schema);
    }
}

pub(super) fn bytes() -> Value {
    json!({ "type": "string", "format": "binary" })
}

/// An asynchronous function of these arguments.
pub(in crate::api) trait Signature<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signatures {
    ($(($($argument:ident),*))+) => {$(
        impl<F, Call, $($argument: Input),*> Signature<($($argument,)*)> for F
        where
            F: FnOnce($($argument),*) -> Call,
            Call: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation<'_>) {
                let name = type_name::<F>().rsplit("::api::").next().unwrap_or_default();
                operation.json["operationId"] = json!(name.replace("::", "_"));
                $($argument::describe(operation);)*
                <Call::Output as Output>::describe(operation);
            }
        }
    )+};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));

/// A handler's argument.
pub(in crate::api) trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> Input for State<T> {}

impl<T> Input for Extension<T> {}

impl Input for Named {
    fn describe(operation: &mut Operation<'_>) {
        let description = "A request's id, or a unique prefix of it.";
        operation.has_path_parameter(json!({ "type": "string", "description": description }));
    }
}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.has_path_parameter(schema);
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        let query = T::json_schema(operation.types).to_value();
        for (name, schema) in query["properties"].as_object().expect("a query is a struct") {
            let is_required =
                query["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
            operation.has_parameter("query", name, is_required, never_null(schema.clone()));
        }
    }
}

/// A query has no null: what is optional there is left out.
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

impl<T: JsonSchema> Input for Body<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.takes(JSON, schema);
    }
}

impl Input for axum::body::Body {
    fn describe(operation: &mut Operation<'_>) {
        operation.takes(BYTES, bytes());
    }
}

impl Input for Result<WebSocketUpgrade, WebSocketUpgradeRejection> {
    fn describe(operation: &mut Operation<'_>) {
        operation.json["responses"]["101"] = json!({ "description": "It is now a WebSocket." });
    }
}

/// A handler's answer.
pub(in crate::api) trait Output {
    fn describe(operation: &mut Operation<'_>);
}

impl<T: Output> Output for Result<T, Failure> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema_of::<T>();
        operation.gives(JSON, schema);
    }
}

impl Output for axum::body::Body {
    fn describe(operation: &mut Operation<'_>) {
        operation.gives(BYTES, bytes());
    }
}

/// It could hold anything, so the route's note says what.
impl Output for Response {
    fn describe(_: &mut Operation<'_>) {}
}
