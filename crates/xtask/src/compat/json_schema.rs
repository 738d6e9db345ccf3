//! Finds the changes between two JSON Schemas that would break a user of the older one.
//!
//! It understands the keywords that `schemars` writes. Any change to another keyword is reported.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Keywords that only document a schema, and may change freely.
const ANNOTATIONS: [&str; 7] =
    ["$defs", "$schema", "deprecated", "description", "example", "examples", "title"];

/// Keywords that have rules of their own below. Every other keyword must keep its value.
const STRUCTURE: [&str; 8] =
    ["additionalProperties", "const", "default", "enum", "items", "properties", "required", "type"];

/// Who writes the values that a schema describes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Direction {
    /// The old version writes and the new one reads, so the schema may accept more.
    Request,
    /// The new version writes and the old one reads, so the schema may only add properties.
    Answer,
}

/// One of the kinds of value that a schema allows: a single literal, or a whole JSON type.
struct Variant<'a> {
    /// The name of the definition that it came from, if it was reached through a `$ref`.
    definition: Option<&'a str>,
    /// The JSON type, or `any`.
    kind: &'a str,
    literal: Option<&'a Value>,
    schema: &'a Value,
}

impl Variant<'_> {
    fn describe(&self) -> String {
        match (self.literal, self.definition) {
            (Some(literal), _) => format!("the value {literal}"),
            (None, Some(name)) => format!("the type {name} ({})", self.kind),
            (None, None) => format!("the type {}", self.kind),
        }
    }
}

/// A comparison of schemas from two documents, which collects the breaking changes.
pub(super) struct Comparison<'a> {
    /// The documents in which `$ref`s are resolved.
    old_document: &'a Value,
    new_document: &'a Value,
    /// The names of the enums that may gain values in an answer.
    open_enums: &'a [&'a str],
    /// The addresses and JSON type of each compared pair of schemas, so that a recursive one ends.
    visited: BTreeSet<(*const Value, *const Value, &'a str, Direction)>,
    changes: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(old: &'a Value, new: &'a Value, open_enums: &'a [&'a str]) -> Self {
        Self {
            old_document: old,
            new_document: new,
            open_enums,
            visited: BTreeSet::new(),
            changes: BTreeSet::new(),
        }
    }

    /// Records a breaking change at the place `at`.
    pub(super) fn report(&mut self, at: &str, change: impl std::fmt::Display) {
        self.changes.insert(format!("{at}: {change}"));
    }

    /// Returns a line for each breaking change.
    pub(super) fn into_changes(self) -> BTreeSet<String> {
        self.changes
    }

    /// Compares two schemas, and all that they refer to. `at` names their place in reports.
    pub(super) fn compare(&mut self, at: &str, old: &'a Value, new: &'a Value, way: Direction) {
        if way == Direction::Request && old.get("default").is_some_and(|it| *it != new["default"]) {
            self.report(at, format!("the default is {}, not {}", new["default"], old["default"]));
        }
        let old_variants = variants(self.old_document, old, None);
        let new_variants = variants(self.new_document, new, None);
        for old in &old_variants {
            match counterpart(old, &new_variants) {
                Some(new) => self.compare_variants(at, old, new, way),
                None => self.report(at, format!("{} is gone", old.describe())),
            }
        }
        for new in &new_variants {
            let is_open = new.literal.is_some()
                && new.definition.is_some_and(|name| self.open_enums.contains(&name));
            if way == Direction::Answer && !is_open && counterpart(new, &old_variants).is_none() {
                self.report(at, format!("{} is new to released readers", new.describe()));
            }
        }
    }

    fn compare_variants(&mut self, at: &str, old: &Variant<'a>, new: &Variant<'a>, way: Direction) {
        // A client generated from the document has a type of that name.
        if old.definition.is_some() && old.definition != new.definition {
            self.report(at, format!("{} became {}", old.describe(), new.describe()));
        }
        let (old_schema, new_schema) = (old.schema, new.schema);
        let pair = (std::ptr::from_ref(old_schema), std::ptr::from_ref(new_schema), old.kind, way);
        if old.literal.is_some() || old.kind == "null" || !self.visited.insert(pair) {
            return;
        }
        let at = old.definition.unwrap_or(at);
        let keywords = entries(old_schema).chain(entries(new_schema)).map(|(name, _)| name);
        for name in keywords.filter(|it| !ANNOTATIONS.contains(it) && !STRUCTURE.contains(it)) {
            let (old, new) = (&old_schema[name], &new_schema[name]);
            if old != new {
                self.report(at, format!("`{name}` is {new}, not {old}"));
            }
        }
        match old.kind {
            "array" => {
                self.compare(&format!("{at}[]"), &old_schema["items"], &new_schema["items"], way);
            }
            "object" => self.compare_objects(at, old_schema, new_schema, way),
            _ => {}
        }
    }

    fn compare_objects(&mut self, at: &str, old: &'a Value, new: &'a Value, way: Direction) {
        for (name, old_property) in entries(&old["properties"]) {
            let at = format!("{at}.{name}");
            match new["properties"].get(name) {
                Some(new_property) => self.compare(&at, old_property, new_property, way),
                None => self.report(&at, "the property is gone"),
            }
        }
        let (old_others, new_others) = (&old["additionalProperties"], &new["additionalProperties"]);
        if old_others.is_object() {
            self.compare(&format!("{at}.*"), old_others, new_others, way);
        }
        let (was_closed, is_closed) = (*old_others == false, *new_others == false);
        match way {
            Direction::Request => {
                for name in required(new).difference(&required(old)) {
                    self.report(&format!("{at}.{name}"), "it is newly required in a request");
                }
                if was_closed != is_closed {
                    let treatment = if is_closed { "refused" } else { "accepted" };
                    self.report(at, format!("unknown properties are newly {treatment}"));
                }
            }
            Direction::Answer => {
                for name in required(old).difference(&required(new)) {
                    self.report(&format!("{at}.{name}"), "an answer may newly leave it out");
                }
                for (name, _) in entries(&new["properties"]) {
                    if was_closed && old["properties"].get(name).is_none() {
                        self.report(&format!("{at}.{name}"), "released readers refuse it");
                    }
                }
            }
        }
    }
}

/// Flattens a schema's references, unions, lists of types and enums into its variants.
///
/// `schemars` writes one Rust enum in several ways, depending on which variants have doc comments.
fn variants<'a>(
    document: &'a Value,
    schema: &'a Value,
    definition: Option<&'a str>,
) -> Vec<Variant<'a>> {
    if let Some(reference) = schema["$ref"].as_str() {
        return variants(document, resolve(document, schema), reference.rsplit('/').next());
    }
    if let Some(union) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        return union.iter().flat_map(|member| variants(document, member, definition)).collect();
    }
    let variant = |kind, literal| Variant { definition, kind, literal, schema };
    let kind = schema["type"].as_str().unwrap_or("any");
    let literals = schema["enum"].as_array().map(Vec::as_slice);
    if let Some(literals) = literals.or(schema.get("const").map(std::slice::from_ref)) {
        return literals.iter().map(|literal| variant(kind, Some(literal))).collect();
    }
    match schema["type"].as_array() {
        Some(kinds) => kinds.iter().filter_map(Value::as_str).map(|it| variant(it, None)).collect(),
        None => vec![variant(kind, None)],
    }
}

/// Finds the variant among `candidates` that stands for the same values as `variant`.
fn counterpart<'v, 'a>(
    variant: &Variant,
    candidates: &'v [Variant<'a>],
) -> Option<&'v Variant<'a>> {
    let alike: Vec<_> = (candidates.iter())
        .filter(|candidate| candidate.kind == variant.kind && candidate.literal == variant.literal)
        .collect();
    // The object variants of a Rust enum differ in the property that they require.
    let names = required(variant.schema);
    let same_tag = alike.iter().find(|candidate| required(candidate.schema) == names);
    same_tag.or(alike.first().filter(|_| alike.len() == 1)).copied()
}

/// Returns what `value` refers to if it is a `$ref` (null if that is missing), or else `value`.
pub(super) fn resolve<'a>(document: &'a Value, value: &'a Value) -> &'a Value {
    match value["$ref"].as_str() {
        Some(target) => document.pointer(target.trim_start_matches('#')).unwrap_or(&Value::Null),
        None => value,
    }
}

/// Returns the fields of a JSON object, and none for any other value.
pub(super) fn entries(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    object.as_object().into_iter().flat_map(Map::iter).map(|(name, value)| (name.as_str(), value))
}

/// Returns the items of a JSON array, and none for any other value.
pub(super) fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn required(schema: &Value) -> BTreeSet<&str> {
    items(&schema["required"]).filter_map(Value::as_str).collect()
}
