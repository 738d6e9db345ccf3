//! The location of the blob store, as `--blobs` gives it.

use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use toki_blob::{BlobFolder, Objects};
use toki_model::{Code, Problem, Result};

use super::bucket::Bucket;

/// Where a coordinator stores large blobs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BlobLocation {
    /// A local folder.
    Folder(PathBuf),
    /// An S3 bucket.
    Bucket(Bucket),
}

impl BlobLocation {
    /// Opens the object store. It blocks, and needs a Tokio runtime that another thread drives.
    pub(crate) fn open(&self) -> Result<Arc<dyn Objects>> {
        match self {
            Self::Folder(path) => Ok(BlobFolder::open(path)?.into()),
            Self::Bucket(bucket) => bucket.connect(),
        }
    }
}

impl FromStr for BlobLocation {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        // The text may hold a key, so no message repeats it.
        let invalid = |why: &str| {
            Problem::new(
                Code::InvalidConfiguration,
                format!("--blobs {why}"),
                "give a folder or s3://BUCKET/PREFIX; AWS_ variables hold the keys and the endpoint",
            )
        };
        match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                Bucket::at(rest).map(Self::Bucket).map_err(invalid)
            }
            Some(_) => Err(invalid("has a scheme other than s3://")),
            None if text.to_ascii_lowercase().starts_with("s3:") => Err(invalid("lacks its `//`")),
            None if text.is_empty() => Err(invalid("is empty")),
            None => Ok(Self::Folder(text.into())),
        }
    }
}

impl fmt::Display for BlobLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Bucket(bucket) => bucket.fmt(f),
        }
    }
}
