//! The routes for blobs, which stream in flat memory.

use std::io::{self, Read};

use axum::{
    Json,
    body::{Body, HttpBody},
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use toki_model::{Code, Digest, Problem};
use tokio::task::{block_in_place, spawn_blocking};

use super::{
    Answer, Failure, State,
    extract::{Path, invalid},
};

const PIECE: usize = 256 << 10;

pub(super) async fn put(app: State, Path(digest): Path<Digest>, body: Body) -> Answer<()> {
    let limit = app.settings.max_blob;
    let mut incoming = block_in_place(|| app.hub.blobs().receive(digest));
    let stated = body.size_hint().lower();
    let (mut pieces, mut size) = (body.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(invalid)?;
        size += piece.len() as u64;
        if size.max(stated) > limit {
            let message =
                format!("the upload is larger than this coordinator's limit of {limit} bytes");
            let hint = "send less, or raise `toki coordinator --max-upload`";
            return Err(Problem::new(Code::SourceTooLarge, message, hint).into());
        }
        // After a failure the rest is still read, so that the sender gets to read the answer.
        incoming = incoming
            .and_then(|mut incoming| block_in_place(|| incoming.write(&piece)).map(|()| incoming));
    }
    Ok(Json(block_in_place(|| app.hub.blobs().keep(incoming?))?))
}

pub(super) async fn get(app: State, Path(digest): Path<Digest>) -> Result<Response, Failure> {
    let blob = block_in_place(|| app.hub.blobs().open(&digest))?;
    // A thread for each piece, so that a slow reader holds none. A failure cuts the connection.
    let bytes = Body::from_stream(stream::try_unfold(blob, |mut blob| async {
        spawn_blocking(|| {
            let mut piece = Vec::with_capacity(PIECE);
            blob.by_ref().take(PIECE as u64).read_to_end(&mut piece)?;
            io::Result::Ok((!piece.is_empty()).then_some((piece, blob)))
        })
        .await?
    }));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], bytes).into_response())
}
