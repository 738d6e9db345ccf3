//! The Artefacts tab: the files that a run kept, and those that it changed in the source tree.

use std::{env, num::NonZeroU32};

use axum::{body::Body, response::Response};
use maud::html;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::{ExecutionPayload, IoContext, RequestId};
use tokio_util::io::ReaderStream;

use super::{extractor::RequestView, layout::Tab};
use crate::{
    extract::{Path, Query},
    failure::no_such_page,
    result::PageResult,
    state::ApiClient,
    view::{
        Page, Pager, Tone, attachment, blocks, format,
        status::{self, Icon},
        url,
    },
};

const PAGE_SIZE: u32 = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct PageQuery {
    page: Option<NonZeroU32>,
}

pub(crate) async fn page(request: RequestView, Query(query): Query<PageQuery>) -> PageResult<Page> {
    let Some(receipt) = request.receipt().await? else {
        return Ok(request.page(Tab::Artifacts, request.no_receipt_placeholder("No artefacts")));
    };
    let (id, here) = (format::short(&request.summary.request), request.url_of("/artifacts"));
    let artifacts: Vec<_> = receipt.artifacts.iter().enumerate().collect();
    let pager = Pager::new(query.page, PAGE_SIZE);
    let kept = html! {
        (blocks::table(&["File", "Digest", ">Size", ""], pager.slice(&artifacts), |(index, artifact)| html! {
            @let (name, href) = (format::printable(&artifact.name), format!("{here}/{index}"));
            td.wide {
                a.name.file data-row href=(href) { (name) }
                @if artifact.executable { " " (status::tag(Tone::Neutral, "executable")) }
            }
            td { code.quiet title=(artifact.digest) { (artifact.digest.short()) } }
            td.figure { (format::size(artifact.size)) }
            td {
                a.button href=(href) aria-label={ "Download " (name) } { (Icon::Download) "Download" }
            }
        }))
        (pager.links(
            artifacts.len(),
            |page| url::with_query(&here, &PageQuery { page: Some(page) }),
        ))
    };
    let changed = &receipt.changed_files[..receipt.changed_files.len().min(PAGE_SIZE as usize)];
    let body = html! {
        @if artifacts.is_empty() {
            .card {
                (blocks::empty(
                    "No artefacts",
                    "A run keeps files when it is given `--artifact GLOB` or `--pull`.",
                ))
            }
        } @else {
            (blocks::card(
                "Kept files",
                html! { code { "toki artifacts " (id) } " fetches them all" },
                kept,
            ))
        }
        @if !changed.is_empty() {
            (blocks::card(
                &format::count(receipt.changed_files.len(), "changed file"),
                html! { code { "toki apply " (id) } " applies them to your checkout" },
                blocks::table(
                    &["File"],
                    changed,
                    |file| html! { td.wide { code { (format::printable(&file.path)) } } },
                ),
            ))
        }
    };
    Ok(request.page(Tab::Artifacts, body))
}

/// Responds with an artefact. Its digest is verified before the browser gets any of it.
pub(crate) async fn download(
    ApiClient(client): ApiClient,
    Path((id, index)): Path<(RequestId, usize)>,
) -> PageResult<Response> {
    let receipt = ExecutionPayload::read(&client.receipt(&id).await?)?;
    let Some(artifact) = receipt.artifacts.get(index) else { return Err(no_such_page().await) };
    let copy = NamedTempFile::new().at("write to", env::temp_dir())?;
    client.download(&artifact.digest, copy.path(), drop).await?;
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(copy.into_file()), 256 << 10);
    let name = artifact.name.as_str().rsplit('/').next().unwrap_or_default();
    Ok(attachment(name, Body::from_stream(bytes)))
}
