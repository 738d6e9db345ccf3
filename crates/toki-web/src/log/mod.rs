//! The calls by which a page shows a log of any length: one sheet at a time.

pub(crate) mod ansi;
mod mirror;
mod sheets;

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

pub(crate) use self::mirror::Mirrors;
use self::mirror::Stop;
use crate::{
    Answer, App, State,
    coordinator::Api,
    extract::{Path, Query},
    view::{attachment, words},
};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/requests/{request}/log.txt", get(download))
        .route("/requests/{request}/logs/{attempt}/sheet", get(sheet))
        .route("/requests/{request}/logs/{attempt}/find", get(find))
}

/// With neither, the last sheet.
#[derive(Deserialize)]
struct Wanted {
    index: Option<usize>,
    line: Option<u64>,
}

/// `log.js` declares the same type.
#[derive(Serialize)]
struct Sheet {
    index: usize,
    html: String,
    sealed: bool,
    sheets: usize,
    bytes: u64,
    ended: bool,
    caption: String,
}

async fn sheet(
    app: State,
    Api(client): Api,
    Path(of): Path<(RequestId, AttemptId)>,
    Query(wanted): Query<Wanted>,
) -> Answer<Json<Sheet>> {
    let mirror = app.logs.open(client, of).await;
    let copy = mirror.copy.borrow();
    let sheets = copy.sheets.lock();
    let index = wanted.index.or(wanted.line.map(|line| sheets.holding(line)));
    let index = index.unwrap_or(usize::MAX).min(sheets.count() - 1);
    let (start, bytes) = sheets.read(index)?;
    let lines = html! {
        @for (number, line) in (start.lines + 1..).zip(ansi::lines(start.style, &bytes)) {
            div {
                a href={ "#L" (number) } tabindex="-1" aria-hidden="true" data-line=(number) {}
                (line)
            }
        }
    };
    let size = format!("{}, {}", words::count(sheets.lines(), "line"), words::size(sheets.bytes()));
    Ok(Json(Sheet {
        index,
        html: lines.into_string(),
        sealed: sheets.is_sealed(index),
        sheets: sheets.count(),
        bytes: sheets.bytes(),
        ended: copy.stop == Some(Stop::Ended),
        caption: match &copy.stop {
            Some(Stop::Ended) => size,
            Some(Stop::Broken(problem)) => format!("{size} so far; {}", problem.message),
            Some(Stop::InDoubt) | None => format!("{size} so far"),
        },
    }))
}

#[derive(Deserialize)]
struct Sought {
    text: String,
    #[serde(default)]
    after: u64,
}

async fn find(
    app: State,
    Api(client): Api,
    Path(of): Path<(RequestId, AttemptId)>,
    Query(Sought { text, after }): Query<Sought>,
) -> Answer<Json<Option<u64>>> {
    let mirror = app.logs.open(client, of).await;
    let found = spawn_blocking(move || mirror.find(&text, after)).await;
    Ok(Json(found.map_err(Problem::internal)??))
}

/// All that there is so far, without colours.
async fn download(Api(client): Api, Path(id): Path<RequestId>) -> Answer<Response> {
    let name = format!("{id}.log");
    let mut follower = Follower::new(id, Cursor { snapshot: true, ..Cursor::default() });
    // The first event holds no output, and shows that there is such a request.
    follower.next(&client).await?;
    let reading = (client, follower, LogReader::default(), StripBytes::new());
    let text = try_unfold(reading, |(client, mut follower, mut reader, mut colours)| async move {
        let mut text = Vec::new();
        match follower.next(&client).await? {
            Event::Log(bytes) => reader.read(&bytes, |frame| match frame {
                LogFrame::Output(_, bytes) => {
                    colours.strip_next(bytes).for_each(|plain| text.extend_from_slice(plain));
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
