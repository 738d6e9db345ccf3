//! Adds fields to the JSON of a released struct, which can get no new field in Rust.

use std::{
    borrow::Cow,
    ops::{Deref, DerefMut},
};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Tolerant, UnknownValue};

/// A released struct with the fields that later releases added. In JSON the two are one object.
///
/// It dereferences to the released struct. Reading it ignores unknown fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extended<T, D> {
    /// The released fields.
    #[serde(flatten)]
    pub base: T,
    /// The later fields. They have their defaults if an older Toki wrote the object.
    #[serde(flatten)]
    pub details: D,
}

impl<T, D: Default> From<T> for Extended<T, D> {
    fn from(base: T) -> Self {
        Self { base, details: D::default() }
    }
}

impl<T, D> Deref for Extended<T, D> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.base
    }
}

impl<T, D> DerefMut for Extended<T, D> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.base
    }
}

impl<T: Tolerant, D: Tolerant> Tolerant for Extended<T, D> {
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        T::downgrade(json)?;
        D::downgrade(json)
    }
}

/// The schema is the released struct's, under its name, with the later fields as optional ones.
impl<T: JsonSchema, D: JsonSchema> JsonSchema for Extended<T, D> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        let details = D::json_schema(generator).to_value();
        if let (Some(Value::Object(fields)), Some(later)) =
            (schema.get_mut("properties"), details["properties"].as_object())
        {
            fields.extend(later.clone());
        }
        schema
    }
}
