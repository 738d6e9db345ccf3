//! Macros for types that parse from text and print as text, and have the same form in JSON.

/// Implements `Serialize`, `Deserialize` and `JsonSchema` through `Display` and `FromStr`.
#[doc(hidden)]
#[macro_export]
macro_rules! serde_as_text {
    ($type:ident) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    };
}

/// Declares a string type whose values have all passed the check `$valid`.
macro_rules! checked_string {
    ($(#[$doc:meta])* $type:ident, $expected:expr, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(String);

        impl $type {
            /// Returns the text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Malformed;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let valid: fn(&str) -> bool = $valid;
                if valid(text) { Ok(Self(text.to_owned())) } else { Err($crate::Malformed::new(text, $expected)) }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::serde_as_text!($type);
    };
}

/// Declares an enum whose variants are each spelt as one fixed word, in JSON and in text.
///
/// Two optional clauses follow the variants. `unknown = Variant;` names the variant that a word from a
/// newer Toki is read as (see `Tolerant`). `one_of = ["word", …];` lists the words that have their own
/// branch in the JSON Schema (see `EnumShape`).
macro_rules! words {
    (
        $(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }
        $(unknown = $substitute:ident;)?
        $(one_of = [$($own_branch:literal),+];)?
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[schemars(transform = crate::EnumShape(Self::OWN_BRANCHES))]
        $(#[$doc])*
        pub enum $type {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $type {
            /// Every variant, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            const OWN_BRANCHES: &[&str] = &[$($($own_branch),+)?];

            /// Returns the variant's word.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Malformed;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Malformed::new(text, format!("one of {}", [$($word),+].join(", ")))),
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::Tolerant for $type {
            fn downgrade(json: &mut serde_json::Value) -> Result<(), $crate::UnknownValue> {
                if let Some(unknown) = $crate::UnknownValue::of::<Self>(json) {
                    let substitute: Option<Self> = None$(.or(Some(Self::$substitute)))?;
                    *json = substitute.ok_or(unknown)?.as_str().into();
                }
                Ok(())
            }
        }
    };
}

pub(crate) use {checked_string, words};

/// The error for text that does not parse as the expected kind of value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    found: String,
    expected: String,
}

impl Malformed {
    /// Creates the error "`found` is not `expected`". Only the first 80 characters of `found` are kept.
    pub fn new(found: &str, expected: impl Into<String>) -> Self {
        Self { found: found.chars().take(80).collect(), expected: expected.into() }
    }
}

impl std::fmt::Display for Malformed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} is not {}", self.found, self.expected)
    }
}

impl std::error::Error for Malformed {}

pub(crate) fn is_lower_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
