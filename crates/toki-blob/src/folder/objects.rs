//! A folder as a place for objects.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use tempfile::NamedTempFile;
use toki_model::{IoContext, Result};

use super::Blobs;
use crate::{Draft, Listed, ObjectName, Objects};

impl Blobs {
    fn object_path(&self, name: &ObjectName) -> PathBuf {
        self.path(&name.digest).with_file_name(name.to_string())
    }
}

impl Objects for Blobs {
    fn create(&self, name: &ObjectName) -> Result<Box<dyn Draft>> {
        let (file, path) = (self.scratch_file()?, self.object_path(name));
        Ok(Box::new(FileDraft { blobs: self.clone(), file, path }))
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

    fn list(&self, each: &mut dyn FnMut(Listed) -> Result<()>) -> Result<()> {
        for folder in fs::read_dir(&self.stored).at("list", &self.stored)?.flatten() {
            for file in fs::read_dir(folder.path()).into_iter().flatten().flatten() {
                let listed = || {
                    let name = file.file_name().to_str()?.parse().ok()?;
                    let metadata = file.metadata().ok()?;
                    Some(Listed { name, size: metadata.len(), written: metadata.modified().ok()? })
                };
                listed().map_or(Ok(()), &mut *each)?;
            }
        }
        Ok(())
    }
}

struct FileDraft {
    blobs: Blobs,
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft for FileDraft {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.as_file_mut().write_all(bytes).at("write in", &self.blobs.incoming)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.blobs.keep(self.file, &self.path)
    }
}
