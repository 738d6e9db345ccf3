//! The files that a run kept, and those that it changed in the tree.

use std::{env, num::NonZeroU32};

use axum::{body::Body, response::Response};
use maud::html;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use toki_model::{ExecutionPayload, IoContext, RequestId};
use tokio_util::io::ReaderStream;

use super::{Shown, Tab};
use crate::{
    Answer,
    coordinator::Api,
    extract::{Path, Query},
    failure::no_such_page,
    view::{Page, Pager, Tone, address, attachment, blocks, marks, words},
};

const PAGE_SIZE: u32 = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Place {
    page: Option<NonZeroU32>,
}

pub(crate) async fn page(shown: Shown, Query(place): Query<Place>) -> Answer<Page> {
    let Some(receipt) = shown.receipt().await? else {
        return Ok(shown.simple_page(Tab::Artifacts, shown.lacking("No artefacts")));
    };
    let (id, here) = (words::short(&shown.summary.request), shown.address("/artifacts"));
    let artifacts: Vec<_> = receipt.artifacts.iter().enumerate().collect();
    let pager = Pager::new(place.page, PAGE_SIZE);
    let kept = html! {
        (blocks::table(&["File", "Digest", ">Size"], pager.cut(&artifacts), |(index, artifact)| html! {
            td.wide {
                a.name data-row href={ (here) "/" (index) } { (words::plain(&artifact.name)) }
                @if artifact.executable { " " (marks::tag(Tone::Neutral, "executable")) }
            }
            td { code.quiet title=(artifact.digest) { (artifact.digest.short()) } }
            td.figure { (words::size(artifact.size)) }
        }))
        (pager.links(
            artifacts.len(),
            |page| address::with_query(&here, &Place { page: Some(page) }),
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
                &words::count(receipt.changed_files.len(), "changed file"),
                html! { code { "toki apply " (id) } " brings them back" },
                blocks::table(
                    &["File"],
                    changed,
                    |file| html! { td { code { (words::plain(&file.path)) } } },
                ),
            ))
        }
    };
    Ok(shown.simple_page(Tab::Artifacts, body))
}

/// The browser gets no byte of it until its digest has been checked.
pub(crate) async fn download(
    Api(client): Api,
    Path((id, index)): Path<(RequestId, usize)>,
) -> Answer<Response> {
    let receipt = ExecutionPayload::read(&client.receipt(&id).await?)?;
    let Some(artifact) = receipt.artifacts.get(index) else { return Err(no_such_page().await) };
    let copy = NamedTempFile::new().at("write to", env::temp_dir())?;
    client.download(&artifact.digest, copy.path(), drop).await?;
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(copy.into_file()), 256 << 10);
    let name = artifact.name.as_str().rsplit('/').next().unwrap_or_default();
    Ok(attachment(name, Body::from_stream(bytes)))
}
