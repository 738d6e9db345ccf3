//! The page of connected workers, with what each is running and what it offers, and of lost ones.

use std::{collections::BTreeSet, fmt::Display};

use futures_util::future::try_join_all;
use maud::{Markup, html};
use toki_model::Problem;
use toki_wire::{FullWorkerStatus, ListedRequest, LostWorker, WorkerState, WorkerStatus};

use crate::{
    result::PageResult,
    state::ApiClient,
    view::{
        Page, Refresh, Section, Tone, blocks, format,
        status::{self, Status},
        url,
    },
};

pub(super) async fn page(ApiClient(client): ApiClient) -> PageResult<Page> {
    let (workers, mut lost) = tokio::try_join!(client.worker_list(), client.lost_workers())?;
    let workers = workers.workers;
    // One may have come back between the two calls.
    lost.retain(|lost| workers.iter().all(|worker| worker.name != lost.name));
    let leased = workers.iter().filter_map(|worker| worker.request.as_ref());
    let work = try_join_all(leased.map(|id| client.request_overview(id.as_str()))).await?;
    let body = html! {
        h1 { "Workers" }
        div #lost {
            @if !lost.is_empty() {
                @let table = blocks::table(&["Status", "Worker", ">Last heard from"], &lost, lost_cells);
                (blocks::card("Lost workers", "in the last hour", table))
            }
        }
        div #connected {
            @if workers.is_empty() {
                .card { (blocks::empty(
                    "No worker is connected",
                    "Get an invite with `toki invite --role worker --name NAME`, and run `toki worker --join INVITE` on a build machine.",
                )) }
            }
            .cards {
                @for worker in &workers {
                    (card(
                        worker,
                        work.iter().map(|it| &it.request).find(|it| Some(&it.summary.request) == worker.request.as_ref()),
                    ))
                }
            }
        }
    };
    Ok(Page {
        title: "Workers".to_owned(),
        section: Some(Section::Workers),
        refresh: Refresh::Always,
        body,
    })
}

fn lost_cells(LostWorker { name, platform, seen_at }: &LostWorker) -> Markup {
    html! {
        td.state { (Status(Tone::Bad, "lost".to_owned())) }
        td.wide { b { (name) } @if let Some(platform) = platform { span.below { (platform) } } }
        td.figure.quiet data-label="last heard from" { (format::time(*seen_at)) }
    }
}

/// Renders one worker. `work` is the request that it holds a lease on.
fn card(worker: &FullWorkerStatus, work: Option<&ListedRequest>) -> Markup {
    let WorkerStatus { name, state, profile, warm, drained_at, .. } = &worker.base;
    let fault = worker.details.out_of_service.as_ref();
    let (tone, word) = match state {
        WorkerState::Busy => (Tone::Active, "busy"),
        WorkerState::Draining => (Tone::Active, "draining"),
        _ if fault.is_some() => (Tone::Bad, "out of service"),
        _ if profile.drained => (Tone::Bad, "output store corrupt"),
        WorkerState::Drained => (Tone::Neutral, "drained"),
        WorkerState::Idle => (Tone::Good, "idle"),
        WorkerState::Reconnecting => (Tone::Waiting, "reconnecting"),
        WorkerState::Unknown => (Tone::Neutral, "unknown"),
    };
    let running = work.map(|ListedRequest { summary, queued_at, .. }| {
        html! {
            a.name data-row href=(url::request(&summary.request)) { (summary.command) }
            span.below {
                (format::printable(&summary.project)) " · " (summary.subject) " · "
                (format::time(*queued_at))
            }
        }
    });
    let toolchains = html! {
        @for offer in &profile.toolchains {
            div {
                code { (offer.name) }
                @if let Some(digest) = offer.digest { span.below { (digest.short()) } }
            }
        }
    };
    let explained = |Problem { message, hint, .. }: &Problem| {
        html! { (format::message(message)) span.below { (format::message(hint)) } }
    };
    let capabilities = profile.capabilities.iter().map(ToString::to_string);
    let commands = worker.details.allow.iter().map(ToString::to_string);
    let facts = blocks::facts([
        ("Running", running),
        ("Fault", fault.map(explained)),
        ("Drained", drained_at.map(format::time)),
        ("Platform", blocks::text(profile.platform)),
        ("Labels", tags(&profile.labels)),
        (
            "Warm for",
            tags(warm.iter().map(|it| format::printable(&it.project)).collect::<BTreeSet<_>>()),
        ),
        ("Programs", tags(&profile.programs)),
        ("Allows", tags(capabilities.chain(commands))),
        ("Enforces", tags(&profile.limits).or_else(|| blocks::text("no limits"))),
        ("Repositories", tags(&profile.repositories)),
        ("Toolchains", Some(toolchains)),
        ("Release", blocks::text(&profile.version)),
    ]);
    blocks::card(name.as_str(), Status(tone, word.to_owned()), facts)
}

/// Renders each name as a tag, or returns `None` if there are no names.
fn tags(names: impl IntoIterator<Item: Display>) -> Option<Markup> {
    let tags = html! { @for name in names { (status::tag(Tone::Neutral, name.to_string())) " " } };
    Some(tags).filter(|tags| !tags.0.is_empty())
}
