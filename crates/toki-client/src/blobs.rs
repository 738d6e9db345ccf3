//! Streams blobs to and from files, in constant memory.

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
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    time::timeout,
};
use tokio_util::io::ReaderStream;

use crate::{Client, transport::SILENCE_TIMEOUT};

impl Client {
    /// Uploads the file as the blob `digest`, calling `progress` with the number of bytes sent so far.
    pub async fn upload(
        &self,
        digest: &Digest,
        path: &Path,
        progress: impl Fn(u64) + Send + 'static,
    ) -> Result<()> {
        let call = self.call(Method::PUT, &["blobs", &digest.to_string()])?;
        self.send_file(call, path, progress).await.map(drop)
    }

    /// Sends a call whose body is the file, and returns the response if that is a success.
    pub(crate) async fn send_file(
        &self,
        call: RequestBuilder,
        path: &Path,
        progress: impl Fn(u64) + Send + 'static,
    ) -> Result<Response> {
        let file = tokio::fs::File::open(path).await.at("read", path)?;
        let metadata = file.metadata().await.at("read", path)?;
        self.send_stream(call, file, metadata.is_file().then_some(metadata.len()), progress).await
    }

    /// Sends a call whose body is read from `body`, and returns the response if that is a success.
    pub(crate) async fn send_stream(
        &self,
        call: RequestBuilder,
        body: impl AsyncRead + Send + 'static,
        length: Option<u64>,
        progress: impl Fn(u64) + Send + 'static,
    ) -> Result<Response> {
        // Stating the length lets the coordinator refuse a body that is too large before it is sent.
        let call = match length {
            Some(length) => call.header(CONTENT_LENGTH, length),
            None => call,
        };
        self.wait_for_retry_after().await;
        let sent = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&sent);
        let pieces = ReaderStream::with_capacity(body, 256 << 10).inspect_ok(move |piece| {
            let length = piece.len() as u64;
            progress(counter.fetch_add(length, Ordering::Relaxed) + length);
        });
        let mut response = std::pin::pin!(call.body(Body::wrap_stream(pieces)).send());
        // An upload may take any time, as long as it makes progress.
        let response = loop {
            let before = sent.load(Ordering::Relaxed);
            match timeout(SILENCE_TIMEOUT * 2, &mut response).await {
                Ok(response) => break response.map_err(|error| self.unreachable(&error))?,
                Err(_) if sent.load(Ordering::Relaxed) > before => {}
                Err(_) => return Err(self.unreachable(&io::Error::other("the upload has stalled"))),
            }
        };
        self.accept(response).await.map_err(|document| document.error)
    }

    /// Downloads a blob to the file at `path` and checks its digest, calling `progress` with the
    /// number of bytes received so far. After an error, the file must not be used.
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

    /// Writes the body of the call's answer to the file, and returns its digest.
    pub(crate) async fn receive_file(
        &self,
        call: RequestBuilder,
        path: &Path,
        progress: impl Fn(u64),
    ) -> Result<Digest> {
        let mut response = self.send(call).await.map_err(|document| document.error)?;
        let mut file = tokio::fs::File::create(path).await.at("write", path)?;
        let mut hasher = blake3::Hasher::new();
        while let Some(piece) = self.with_timeout(response.chunk()).await? {
            progress(hasher.update(&piece).count());
            file.write_all(&piece).await.at("write", path)?;
        }
        file.flush().await.at("write", path)?;
        Ok(hasher.finalize().into())
    }
}
