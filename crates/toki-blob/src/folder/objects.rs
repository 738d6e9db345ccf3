//! Implements [`Objects`] on a local folder.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
    sync::Arc,
};

use tempfile::NamedTempFile;
use toki_model::{IoContext, Result};

use super::BlobFolder;
use crate::{ObjectInfo, ObjectName, ObjectWriter, Objects};

impl BlobFolder {
    fn object_path(&self, name: &ObjectName) -> PathBuf {
        self.path(&name.digest).with_file_name(name.to_string())
    }
}

impl From<BlobFolder> for Arc<dyn Objects> {
    fn from(folder: BlobFolder) -> Self {
        Arc::new(folder)
    }
}

impl Objects for BlobFolder {
    fn create(&self, name: &ObjectName) -> Result<Box<dyn ObjectWriter>> {
        let (file, path) = (self.scratch_file()?, self.object_path(name));
        Ok(Box::new(FileObjectWriter { blobs: self.clone(), file, path }))
    }

    fn open(&self, name: &ObjectName) -> Result<Option<Box<dyn Read + Send>>> {
        let path = self.object_path(name);
        match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(Box::new(opened.at("read", path)?))),
        }
    }

    fn remove(&self, name: &ObjectName) -> Result<()> {
        crate::durable::remove(&self.object_path(name))
    }

    fn list(&self, each: &mut dyn FnMut(ObjectInfo) -> Result<()>) -> Result<()> {
        for folder in fs::read_dir(&self.stored).at("list", &self.stored)?.flatten() {
            for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
                let listed = || {
                    let name = file.file_name().to_str()?.parse().ok()?;
                    let metadata = file.metadata().ok()?;
                    Some(ObjectInfo {
                        name,
                        size: metadata.len(),
                        written: metadata.modified().ok()?,
                    })
                };
                if let Some(object) = listed() {
                    each(object)?;
                }
            }
        }
        Ok(())
    }

    fn repair(&self) -> Result<()> {
        self.create_folders()
    }
}

/// An object that is being written to a temporary file, to be renamed to `path`.
struct FileObjectWriter {
    blobs: BlobFolder,
    file: NamedTempFile,
    path: PathBuf,
}

impl ObjectWriter for FileObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file_mut().write_all(bytes).at("write in", &self.blobs.incoming)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.blobs.persist_at(self.file, &self.path)
    }
}
