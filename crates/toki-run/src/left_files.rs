//! Downloads files that a run left in its workspace, and that nobody had asked it to keep.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Artifact, Code, Digest, Problem, RelativePath, RequestId, Result, awaits_review};
use toki_source::Checkout;
use toki_wire::FetchOptions;

use crate::{
    artifacts::{self, FetchedArtifact},
    client::ReconnectingClient,
    event::{RunEvent, Warning},
};

/// Which of a run's files to fetch, and where to.
pub struct FetchPlan<'a> {
    /// The checkout that gets them, at the same paths.
    pub checkout: &'a Checkout,
    /// The absolute path of a folder that gets them instead.
    pub out: Option<PathBuf>,
    /// Globs from the repository's root.
    pub globs: Vec<String>,
    /// Whether the user gave the globs, and so expects ignored files to be replaced.
    pub is_chosen: bool,
}

impl<'a> FetchPlan<'a> {
    /// Returns a plan for the paths that a run's output named.
    pub fn of_named(checkout: &'a Checkout, paths: &[RelativePath]) -> Self {
        let globs = paths.iter().map(|path| globset::escape(path.as_str())).collect();
        Self { checkout, out: None, globs, is_chosen: false }
    }

    /// Downloads the files. If any would go into `.git` or a profile's folder, or over a local file of
    /// the source, none is written.
    pub(crate) async fn fetch(
        &self,
        client: &ReconnectingClient,
        id: &RequestId,
        mut on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        let options = FetchOptions { paths: self.globs.clone(), in_place: self.out.is_none() };
        let left = client.call(async |api| api.left_files(id, &options).await).await?.files;
        let folder = self.out.as_deref().unwrap_or(self.checkout.root());
        check_folders(folder, &left)?;
        let mut files = Vec::new();
        for file in left {
            if self.out.is_some() || self.may_write(&file) {
                files.push(file);
            } else if self.is_chosen {
                let message =
                    format!("{:?} differs here, and Git does not ignore it", file.name.as_str());
                return Err(Problem::new(
                    Code::ApplyConflict,
                    message,
                    "move yours, or give a folder with --out",
                ));
            } else {
                on_event(RunEvent::Warning(Warning::LocalFileKept(id.clone(), file.name))).await;
            }
        }
        artifacts::download(client, &files, folder, on_event).await
    }

    /// Whether writing a file in the checkout loses nothing that the user would miss.
    fn may_write(&self, file: &Artifact) -> bool {
        let (name, path) = (file.name.as_str(), self.checkout.root().join(file.name.as_str()));
        let is_output =
            name.split('/').any(|part| ["target", "wip"].contains(&part)) || awaits_review(name);
        let is_same = || fs::read(&path).is_ok_and(|bytes| Digest::of(&bytes) == file.digest);
        path.symlink_metadata().is_err()
            || is_same()
            || (self.is_chosen || is_output) && self.checkout.ignores(&path)
    }
}

/// Refuses files that would go into a folder of Git's or of local Cargo's.
fn check_folders(root: &Path, files: &[Artifact]) -> Result<()> {
    let paths = Vec::from_iter(files.iter().filter_map(|file| file.name.below(root)));
    let folders = BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors().skip(1)));
    match folders.iter().find(|it| it.ends_with(".git") || toki_cargo::is_profile(it)) {
        Some(folder) => Err(Problem::new(
            Code::PathUnsupported,
            format!("{} is Git's or local Cargo's own folder", folder.display()),
            "give `toki fetch` another folder with --out",
        )),
        None => Ok(()),
    }
}
