//! The options that say where a coordinator keeps things.

use toki_coordinator::BlobLocation;
use toki_model::Result;

use crate::home::CoordinatorFolder;

#[derive(Debug, clap::Args)]
pub(crate) struct BlobOptions {
    /// A folder or s3://BUCKET/PREFIX for sources, logs and artefacts, which coordinators on one
    /// database share [default: in the home]
    #[arg(long, value_name = "LOCATION", value_hint = clap::ValueHint::DirPath)]
    pub(crate) blobs: Option<String>,
    /// With no AWS keys set, ask the cloud for the role of this machine or pod
    #[arg(long)]
    pub(crate) s3_instance_credentials: bool,
}

impl BlobOptions {
    pub(crate) fn location(&self, folder: &CoordinatorFolder) -> Result<BlobLocation> {
        let Some(text) = &self.blobs else { return Ok(BlobLocation::Folder(folder.blobs())) };
        let mut location = text.parse()?;
        if let BlobLocation::Bucket(bucket) = &mut location {
            bucket.instance_credentials = self.s3_instance_credentials;
        }
        Ok(location)
    }
}
