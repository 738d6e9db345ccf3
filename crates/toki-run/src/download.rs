//! Writes a downloaded file atomically: complete and verified, or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use toki_model::{Code, Digest, IoContext, Problem, RelativePath, Result};

use crate::client::ReconnectingClient;

/// Joins `name`, which a worker chose, to `root`. Fails if the path would be `root` itself, lead
/// into a `.git` folder, or pass through a symbolic link.
pub(crate) fn safe_path(root: &Path, name: &RelativePath) -> Result<PathBuf> {
    let enters_git = name.as_str().split('/').any(|part| part.eq_ignore_ascii_case(".git"));
    let crosses_link = |path: &Path| {
        path.ancestors().skip(1).take_while(|above| *above != root).any(Path::is_symlink)
    };
    match name.below(root) {
        Some(path) if !name.is_root() && !enters_git && !crosses_link(&path) => Ok(path),
        _ => Err(Problem::new(
            Code::PathUnsupported,
            format!(
                "cannot write {:?} in {}: the path leads out of it, into .git or through a link",
                name.as_str(),
                root.display()
            ),
            "remove the link that is in its way, or choose another folder",
        )),
    }
}

/// A verified download in a temporary file beside its destination. Dropping it deletes the file.
pub(crate) struct StagedFile<'a> {
    file: NamedTempFile,
    destination: &'a Path,
}

impl<'a> StagedFile<'a> {
    /// Downloads the blob `digest`, and tells `progress` how many bytes have arrived.
    pub(crate) async fn download(
        client: &ReconnectingClient,
        digest: &Digest,
        destination: &'a Path,
        executable: bool,
        progress: impl Fn(u64),
    ) -> Result<Self> {
        let folder = destination.parent().expect("a safe path lies inside a folder");
        fs::create_dir_all(folder).at("create", folder)?;
        let mut builder = tempfile::Builder::new();
        cfg_select! {
            unix => {
                let mode = if executable { 0o777 } else { 0o666 };
                builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
            }
            _ => { _ = executable; }
        }
        let file = builder.prefix(".toki").tempfile_in(folder).at("write in", folder)?;
        client.call(async |api| api.download(digest, file.path(), &progress).await).await?;
        Ok(Self { file, destination })
    }

    /// Renames the file to its destination, replacing whatever is there.
    pub(crate) fn persist(self) -> Result<()> {
        let renamed = self.file.persist(self.destination);
        renamed.map(drop).map_err(|failure| failure.error).at("write", self.destination)
    }
}
