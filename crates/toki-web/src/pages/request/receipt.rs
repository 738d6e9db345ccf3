//! The Receipt tab: what ran, on which machine, and against which source.

use axum::response::Response;
use maud::{Markup, html};
use toki_model::{
    Completeness, Containment, ExecutionPayload, Figure, FullReceipt, Input, Limits, RequestId,
};

use super::{extractor::RequestView, layout::Tab};
use crate::{
    extract::Path,
    result::PageResult,
    state::ApiClient,
    view::{
        Page, Tone, attachment,
        blocks::{card, code, facts, text},
        format, status,
    },
};

pub(crate) async fn page(request: RequestView) -> PageResult<Page> {
    let Some(receipt) = request.receipt().await? else {
        return Ok(request.page(Tab::Receipt, request.no_receipt_placeholder("No receipt")));
    };
    let download = html! { a.button href=(request.url_of("/receipt.json")) { "Download" } };
    let body = html! {
        .cards.halves {
            (card("Receipt", download, overview(&receipt)))
            (card("Source and inputs", "", inputs(&receipt)))
            (card("Machine", "", machine(&receipt)))
            (card("Containment and usage", "", containment(&receipt.containment)))
        }
    };
    Ok(request.page(Tab::Receipt, body))
}

/// Responds with the receipt's exact bytes, as `toki verify` reads them.
pub(crate) async fn download(
    ApiClient(client): ApiClient,
    Path(id): Path<RequestId>,
) -> PageResult<Response> {
    Ok(attachment(&format!("{id}.json"), client.receipt(&id).await?.into()))
}

fn overview(receipt: &FullReceipt) -> Markup {
    let judged_by = &receipt.details.judged_by;
    let judged = html! {
        @for (suite, by) in judged_by {
            div { code { (format::printable(suite)) } " by " (by.describe()) }
        }
    };
    facts([
        ("Id", code(&receipt.receipt)),
        ("Published", Some(format::time(receipt.published_at))),
        ("Verdict", receipt.evidence.verdict.and_then(text)),
        ("Judged", (!judged_by.is_empty()).then_some(judged)),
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
            @for input in inputs { (status::tag(Tone::Neutral, format::printable(&input.name))) " " }
            @if inputs.is_empty() { "none" }
        }
    };
    let directory = Some(&asked.directory).filter(|it| !it.is_root());
    facts([
        ("Identity", code(source.identity)),
        ("Commit", source.commit.as_ref().and_then(code)),
        ("Edits", text(if source.uncommitted { "uncommitted" } else { "none" })),
        ("Directory", directory.map(format::printable).and_then(code)),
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
        ("Memory", machine.memory_bytes.map(format::size).and_then(text)),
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
            (status::tag(Tone::Neutral, format!("{} CPUs", f64::from(cpus) / 1e3))) " "
        }
        @if let Some(bytes) = memory_bytes { (status::tag(Tone::Neutral, format::size(bytes))) " " }
        @if let Some(tasks) = tasks { (status::tag(Tone::Neutral, format::count(tasks, "task"))) " " }
        @if it.limits == Limits::default() { "none" }
        @if it.task_limit_hit { (status::tag(Tone::Doubtful, "the task limit was hit")) }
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
        ("Wall time", figure(it.usage.wall_ms, format::millis)),
        ("CPU time", figure(it.usage.cpu_ms, format::millis)),
        ("Peak memory", figure(it.usage.peak_memory_bytes, format::size)),
        ("Read", figure(it.usage.read_bytes, format::size)),
        ("Written", figure(it.usage.written_bytes, format::size)),
    ])
}
