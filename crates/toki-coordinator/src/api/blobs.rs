//! The routes for blobs, which stream in flat memory.

use axum::{Json, body::Body};
use futures_util::StreamExt;
use toki_model::{Code, Digest, Problem};
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;

use super::{
    Answer, Failure, State,
    extract::{Path, invalid},
};

pub(super) async fn put(app: State, Path(digest): Path<Digest>, body: Body) -> Answer<()> {
    let limit = app.settings.max_blob;
    let mut incoming = block_in_place(|| app.hub.blobs().receive());
    let (mut pieces, mut size) = (body.into_data_stream(), 0);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(invalid)?;
        size += piece.len() as u64;
        if size > limit {
            let message =
                format!("the upload is larger than this coordinator's limit of {limit} bytes");
            let hint = "send less, or raise `toki coordinator --max-upload`";
            return Err(Problem::new(Code::SourceTooLarge, message, hint).into());
        }
        // After a failure the rest is still read, so that the sender gets to read the answer.
        incoming = incoming
            .and_then(|mut incoming| block_in_place(|| incoming.write(&piece)).map(|()| incoming));
    }
    Ok(Json(block_in_place(|| incoming?.finish(&digest))?))
}

pub(super) async fn get(app: State, Path(digest): Path<Digest>) -> Result<Body, Failure> {
    let file = block_in_place(|| app.hub.blobs().open_blob(&digest))?;
    Ok(Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10)))
}
