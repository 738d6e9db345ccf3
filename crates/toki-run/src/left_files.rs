//! Downloads files that a run left in its workspace, and that nobody had asked it to keep.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use toki_model::{Code, Problem, RelativePath, RequestId, Result};
use toki_wire::FetchOptions;

use crate::{
    artifacts::{self, FetchedArtifact},
    client::ReconnectingClient,
    event::RunEvent,
};

/// Which of a run's files to fetch, and where to.
pub struct FetchPlan {
    /// Globs from the repository's root.
    pub globs: Vec<String>,
    /// The absolute path of the folder that stands for that root.
    pub folder: PathBuf,
    /// Whether that folder is a checkout's root.
    pub is_in_place: bool,
}

impl FetchPlan {
    /// Returns a plan to put exactly these paths in the checkout at `root`.
    pub fn in_place(root: &Path, paths: &[RelativePath]) -> Self {
        let globs = paths.iter().map(|path| globset::escape(path.as_str())).collect();
        Self { globs, folder: root.to_owned(), is_in_place: true }
    }

    /// Downloads the files. If any would go into `.git` or a profile's folder, none is written.
    pub(crate) async fn fetch(
        &self,
        client: &ReconnectingClient,
        id: &RequestId,
        on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        let options = FetchOptions { paths: self.globs.clone(), in_place: self.is_in_place };
        let files = client.call(async |api| api.left_files(id, &options).await).await?.files;
        let paths = Vec::from_iter(files.iter().filter_map(|file| file.name.below(&self.folder)));
        let folders = BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors().skip(1)));
        if let Some(folder) =
            folders.iter().find(|it| it.ends_with(".git") || toki_cargo::is_profile(it))
        {
            let message = format!("{} is Git's or local Cargo's own folder", folder.display());
            return Err(Problem::new(
                Code::PathUnsupported,
                message,
                "give another folder with --out",
            ));
        }
        artifacts::download(client, &files, &self.folder, on_event).await
    }
}
