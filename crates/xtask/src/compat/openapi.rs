//! Finds the changes between two OpenAPI documents that would break a client of the older one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::json_schema::{Comparison, Direction, entries, items, resolve};

/// Returns a line for each breaking change. `open_enums` may gain values in an answer.
pub(super) fn breaking_changes(old: &Value, new: &Value, open_enums: &[&str]) -> BTreeSet<String> {
    let mut comparison = Comparison::new(old, new, open_enums);
    for (section, components) in entries(&old["components"]) {
        for (name, _) in entries(components) {
            if new["components"][section].get(name).is_none() {
                comparison.report(&format!("components/{section}/{name}"), "it is gone");
            }
        }
    }
    for (path, operations) in entries(&old["paths"]) {
        for (method, old_operation) in entries(operations) {
            let route = format!("{} {path}", method.to_uppercase());
            let Some(new_operation) = new["paths"][path].get(method) else {
                comparison.report(&route, "the route is gone");
                continue;
            };
            compare_request(&mut comparison, &route, old_operation, new_operation);
            for (status, old_response) in entries(&old_operation["responses"]) {
                let at = format!("{route} response {status}");
                match new_operation["responses"].get(status) {
                    Some(new_response) => {
                        let (old, new) = (resolve(old, old_response), resolve(new, new_response));
                        compare_content(&mut comparison, &at, old, new, Direction::Answer);
                    }
                    None => comparison.report(&at, "it is gone"),
                }
            }
        }
    }
    comparison.into_changes()
}

/// Compares what two operations ask of a caller: the id, the roles, the parameters and the body.
fn compare_request<'a>(
    comparison: &mut Comparison<'a>,
    route: &str,
    old: &'a Value,
    new: &'a Value,
) {
    let (old_id, new_id) = (&old["operationId"], &new["operationId"]);
    if old_id != new_id {
        comparison.report(route, format!("the operation id is {new_id}, not {old_id}"));
    }
    for role in items(&old["security"]) {
        if !items(&new["security"]).any(|it| it == role) {
            comparison.report(route, format!("{role} may not call it any more"));
        }
    }

    let place = |it: &Value| format!("{route} parameter {}", it["name"]);
    for old_parameter in items(&old["parameters"]) {
        let at = place(old_parameter);
        match same_parameter(new, old_parameter) {
            Some(new) => {
                comparison.compare(
                    &at,
                    &old_parameter["schema"],
                    &new["schema"],
                    Direction::Request,
                );
            }
            None => comparison.report(&at, "it is gone"),
        }
    }
    let is_required = |it: &Value| it["required"] == true;
    for parameter in items(&new["parameters"]).filter(|it| is_required(it)) {
        if !same_parameter(old, parameter).is_some_and(is_required) {
            comparison.report(&place(parameter), "it is newly required");
        }
    }

    let (at, old_body, new_body) =
        (format!("{route} body"), &old["requestBody"], &new["requestBody"]);
    if is_required(new_body) && !is_required(old_body) {
        comparison.report(&at, "it is newly required");
    }
    compare_content(comparison, &at, old_body, new_body, Direction::Request);
}

/// Finds the parameter of `operation` that has the name and location of `parameter`.
fn same_parameter<'a>(operation: &'a Value, parameter: &Value) -> Option<&'a Value> {
    items(&operation["parameters"])
        .find(|it| it["name"] == parameter["name"] && it["in"] == parameter["in"])
}

/// Compares the schema of each media type of two request bodies or two responses.
fn compare_content<'a>(
    comparison: &mut Comparison<'a>,
    at: &str,
    old: &'a Value,
    new: &'a Value,
    direction: Direction,
) {
    for (media_type, old) in entries(&old["content"]) {
        match new["content"].get(media_type) {
            Some(new) => comparison.compare(at, &old["schema"], &new["schema"], direction),
            None => comparison.report(at, format!("{media_type} is gone")),
        }
    }
}

#[cfg(test)]
mod tests;
