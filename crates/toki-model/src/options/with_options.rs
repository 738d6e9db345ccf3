//! Adds the field `options` to the JSON of a request or of a submission.
//!
//! `#[serde(flatten)]` would hide unknown fields from a strict reader, so `options` is taken out of
//! the stream of fields instead, and the others go to the released struct as they come.

use std::{borrow::Cow, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeSeed, IntoDeserializer, MapAccess, value::MapAccessDeserializer},
};
use serde_json::Value;

use super::RequestOptions;

const FIELD: &str = "options";

/// A request or a submission with its options. With none set, its JSON is the released struct's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WithOptions<T> {
    /// The released fields.
    #[serde(flatten)]
    pub base: T,
    /// The later options.
    #[serde(skip_serializing_if = "RequestOptions::is_empty")]
    pub options: RequestOptions,
}

impl<T> From<T> for WithOptions<T> {
    fn from(base: T) -> Self {
        Self { base, options: RequestOptions::default() }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for WithOptions<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for ObjectVisitor<T> {
    type Value = WithOptions<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        let mut fields = OtherFields { fields, options: None };
        let base = T::deserialize(MapAccessDeserializer::new(&mut fields))?;
        Ok(WithOptions { base, options: fields.options.unwrap_or_default() })
    }
}

/// An object's fields other than `options`, which it keeps.
struct OtherFields<A> {
    fields: A,
    options: Option<RequestOptions>,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for OtherFields<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        while let Some(name) = self.fields.next_key::<String>()? {
            if name != FIELD {
                return seed.deserialize(name.into_deserializer()).map(Some);
            }
            if self.options.replace(self.fields.next_value()?).is_some() {
                return Err(de::Error::duplicate_field(FIELD));
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.fields.next_value_seed(seed)
    }
}

impl<T: JsonSchema> JsonSchema for WithOptions<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = T::json_schema(generator);
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.insert(FIELD.to_owned(), generator.subschema_for::<RequestOptions>().into());
        }
        schema
    }
}
