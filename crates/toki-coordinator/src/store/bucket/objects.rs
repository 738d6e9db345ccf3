//! The object store on an S3 bucket.

use std::{
    error::Error as _,
    io::{self, Read},
};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    Error, MultipartUpload, ObjectStore, ObjectStoreExt, aws::AmazonS3, path::Path,
};
use toki_blob::{ObjectInfo, ObjectName, ObjectWriter, Objects};
use toki_model::{Code, Problem, Result};
use tokio::runtime::Handle;

use crate::store::unavailable;

/// The folder under the prefix. Its name is the version of the layout.
const LAYOUT: &str = "v1";
/// The size of one part, which is all that an upload holds in memory. S3 allows 10,000 parts, which
/// makes 78 GiB.
const PART: usize = 8 << 20;

/// A blocking client for the objects under one prefix of a bucket.
#[derive(Clone)]
pub(super) struct S3 {
    client: AmazonS3,
    root: Path,
    runtime: Handle,
}

impl S3 {
    pub(super) fn new(client: AmazonS3, prefix: &Path) -> Self {
        Self { client, root: prefix.clone().join(LAYOUT), runtime: Handle::current() }
    }

    /// Writes, reads, lists and deletes a test object.
    ///
    /// Only here is denied access a configuration error. Later it counts as an outage, as when a
    /// key is being rotated.
    pub(super) fn probe(&self) -> Result<()> {
        let folder = self.root.clone().join("probe");
        let path = folder.clone().join(getrandom::u64().map_err(Problem::internal)?.to_string());
        let probed = self.runtime.block_on(async {
            self.client.put(&path, "toki".into()).await.map_err(|error| ("write", error))?;
            self.client.get(&path).await.map_err(|error| ("read", error))?;
            self.client.list(Some(&folder)).try_next().await.map_err(|error| ("list", error))?;
            self.client.delete(&path).await.map_err(|error| ("delete", error))
        });
        probed.map_err(|(verb, error)| {
            let (code, hint) = match error {
                Error::NotFound { .. } => {
                    (Code::InvalidConfiguration, "create the bucket, or correct its name")
                }
                Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => (
                    Code::InvalidConfiguration,
                    "check the keys, and let them get, put, list and delete under the prefix",
                ),
                _ => (Code::BlobsUnavailable, "check AWS_ENDPOINT_URL, AWS_REGION and the server"),
            };
            Problem::new(code, format!("cannot {verb} an object: {}", cause(&error)), hint)
        })
    }

    fn path(&self, name: &ObjectName) -> Path {
        let name = name.to_string();
        self.root.clone().join(&name[..2]).join(name.as_str())
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.runtime.block_on(call).map_err(|error| unavailable(cause(&error)))
    }
}

impl Objects for S3 {
    fn create(&self, name: &ObjectName) -> Result<Box<dyn ObjectWriter>> {
        let (bucket, path) = (self.clone(), self.path(name));
        Ok(Box::new(S3Upload { bucket, path, part: BytesMut::new(), upload: None }))
    }

    fn open(&self, name: &ObjectName) -> Result<Option<Box<dyn Read + Send>>> {
        let found = match self.runtime.block_on(self.client.get(&self.path(name))) {
            // Check the code: a missing bucket, or a proxy with no backend, also answers "not
            // found".
            Err(error) if element(&error.to_string(), "Code") == Some("NoSuchKey") => {
                return Ok(None);
            }
            found => found.map_err(|error| unavailable(cause(&error)))?,
        };
        let (chunks, runtime) = (found.into_stream().fuse().boxed(), self.runtime.clone());
        Ok(Some(Box::new(Download { chunks, chunk: Bytes::new(), runtime })))
    }

    fn remove(&self, name: &ObjectName) -> Result<()> {
        match self.runtime.block_on(self.client.delete(&self.path(name))) {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(unavailable(cause(&error))),
        }
    }

    fn list(&self, each: &mut dyn FnMut(ObjectInfo) -> Result<()>) -> Result<()> {
        let mut objects = self.client.list(Some(&self.root));
        while let Some(object) = self.wait(objects.try_next())? {
            if let Some(name) = object.location.filename().and_then(|name| name.parse().ok()) {
                each(ObjectInfo { name, size: object.size, written: object.last_modified.into() })?;
            }
        }
        Ok(())
    }
}

/// An upload in progress: a single `PUT` for a small object, or a multipart upload for a large one.
struct S3Upload {
    bucket: S3,
    path: Path,
    part: BytesMut,
    upload: Option<Box<dyn MultipartUpload>>,
}

impl S3Upload {
    fn send_part(&mut self) -> Result<&mut Box<dyn MultipartUpload>> {
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self.bucket.wait(self.bucket.client.put_multipart(&self.path))?,
        };
        let upload = self.upload.insert(upload);
        self.bucket.wait(upload.put_part(self.part.split().freeze().into()))?;
        Ok(upload)
    }
}

impl ObjectWriter for S3Upload {
    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.part.len() == PART {
                self.send_part()?;
                // This reuses the same memory. The allocator would otherwise keep a freed part for
                // each thread.
                self.part.reserve(PART);
            }
            // Some servers require all parts but the last to have the same size.
            let (taken, rest) = bytes.split_at(bytes.len().min(PART - self.part.len()));
            self.part.extend_from_slice(taken);
            bytes = rest;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let bucket = self.bucket.clone();
        if self.upload.is_some() {
            bucket.wait(self.send_part()?.complete())?;
            self.upload = None;
        } else {
            bucket.wait(bucket.client.put(&self.path, self.part.split().freeze().into()))?;
        }
        Ok(())
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        if let Some(mut upload) = self.upload.take() {
            self.bucket.runtime.spawn(async move { upload.abort().await });
        }
    }
}

/// A blocking reader over an object's body.
struct Download {
    chunks: BoxStream<'static, Result<Bytes, Error>>,
    chunk: Bytes,
    runtime: Handle,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty()
            && let Some(chunk) = self.runtime.block_on(self.chunks.next())
        {
            self.chunk = chunk.map_err(|error| io::Error::other(cause(&error)))?;
        }
        let chunk = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..chunk.len()].copy_from_slice(&chunk);
        Ok(chunk.len())
    }
}

/// Returns a one-line cause of the error. The rest of a server's response is left out, since it may
/// echo the request with its session token.
fn cause(error: &Error) -> String {
    let text = error.to_string();
    if let Some(code) = element(&text, "Code") {
        return format!("S3 says {code}: {}", element(&text, "Message").unwrap_or_default());
    }
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    let root = root.map_or(text, ToString::to_string);
    format!("{:.200}", root.lines().next().unwrap_or_default())
}

/// Returns the text of the first XML element with this name.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
