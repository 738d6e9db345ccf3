//! Builds the URLs by which pages link to each other.

use serde::Serialize;
use toki_model::{Project, RequestId, TestId};

pub(crate) fn request(id: &RequestId) -> String {
    format!("/requests/{id}")
}

pub(crate) fn test(project: &Project, TestId { suite, name }: &TestId) -> String {
    with_query("/test", &[("project", project.as_str()), ("suite", suite), ("test", name)])
}

pub(crate) fn with_query(path: &str, query: &impl Serialize) -> String {
    match serde_urlencoded::to_string(query).expect("queries are flat") {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
