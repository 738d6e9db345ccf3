//! Keeps the JSON Schema of an enum in its released shape, however its variants are documented.

use schemars::{Schema, transform::Transform};
use serde_json::{Value, json};

/// A schema transform that lists an enum's words in one `enum`, except those that it names.
///
/// Schemars gives each documented variant its own branch of a `oneOf`, from which a code generator
/// may make another type than from a plain list. So only the words that were released with their
/// own branch keep it. The documentation of the others moves into the enum's description.
///
/// Name the words in a constant: an array in the attribute needs a feature of syn that is on only if
/// some other crate of the build turns it on.
#[derive(Clone, Copy, Debug)]
pub struct EnumShape(pub &'static [&'static str]);

impl EnumShape {
    /// Returns the shape in which no word has a branch of its own.
    pub(crate) fn plain() -> Self {
        Self(&[])
    }
}

impl Transform for EnumShape {
    fn transform(&mut self, schema: &mut Schema) {
        let Some(Value::Array(all)) = schema.remove("oneOf") else { return };
        let (mut words, mut branches, mut meanings) = (Vec::new(), Vec::new(), String::new());
        for branch in all {
            match (&branch["enum"], branch["const"].as_str()) {
                (Value::Array(undocumented), _) => words.extend(undocumented.iter().cloned()),
                (_, Some(word)) if !self.0.contains(&word) => {
                    words.push(word.into());
                    if let Some(meaning) = branch["description"].as_str() {
                        meanings += &format!("\n- `{word}`: {}", meaning.replace('\n', " "));
                    }
                }
                _ => branches.push(branch),
            }
        }
        if !meanings.is_empty() {
            let summary = schema.get("description").and_then(Value::as_str).unwrap_or_default();
            let description = format!("{summary}\n{meanings}");
            schema.insert("description".to_owned(), description.trim_start().into());
        }
        if branches.is_empty() {
            schema.insert("type".to_owned(), "string".into());
            schema.insert("enum".to_owned(), words.into());
        } else {
            if !words.is_empty() {
                branches.insert(0, json!({ "type": "string", "enum": words }));
            }
            schema.insert("oneOf".to_owned(), branches.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use schemars::schema_for;

    use super::*;
    use crate::{TestOutcome, Verdict};

    #[test]
    fn documented_variants_stay_a_plain_list() {
        let schema = schema_for!(Verdict).to_value();
        assert_eq!(schema["enum"], json!(["passed", "failed", "incomplete", "no-tests"]));
        assert_eq!(schema["oneOf"], Value::Null);
        assert!(schema["description"].as_str().unwrap().contains("\n- `no-tests`: The command"));
    }

    #[test]
    fn a_word_that_was_released_with_its_own_branch_keeps_it() {
        let schema = schema_for!(TestOutcome).to_value();
        assert_eq!(schema["oneOf"][0]["enum"], json!(["passed", "failed", "skipped"]));
        assert_eq!(schema["oneOf"][1]["const"], "missing");
    }
}
