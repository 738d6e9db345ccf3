//! Streams blobs to and from files, in flat memory.

use std::{
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::TryStreamExt;
use reqwest::{Body, Method, RequestBuilder, Response, header::CONTENT_LENGTH};
use toki_model::{Code, Digest, IoContext, Problem, Result};
use tokio::{io::AsyncWriteExt, time::timeout};
use tokio_util::io::ReaderStream;

use crate::{Client, transport::SILENCE};

impl Client {
    /// Sends the file as the blob `digest`, and tells `progress` how many bytes have gone.
    pub async fn upload(
        &self,
        digest: &Digest,
        path: &Path,
        progress: impl Fn(u64) + Send + 'static,
    ) -> Result<()> {
        let call = self.call(Method::PUT, &["blobs", &digest.to_string()])?;
        self.send_file(call, path, progress).await.map(drop)
    }

    /// Makes a call whose body is the file, and gives the response if that is a success.
    pub(crate) async fn send_file(
        &self,
        call: RequestBuilder,
        path: &Path,
        progress: impl Fn(u64) + Send + 'static,
    ) -> Result<Response> {
        let file = tokio::fs::File::open(path).await.at("read", path)?;
        // With its length stated, one that is too large is refused before it is sent.
        let call = match file.metadata().await.at("read", path)? {
            metadata if metadata.is_file() => call.header(CONTENT_LENGTH, metadata.len()),
            _ => call,
        };
        self.await_turn().await;
        let sent = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&sent);
        let pieces = ReaderStream::with_capacity(file, 256 << 10).inspect_ok(move |piece| {
            let length = piece.len() as u64;
            progress(counter.fetch_add(length, Ordering::Relaxed) + length);
        });
        let mut response = std::pin::pin!(call.body(Body::wrap_stream(pieces)).send());
        // It may take any time, as long as it moves.
        let response = loop {
            let before = sent.load(Ordering::Relaxed);
            match timeout(SILENCE * 2, &mut response).await {
                Ok(response) => break response.map_err(|error| self.unreachable(&error))?,
                Err(_) if sent.load(Ordering::Relaxed) > before => {}
                Err(_) => return Err(self.unreachable(&io::Error::other("the upload has stalled"))),
            }
        };
        self.accept(response).await.map_err(|document| document.error)
    }

    /// Writes the blob to the file at `path`, which is not to be used if this fails.
    pub async fn download(
        &self,
        digest: &Digest,
        path: &Path,
        progress: impl Fn(u64),
    ) -> Result<()> {
        let call = self.call(Method::GET, &["blobs", &digest.to_string()])?;
        if self.receive_file(call, path, progress).await? != *digest {
            let message = format!("the coordinator's copy of blob {digest} is damaged");
            let hint = "check the coordinator's disk or bucket";
            return Err(Problem::new(Code::StateCorrupt, message, hint));
        }
        Ok(())
    }

    /// Writes the body of the call's answer to the file, and gives its digest.
    pub(crate) async fn receive_file(
        &self,
        call: RequestBuilder,
        path: &Path,
        progress: impl Fn(u64),
    ) -> Result<Digest> {
        let mut response = self.send(call).await.map_err(|document| document.error)?;
        let mut file = tokio::fs::File::create(path).await.at("write", path)?;
        let mut hasher = blake3::Hasher::new();
        while let Some(piece) = self.patiently(response.chunk()).await? {
            progress(hasher.update(&piece).count());
            file.write_all(&piece).await.at("write", path)?;
        }
        file.flush().await.at("write", path)?;
        Ok(hasher.finalize().into())
    }
}
