//! The routes that upload and download blobs, which are streamed in constant memory.

use std::io::{self, Read};

use axum::{
    Json,
    body::{Body, HttpBody},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use toki_model::{Code, Digest, Problem, Result};
use tokio::task::{block_in_place, spawn_blocking};

use super::{
    app::{App, JsonResult, State},
    extract::{Path, invalid},
    failure::Failure,
};
use crate::store::Upload;

/// The number of bytes that a download reads at a time.
const CHUNK_BYTES: usize = 256 << 10;

/// Stores the body as a blob, if it has the digest in the path.
pub(super) async fn put(app: State, Path(digest): Path<Digest>, body: Body) -> JsonResult<()> {
    let upload = receive(&app, digest, body).await?;
    Ok(Json(block_in_place(|| app.hub.blobs().commit(upload))?))
}

/// Writes the whole body to a new object, which the caller commits.
pub(super) async fn receive(app: &App, digest: Digest, body: Body) -> Result<Upload> {
    let limit = app.settings.max_blob;
    let mut incoming = block_in_place(|| app.hub.blobs().receive(digest));
    let stated = body.size_hint().lower();
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(invalid)?;
        size += chunk.len() as u64;
        if size.max(stated) > limit {
            let message =
                format!("the upload is larger than this coordinator's limit of {limit} bytes");
            let hint = "send less, or raise `toki coordinator --max-upload`";
            return Err(Problem::new(Code::SourceTooLarge, message, hint));
        }
        // After a failure the rest of the body is still read, so that the sender can read the
        // response.
        incoming = incoming
            .and_then(|mut incoming| block_in_place(|| incoming.write(&chunk)).map(|()| incoming));
    }
    incoming
}

/// Streams a blob.
pub(super) async fn get(app: State, Path(digest): Path<Digest>) -> Result<Response, Failure> {
    Ok(respond_with(block_in_place(|| app.hub.blobs().open(&digest))?))
}

/// Returns a response that streams an opened blob.
pub(super) fn respond_with(blob: Box<dyn Read + Send>) -> Response {
    // Each chunk is its own blocking task, so a slow reader holds no thread. A failure closes the
    // connection.
    let bytes = Body::from_stream(stream::try_unfold(blob, |mut blob| async {
        spawn_blocking(|| {
            let mut chunk = Vec::with_capacity(CHUNK_BYTES);
            blob.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            io::Result::Ok((!chunk.is_empty()).then_some((chunk, blob)))
        })
        .await?
    }));
    ([(CONTENT_TYPE, "application/octet-stream")], bytes).into_response()
}
