//! What a receipt says ran, where, and against which source.

use axum::response::Response;
use maud::{Markup, html};
use toki_model::{Completeness, Containment, ExecutionPayload, Figure, Input, Limits, RequestId};

use super::{Shown, Tab};
use crate::{
    Answer,
    coordinator::Api,
    extract::Path,
    view::{
        Page, Tone, attachment,
        blocks::{card, code, facts, text},
        marks, words,
    },
};

pub(crate) async fn page(shown: Shown) -> Answer<Page> {
    let Some(receipt) = shown.receipt().await? else {
        return Ok(shown.simple_page(Tab::Receipt, shown.lacking("No receipt")));
    };
    let download = html! { a.button href=(shown.address("/receipt.json")) { "Download" } };
    let body = html! {
        .cards.halves {
            (card("Receipt", download, record(&receipt)))
            (card("Source and inputs", "", inputs(&receipt)))
            (card("Machine", "", machine(&receipt)))
            (card("Containment and usage", "", containment(&receipt.containment)))
        }
    };
    Ok(shown.simple_page(Tab::Receipt, body))
}

/// The payload's exact bytes, as `toki verify` takes them.
pub(crate) async fn download(Api(client): Api, Path(id): Path<RequestId>) -> Answer<Response> {
    Ok(attachment(&format!("{id}.json"), client.receipt(&id).await?.into()))
}

fn record(receipt: &ExecutionPayload) -> Markup {
    facts([
        ("Id", code(&receipt.receipt)),
        ("Published", Some(words::time(receipt.published_at))),
        ("Verdict", receipt.evidence.verdict.and_then(text)),
        ("Action", code(&receipt.action)),
        ("Action key", code(receipt.action_key)),
        ("Class", text(receipt.hermeticity)),
        ("Trust", text(receipt.trust)),
        ("Schema", text(format_args!("{} {}", receipt.schema, receipt.version))),
    ])
}

fn inputs(ExecutionPayload { source, asked, workspace, .. }: &ExecutionPayload) -> Markup {
    let names = |inputs: &[Input]| {
        html! {
            @for input in inputs { (marks::tag(Tone::Neutral, words::plain(&input.name))) " " }
            @if inputs.is_empty() { "none" }
        }
    };
    let directory = Some(&asked.directory).filter(|it| !it.is_root());
    facts([
        ("Identity", code(source.identity)),
        ("Commit", source.commit.as_ref().and_then(code)),
        ("Edits", text(if source.uncommitted { "uncommitted" } else { "none" })),
        ("Directory", directory.map(words::plain).and_then(code)),
        ("Workspace", text(format_args!("{workspace}, under {}", source.checkout))),
        ("Declared", Some(names(&asked.inputs.declared))),
        ("Observed", Some(names(&asked.inputs.observed))),
    ])
}

fn machine(receipt: &ExecutionPayload) -> Markup {
    let machine = receipt.evidence.run.as_ref().map(|run| run.machine.clone()).unwrap_or_default();
    let tools = receipt.toolchain.tools.iter().map(|tool| {
        let version =
            html! { (tool.version) " " code.quiet title=(tool.digest) { (tool.digest.short()) } };
        (tool.name.as_str(), Some(version))
    });
    let known = [
        ("Worker", text(format_args!("{} ({})", receipt.worker, receipt.platform.platform))),
        ("System", machine.system.and_then(text)),
        ("Processor", machine.cpu.and_then(text)),
        ("Cores", machine.cores.and_then(text)),
        ("Memory", machine.memory_bytes.map(words::size).and_then(text)),
        ("Toolchain", code(receipt.toolchain.digest)),
    ];
    facts(known.into_iter().chain(tools))
}

fn containment(it: &Containment) -> Markup {
    let figure = |figure: Figure, unit: fn(u64) -> String| {
        Some(html! {
            @if let Some(value) = figure.value {
                @if figure.completeness == Completeness::Partial { "at least " }
                (unit(value))
                @if let Some(scope) = figure.scope {
                    " " span.quiet { (scope.as_str().replace('-', " ")) }
                }
            } @else { span.quiet { "unavailable" } }
        })
    };
    let limits = html! {
        @let Limits { cpu_millis, memory_bytes, tasks } = it.limits;
        @if let Some(cpus) = cpu_millis {
            (marks::tag(Tone::Neutral, format!("{} CPUs", f64::from(cpus) / 1e3))) " "
        }
        @if let Some(bytes) = memory_bytes { (marks::tag(Tone::Neutral, words::size(bytes))) " " }
        @if let Some(tasks) = tasks { (marks::tag(Tone::Neutral, words::count(tasks, "task"))) " " }
        @if it.limits == Limits::default() { "none" }
        @if it.task_limit_hit { (marks::tag(Tone::Doubtful, "the task limit was hit")) }
    };
    facts([
        ("Boundary", text(it.boundary)),
        (
            "Clean-up",
            text(format_args!(
                "{}: {} killed, {} survived",
                it.cleanup, it.leftovers, it.survivors
            )),
        ),
        ("Limits", Some(limits)),
        ("Wall time", figure(it.usage.wall_ms, words::millis)),
        ("CPU time", figure(it.usage.cpu_ms, words::millis)),
        ("Peak memory", figure(it.usage.peak_memory_bytes, words::size)),
        ("Read", figure(it.usage.read_bytes, words::size)),
        ("Written", figure(it.usage.written_bytes, words::size)),
    ])
}
