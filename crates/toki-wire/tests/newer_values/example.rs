//! Builds an example of a type from its JSON Schema, and finds every enum value in it.
//!
//! Every field is filled in, so a field that is added later is tested without being listed here.

use schemars::{JsonSchema, schema_for};
use serde_json::{Value, json};

/// The word that stands for a value from a newer Toki.
pub(crate) const NEWER: &str = "toki.newer";

/// A document in which each list has one entry, and each enum has its first value.
pub(crate) struct Example {
    pub(crate) json: Value,
    /// The JSON Pointer of each enum value, with the unknown value that could stand there.
    enums: Vec<(String, String)>,
}

impl Example {
    pub(crate) fn of<T: JsonSchema>() -> Self {
        let schema = schema_for!(T).to_value();
        let mut example = Self { json: Value::Null, enums: Vec::new() };
        example.json = example.build(&schema["$defs"], &schema, "");
        example
    }

    /// Replaces the values at these pointers.
    pub(crate) fn with(mut self, changes: &[(&str, Value)]) -> Self {
        for (pointer, value) in changes {
            *self.json.pointer_mut(pointer).expect(pointer) = value.clone();
        }
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.json.to_string().into_bytes()
    }

    /// Returns, for each enum value, its pointer and the document with an unknown value there.
    pub(crate) fn mutations(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        self.enums.iter().filter_map(|(pointer, unknown)| {
            let mut json = self.json.clone();
            *json.pointer_mut(pointer)? = unknown.as_str().into();
            Some((pointer.as_str(), json.to_string().into_bytes()))
        })
    }

    /// Returns the document with an unknown value at `pointer`.
    pub(crate) fn mutated(&self, pointer: &str) -> Vec<u8> {
        self.mutations().find(|mutation| mutation.0 == pointer).expect(pointer).1
    }

    fn build(&mut self, definitions: &Value, schema: &Value, pointer: &str) -> Value {
        if let Some(name) = schema["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/")) {
            if name == "SourceId" {
                self.enums.push((pointer.to_owned(), format!("{NEWER}/v1:abc")));
            }
            return match valid_text(name) {
                Some(text) => text.into(),
                None => self.build(definitions, &definitions[name], pointer),
            };
        }
        if let Some(first) = schema["anyOf"].get(0).or(schema["oneOf"].get(0)) {
            return self.build(definitions, first, pointer);
        }
        if let Some(word) = schema["enum"].get(0).or(schema.get("const")) {
            self.enums.push((pointer.to_owned(), NEWER.to_owned()));
            return word.clone();
        }
        match schema["type"].get(0).unwrap_or(&schema["type"]).as_str().expect(pointer) {
            "object" => (schema["properties"].as_object().into_iter().flatten())
                .map(|(name, field)| {
                    (name.clone(), self.build(definitions, field, &format!("{pointer}/{name}")))
                })
                .collect(),
            "array" => json!([self.build(definitions, &schema["items"], &format!("{pointer}/0"))]),
            "string" => json!("text"),
            "boolean" => json!(false),
            _ => json!(0),
        }
    }
}

/// Returns a valid value of the type `name`, if it is a string that plain `text` would not satisfy.
fn valid_text(name: &str) -> Option<String> {
    let (prefix, digits) = match name {
        "ActionId" => ("act-", 24),
        "AttemptId" => ("att-", 24),
        "EntryId" => ("out-", 24),
        "LeaseId" => ("lease-", 24),
        "ReceiptId" => ("rcpt-", 24),
        "RequestId" => ("req-", 24),
        "ObjectId" => ("", 40),
        "CommitPrefix" => ("", 12),
        "Date" => ("2030-01-31", 0),
        "Digest" => ("", 64),
        "SourceId" => ("git/v1:", 64),
        _ => return None,
    };
    Some(format!("{prefix}{}", "a".repeat(digits)))
}
