//! Puts a downloaded file in its place: whole and verified, or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use toki_model::{Code, Digest, IoContext, Problem, RelativePath, Result};

use crate::connection::Connection;

/// Where `name` lies below `root`. Refuses a way into Git's own folder, or through a link.
pub(crate) fn destination(root: &Path, name: &RelativePath) -> Result<PathBuf> {
    let into_git = name.as_str().split('/').any(|part| part.eq_ignore_ascii_case(".git"));
    let through_link = |path: &PathBuf| {
        path.ancestors().skip(1).take_while(|above| *above != root).any(Path::is_symlink)
    };
    name.below(root).filter(|path| !name.is_root() && !into_git && !through_link(path)).ok_or_else(
        || {
            let message =
                format!("{:?} would not lie plainly inside {}", name.as_str(), root.display());
            Problem::new(
                Code::PathUnsupported,
                message,
                "remove the link that is in its way, or choose another folder",
            )
        },
    )
}

/// A verified download beside its destination. Dropping it leaves nothing.
pub(crate) struct Arrival<'a> {
    file: NamedTempFile,
    destination: &'a Path,
}

impl<'a> Arrival<'a> {
    pub(crate) async fn fetch(
        connection: &Connection,
        digest: &Digest,
        destination: &'a Path,
        executable: bool,
        progress: impl Fn(u64),
    ) -> Result<Self> {
        let folder = destination.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder).at("create", folder)?;
        let mut builder = tempfile::Builder::new();
        cfg_select! {
            unix => { builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if executable { 0o777 } else { 0o666 })); }
            _ => { _ = executable; }
        }
        let file = builder.prefix(".toki").tempfile_in(folder).at("write in", folder)?;
        connection
            .call(async |client| client.download(digest, file.path(), &progress).await)
            .await?;
        Ok(Self { file, destination })
    }

    pub(crate) fn land(self) -> Result<()> {
        self.file
            .persist(self.destination)
            .map(drop)
            .map_err(|failure| failure.error)
            .at("write", self.destination)
    }
}
