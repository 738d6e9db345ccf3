//! Checks that the interfaces which Toki describes have only grown: the HTTP API, the payloads,
//! the command line and the MCP tools.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Write},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toki_model::Schema;

use crate::{
    compat::{
        json_schema::{Comparison, Direction},
        openapi,
        sandbox::{
            Sandbox, Toki,
            Version::{Current, Release},
            text,
        },
    },
    process::Process,
};

pub(super) fn openapi(sandbox: &Sandbox) -> Result<()> {
    let old = sandbox.toki(Release, "user").json("openapi")?;
    let new = sandbox.toki(Current, "user").json("openapi")?;
    ensure!(old["paths"].as_object().is_some_and(|it| !it.is_empty()), "the release has no routes");
    expect_none(openapi::breaking_changes(&old, &new, sandbox.builds.release.open_enums))
}

/// Compares the files in the release's `schemas/` with the schemas of the current types.
pub(super) fn payloads(sandbox: &Sandbox) -> Result<()> {
    let mut changes = BTreeSet::new();
    let mut compared = 0;
    for entry in fs::read_dir(sandbox.builds.release_source.join("schemas"))? {
        let entry = entry?;
        let file_name = entry.file_name().to_string_lossy().into_owned();
        let Some(name) = file_name.strip_suffix(".v1.json") else { continue };
        let old: Value = serde_json::from_slice(&fs::read(entry.path())?)?;
        let kind = Schema::ALL.iter().find(|kind| kind.to_string() == name);
        let new = kind.with_context(|| format!("the payload {name} is gone"))?.json_schema();
        let new = new.as_value();
        let mut comparison = Comparison::new(&old, new, sandbox.builds.release.open_enums);
        comparison.compare(name, &old, new, Direction::Answer);
        changes.extend(comparison.into_changes());
        compared += 1;
    }
    ensure!(compared > 0, "the release has no payload schemas");
    expect_none(changes)
}

pub(super) fn commands(sandbox: &Sandbox) -> Result<()> {
    let old = commands_and_flags(&sandbox.toki(Release, "user"))?;
    let new = commands_and_flags(&sandbox.toki(Current, "user"))?;
    ensure!(old.contains("toki tests flaky --since"), "cannot read the release's completions");
    expect_none(old.difference(&new).map(|line| format!("`{line}` is gone")).collect())
}

/// Returns a line such as `toki tests --limit` for every command and every flag.
///
/// They come from the completion script for Elvish, which is generated from the same definitions
/// as `--help`, and whose layout does not change when the help is reworded or regrouped.
fn commands_and_flags(toki: &Toki) -> Result<BTreeSet<String>> {
    let (mut found, mut command) = (BTreeSet::new(), String::new());
    for line in toki.run("completions elvish")?.lines().map(str::trim) {
        // A block starts with `&'toki;tests'= {`, and holds lines of `cand WORD 'description'`.
        if let Some(path) = line.strip_prefix("&'").and_then(|it| it.strip_suffix("'= {")) {
            command = path.replace(';', " ");
        } else if let Some((word, _)) = line.strip_prefix("cand ").and_then(|it| it.split_once(' '))
        {
            found.insert(format!("{command} {word}"));
        }
    }
    Ok(found)
}

pub(super) fn mcp(sandbox: &Sandbox) -> Result<()> {
    let old_tools = mcp_tools(&sandbox.toki(Release, "user"))?;
    let new_tools = mcp_tools(&sandbox.toki(Current, "user"))?;
    ensure!(!old_tools.is_empty(), "the release has no MCP tools");
    let mut changes = BTreeSet::new();
    for old in &old_tools {
        let name = format!("the tool {}", text(old, "/name")?);
        let Some(new) = new_tools.iter().find(|new| new["name"] == old["name"]) else {
            changes.insert(format!("{name} is gone"));
            continue;
        };
        let (old, new) = (&old["inputSchema"], &new["inputSchema"]);
        let mut comparison = Comparison::new(old, new, &[]);
        comparison.compare(&name, old, new, Direction::Request);
        changes.extend(comparison.into_changes());
    }
    expect_none(changes)
}

/// Starts `toki mcp`, and returns its answer to `tools/list`.
fn mcp_tools(toki: &Toki) -> Result<Vec<Value>> {
    let (stdin, mut requests) = io::pipe()?;
    let mut server = Process::spawn(toki.command("mcp").stdin(stdin))?;
    let client = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": { "name": "compat", "version": "1" },
    });
    for message in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ] {
        writeln!(requests, "{message}")?;
    }
    let answer = server.wait_until("it lists its tools", |server| {
        let stdout = server.stdout();
        let mut answers = stdout.lines().filter_map(|line| serde_json::from_str(line).ok());
        Ok(answers.find(|answer: &Value| answer["id"] == 2))
    })?;
    let tools = answer["result"]["tools"].as_array().cloned();
    tools.with_context(|| format!("{} listed no tools: {answer}", toki.describe("mcp")))
}

fn expect_none(changes: BTreeSet<String>) -> Result<()> {
    let changes = Vec::from_iter(changes);
    ensure!(
        changes.is_empty(),
        "the current build breaks the release's users:\n  {}",
        changes.join("\n  ")
    );
    Ok(())
}
