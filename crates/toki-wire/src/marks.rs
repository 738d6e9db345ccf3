//! The bodies of the calls that test or dismiss what history says: triage, and forgetting a mark.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{Project, Request, RequestOptions, tolerant};

/// A request as it was submitted, from which it can be run again in another way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SubmittedRequest {
    /// The request, without the variables in `withheld`.
    pub request: Request,
    /// Its options.
    pub options: RequestOptions,
    /// The names of its variables that look secret. Their values are never given back.
    pub withheld: Vec<String>,
}

tolerant!(SubmittedRequest {});

impl SubmittedRequest {
    /// Joins the three parts.
    pub fn new(request: Request, options: RequestOptions, withheld: Vec<String>) -> Self {
        Self { request, options, withheld }
    }
}

/// The body that dismisses tests' flaky and failing marks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dismissal {
    /// The project whose history has the marks.
    pub project: Project,
    /// A test's exact name, or else a part of `SUITE NAME` that any number of tests have.
    pub name: String,
}
