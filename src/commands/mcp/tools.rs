//! The tools and their arguments. Doc comments become descriptions in the input schemas, which
//! agents read, so the argument types have none.

use std::{path::PathBuf, time::Duration};

use rmcp::{
    model::{JsonObject, Tool, ToolAnnotations},
    schemars::JsonSchema,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use toki_model::{Code, Problem, Result};

/// The most bytes of text in a page of a log or of failures: about 4,000 tokens.
pub(super) const PAGE_BYTES: usize = 16_000;

/// The most changed files, and the most artefacts, that an answer lists.
pub(super) const MAX_LISTED: usize = 20;

/// Returns every tool, as `tools/list` describes it.
pub(super) fn all() -> Vec<Tool> {
    let reads = || ToolAnnotations::new().read_only(true);
    let acts = || ToolAnnotations::new().read_only(false).destructive(false);
    vec![
        tool::<RunArguments>(
            "run",
            "Run a build or tests against the working tree, and give a short summary with the \
             verdict, the names of the failed tests, the first failures and compiler errors, and \
             Toki's warnings. If it has `more`, call `failures` for the rest. If `state` is \
             still queued or running, the run goes on: call `wait`. Cancelling this call cancels \
             the run.",
            acts(),
        ),
        tool::<WaitArguments>("wait", "Wait for a request to end, and give its summary.", reads()),
        tool::<CancelArguments>(
            "cancel",
            "Cancel a request, and give its summary.",
            acts().idempotent(true),
        ),
        tool::<FailuresArguments>(
            "failures",
            "Page through all of a finished request's compiler errors, failed tests with their \
             output, tests that never reported, and warnings, in that order. `logs` has the \
             rest of an entry that is `cut`.",
            reads(),
        ),
        tool::<LogsArguments>(
            "logs",
            "Page through or search a request's output by line, during the run or after it.",
            reads(),
        ),
        tool::<ApplyArguments>(
            "apply",
            "Copy the source files that a run changed (its `changedFiles`) into the checkout, never \
             over a newer edit. With `diff`, only give the patch.",
            acts().idempotent(true),
        ),
        tool::<FetchArguments>(
            "fetch",
            "Download files that a run left on the worker, which are ignored or in target/, such as \
             its `leftFiles`. Call it before the next run, which removes them.",
            acts().idempotent(true),
        ),
        tool::<TestHistoryArguments>(
            "test_history",
            "Tell whether a test is known to be flaky or failing, and give its latest results. \
             Ask before blaming a change for a failure.",
            reads(),
        ),
        tool::<TriageArguments>(
            "triage",
            "Find out whether a failure is due to your change. It runs each failed test of a request \
             again, on the same source and on the merge base, and gives its `cause`: this-change, \
             already-failing, flaky or unclear. If `state` is running, call it again with the same \
             arguments.",
            acts(),
        ),
        tool::<BisectArguments>(
            "bisect",
            "Find the first commit on which a command fails, even if only sometimes, without touching \
             the checkout. It gives `firstBad`, or `candidates` if commits that do not build are in the \
             way. If `state` is running, call it again with the same arguments.",
            acts(),
        ),
    ]
}

/// Describes a tool whose input schema is that of `T`.
fn tool<T: JsonSchema + 'static>(
    name: &'static str,
    description: &'static str,
    annotations: ToolAnnotations,
) -> Tool {
    Tool::new(name, description, JsonObject::new()).with_input_schema::<T>().annotate(annotations)
}

/// Deserialises a tool's arguments.
pub(super) fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).map_err(|error| {
        let message = format!("the arguments cannot be used: {error}");
        Problem::new(Code::Usage, message, "follow the tool's input schema")
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct RunArguments {
    /// The program and its arguments, one to an item: ["cargo", "test", "-p", "shop"]. Accepted are
    /// cargo build, check, test, clippy, bench, nextest run, doc and fmt --check, or an alias for one of
    /// them; rustc; node --test; and what `allow` in toki.toml or a worker allows. `cargo run` is not.
    pub(super) command: Vec<String>,
    /// Where it starts, inside a Git checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
    /// Options of `toki run`, such as ["--timeout=10m", "--env=RUST_LOG=debug", "--fresh", "--pull",
    /// "--runtime-env=SERVER=test", "--keep=target/criterion", "--require-tests=required.json",
    /// "--plain-suites=shop::cli", "--apply", "--junit=report.xml"]. To get results sooner: "--parallel" runs all test binaries at once,
    /// "--failed" only the tests that did not pass last time, "--changed" only the suites whose
    /// inputs have changed, and "--shards=4" spreads the tests over four workers. With
    /// "--allow-quarantined", `exitStatus` is 0 if all that fails is quarantined in toki.toml.
    #[serde(default)]
    pub(super) options: Vec<String>,
    #[serde(default)]
    pub(super) wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct WaitArguments {
    pub(super) request: Reference,
    #[serde(default)]
    pub(super) wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct CancelArguments {
    pub(super) request: Reference,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct FailuresArguments {
    pub(super) request: Reference,
    /// The `next` of the page before.
    pub(super) from: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct LogsArguments {
    pub(super) request: Reference,
    /// The line to start at, from 1, such as the `next` of the page before.
    pub(super) from: Option<usize>,
    /// The most lines to give. A page holds at most 16,000 bytes anyway.
    pub(super) limit: Option<usize>,
    /// Give the last lines, not the first.
    #[serde(default)]
    pub(super) tail: bool,
    /// Give only the lines that hold this text, each behind its number.
    pub(super) contains: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct TestHistoryArguments {
    /// A test's name, or part of `SUITE NAME`.
    pub(super) name: String,
    /// A folder in the project's checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
    /// The most results to give: 10 by default, and 40 at most.
    pub(super) limit: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct ApplyArguments {
    pub(super) request: Reference,
    /// Give the changes as a patch, and copy nothing.
    #[serde(default)]
    pub(super) diff: bool,
    /// A folder in the checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct FetchArguments {
    pub(super) request: Reference,
    /// Files, folders or globs, from `directory`. By default, the run's `leftFiles`.
    #[serde(default)]
    pub(super) paths: Vec<PathBuf>,
    /// A folder to put them below, instead of at the same paths in the checkout.
    pub(super) out: Option<PathBuf>,
    /// A folder in the checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct TriageArguments {
    /// By default, `last`.
    pub(super) request: Option<Reference>,
    /// The revision whose merge base to compare with. By default, the main branch.
    pub(super) base: Option<String>,
    /// A folder in the checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
    #[serde(default)]
    pub(super) wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(crate = "rmcp::schemars")]
pub(super) struct BisectArguments {
    /// The program and its arguments, as for `run`.
    pub(super) command: Vec<String>,
    /// A revision on which the command passes.
    pub(super) good: String,
    /// A later revision on which it fails. By default, HEAD.
    pub(super) bad: Option<String>,
    /// Where the command starts, inside a Git checkout. By default, where this server started.
    pub(super) directory: Option<PathBuf>,
    /// Options of `toki bisect`, such as ["--runs=100", "--timeout=2m", "--env=RUST_LOG=debug"].
    #[serde(default)]
    pub(super) options: Vec<String>,
    #[serde(default)]
    pub(super) wait_seconds: WaitSeconds,
}

/// A request's id, a unique prefix, or `last` for the latest run.
#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
pub(super) struct Reference(pub(super) String);

/// How many seconds to wait before answering that the request has not ended; 50 by default.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(crate = "rmcp::schemars", inline)]
pub(super) struct WaitSeconds(u32);

impl Default for WaitSeconds {
    /// The official clients give a call up after 60 s, which would cancel its run.
    fn default() -> Self {
        Self(50)
    }
}

impl From<WaitSeconds> for Duration {
    fn from(WaitSeconds(seconds): WaitSeconds) -> Self {
        Self::from_secs(seconds.into())
    }
}
