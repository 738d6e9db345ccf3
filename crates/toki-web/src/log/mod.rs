//! The routes by which a page reads, searches and downloads a log. A log of any length is shown one
//! chunk at a time.

mod cache;
mod chunks;

use std::sync::Arc;

use anstream::adapter::StripBytes;
use axum::{Json, Router, body::Body, response::Response, routing::get};
use futures_util::stream::try_unfold;
use maud::html;
use serde::{Deserialize, Serialize};
use toki_client::Follower;
use toki_model::{AttemptId, Problem, RequestId};
use toki_wire::{Cursor, Event, LogFrame, LogReader};
use tokio::task::spawn_blocking;

pub(crate) use self::cache::LogCache;
use self::cache::StopReason;
use crate::{
    extract::{Path, Query},
    result::PageResult,
    state::{ApiClient, AppState, State},
    view::{ansi, attachment, format},
};

pub(crate) fn routes() -> Router<Arc<AppState>> {
    Router::new()
        .route("/requests/{request}/log.txt", get(download))
        .route("/requests/{request}/logs/{attempt}/sheet", get(chunk))
        .route("/requests/{request}/logs/{attempt}/find", get(find))
}

/// Selects a chunk by its index or by a line in it. With neither, it selects the last chunk.
#[derive(Deserialize)]
struct ChunkQuery {
    index: Option<usize>,
    line: Option<u64>,
}

/// One chunk of a log, and the state of the whole log. `log.js` declares the same type.
#[derive(Serialize)]
struct RenderedChunk {
    index: usize,
    html: String,
    /// Whether this chunk can no longer grow.
    sealed: bool,
    /// The number of chunks in the log so far.
    #[serde(rename = "sheets")]
    chunks: usize,
    /// The size of the log so far.
    bytes: u64,
    /// Whether the log is complete.
    ended: bool,
    /// The text beside the log's title.
    caption: String,
}

async fn chunk(
    app: State,
    ApiClient(client): ApiClient,
    Path(key): Path<(RequestId, AttemptId)>,
    Query(query): Query<ChunkQuery>,
) -> PageResult<Json<RenderedChunk>> {
    let log = app.logs.open(client, key).await;
    let copy = log.copy.borrow();
    let chunks = copy.chunks.lock();
    let index = query.index.or(query.line.map(|line| chunks.index_of_line(line)));
    let index = index.unwrap_or(usize::MAX).min(chunks.count() - 1);
    let (start, bytes) = chunks.read(index)?;
    let lines = html! {
        @for (number, line) in (start.lines + 1..).zip(ansi::lines(start.style, &bytes)) {
            div {
                a href={ "#L" (number) } tabindex="-1" aria-hidden="true" data-line=(number) {}
                (line)
            }
        }
    };
    let size =
        format!("{}, {}", format::count(chunks.lines(), "line"), format::size(chunks.bytes()));
    Ok(Json(RenderedChunk {
        index,
        html: lines.into_string(),
        sealed: chunks.is_sealed(index),
        chunks: chunks.count(),
        bytes: chunks.bytes(),
        ended: copy.stop == Some(StopReason::Ended),
        caption: match &copy.stop {
            Some(StopReason::Ended) => size,
            Some(StopReason::Failed(problem)) => format!("{size} so far; {}", problem.message),
            Some(StopReason::InDoubt) | None => format!("{size} so far"),
        },
    }))
}

/// A search for `text` in the lines after the line numbered `after`.
#[derive(Deserialize)]
struct SearchQuery {
    text: String,
    #[serde(default)]
    after: u64,
}

/// Responds with the number of the next matching line, or `null`.
async fn find(
    app: State,
    ApiClient(client): ApiClient,
    Path(key): Path<(RequestId, AttemptId)>,
    Query(SearchQuery { text, after }): Query<SearchQuery>,
) -> PageResult<Json<Option<u64>>> {
    let log = app.logs.open(client, key).await;
    let found = spawn_blocking(move || log.find(&text, after)).await;
    Ok(Json(found.map_err(Problem::internal)??))
}

/// Responds with the log so far as a text file, without colours.
async fn download(ApiClient(client): ApiClient, Path(id): Path<RequestId>) -> PageResult<Response> {
    let name = format!("{id}.log");
    let mut follower = Follower::new(id, Cursor { snapshot: true, ..Cursor::default() });
    // The first event holds no output. Reading it here makes an unknown request an error page.
    follower.next(&client).await?;
    let reading = (client, follower, LogReader::default(), StripBytes::new());
    let text = try_unfold(reading, |(client, mut follower, mut reader, mut colours)| async move {
        let mut text = Vec::new();
        match follower.next(&client).await? {
            Event::Log(bytes) => reader.read(&bytes, |frame| match frame {
                LogFrame::Output(_, bytes) => {
                    text.extend(colours.strip_next(bytes).flatten());
                }
                LogFrame::Note(note) => text.extend(format!("\ntoki: {note}\n").bytes()),
                LogFrame::Place(_) => {}
            }),
            Event::End(_) => return Ok::<_, Problem>(None),
            _ => {}
        }
        Ok(Some((text, (client, follower, reader, colours))))
    });
    Ok(attachment(&name, Body::from_stream(text)))
}
