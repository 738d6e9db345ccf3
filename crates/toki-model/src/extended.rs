//! Adds fields to the JSON of a released struct, which can get no new field in Rust.

use std::{
    borrow::Cow,
    fmt,
    ops::{Deref, DerefMut},
};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{MapAccess, Visitor},
    ser::Error,
};
use serde_json::Value;

use crate::{Tolerant, UnknownValue};

/// The released keys whose values have later fields inside them.
const SHARED_KEYS: [&str; 2] = ["diagnostics", "evidence"];

/// A released struct with the fields that later releases added. In JSON the two are one object.
///
/// It dereferences to the released struct. Reading it ignores unknown fields.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Extended<T, D> {
    /// The released fields.
    #[serde(flatten)]
    pub base: T,
    /// The later fields. They have their defaults if an older Toki wrote the object.
    #[serde(flatten)]
    pub details: D,
}

impl<T: Serialize, D: Serialize> Serialize for Extended<T, D> {
    /// Writes both sets of fields, in order. A key that both have is written once, with its two
    /// values merged. Reading needs no such step: each side ignores the other's fields, and a
    /// struct with a flattened field of its own leaves its keys for the next to read.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Both<'a, T, D> {
            #[serde(flatten)]
            base: &'a T,
            #[serde(flatten)]
            details: &'a D,
        }

        let both = Both { base: &self.base, details: &self.details };
        let details = serde_json::to_value(&self.details).map_err(S::Error::custom)?;
        if SHARED_KEYS.iter().all(|key| details.get(key).is_none()) {
            return both.serialize(serializer);
        }
        let merged = serde_json::to_vec(&both).and_then(|bytes| serde_json::from_slice(&bytes));
        let MergedFields(fields) = merged.map_err(S::Error::custom)?;
        serializer.collect_map(fields)
    }
}

/// The fields of a JSON object in their order, with the values of a repeated key merged.
struct MergedFields(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for MergedFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for MergedFields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, Value>()? {
            match self.0.iter_mut().find(|(earlier, _)| *earlier == key) {
                Some((_, released)) => merge(released, value),
                None => self.0.push((key, value)),
            }
        }
        Ok(self)
    }
}

/// Adds the fields of `later` to `released`, pairing the entries of lists by position.
fn merge(released: &mut Value, later: Value) {
    match (released, later) {
        (Value::Object(released), Value::Object(later)) => {
            for (key, value) in later {
                match released.get_mut(&key) {
                    Some(released) => merge(released, value),
                    // Only a released entry can have later fields.
                    None if SHARED_KEYS.contains(&key.as_str()) => {}
                    None => _ = released.insert(key, value),
                }
            }
        }
        (Value::Array(released), Value::Array(later)) => {
            released.iter_mut().zip(later).for_each(|(released, later)| merge(released, later));
        }
        _ => {}
    }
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
