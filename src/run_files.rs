//! An ended run's files, seen from a local checkout. `toki apply`, `toki fetch` and their MCP tools
//! share this.

use std::path::{Path, PathBuf};

use toki_model::{Code, FullReceipt, Problem, RequestId, Result};
use toki_run::{
    AppliedChanges, ChangesPreview, FetchPlan, FetchedArtifact, RunEvent, RunHandle, checkout_key,
};
use toki_wire::ListQuery;

use crate::{connection::Connection, project::LocalProject};

/// How many of a checkout's latest requests are searched for changes that were not applied.
const MAX_SEARCHED: u32 = 50;

/// A run, and a checkout of its project.
pub(crate) struct RunFiles<'a> {
    connection: &'a Connection,
    handle: RunHandle<'a>,
    receipt: FullReceipt,
    local: LocalProject,
}

impl<'a> RunFiles<'a> {
    /// Reads the request's receipt, and checks that the checkout around `folder` is of its project.
    pub(crate) async fn open(
        connection: &'a Connection,
        id: RequestId,
        folder: &Path,
    ) -> Result<Self> {
        let (local, handle) = (LocalProject::open(folder)?, RunHandle::new(connection, id));
        let receipt = handle.receipt().await?;
        let is_related =
            receipt.source.commit.as_ref().is_some_and(|commit| local.checkout.has_commit(commit));
        if !is_related && local.project()? != receipt.asked.project {
            return Err(Problem::new(
                Code::SourceMismatch,
                format!(
                    "that request is of the project {}, and this checkout is not",
                    receipt.asked.project
                ),
                "go to the checkout that it came from",
            ));
        }
        Ok(Self { connection, handle, receipt, local })
    }

    /// Copies the source files that the run changed into the checkout, except over a local edit.
    pub(crate) async fn apply(&self) -> Result<AppliedChanges> {
        self.handle.apply_changes(&self.receipt.base, &self.local.checkout).await
    }

    /// Returns what [`Self::apply`] would do.
    pub(crate) async fn preview(&self) -> Result<ChangesPreview> {
        self.handle.preview_changes(&self.receipt.base, &self.local.checkout).await
    }

    /// Says how to get what applying this run does not bring: the files that it left, and another
    /// run's changes that the checkout could still take.
    pub(crate) async fn advice(&self) -> Result<Vec<String>> {
        let (id, checkout) = (self.handle.id(), &self.local.checkout);
        let left = self.receipt.details.left_files.first();
        let mut advice = Vec::from_iter(left.map(|path| {
            let path = path.as_str();
            format!("the run left {path:?}, which is no source; `toki fetch {id}` brings that here")
        }));
        let query = ListQuery {
            checkout: Some(checkout_key(checkout.root())),
            limit: Some(MAX_SEARCHED),
            state: None,
        };
        let latest = self.connection.call(async |client| client.list(&query).await).await?;
        let changed =
            latest.iter().filter_map(|it| Some((&it.request, it.result.changed_files.first()?)));
        for (other, path) in changed.filter(|(other, _)| *other != id) {
            let handle = RunHandle::new(self.connection, other.clone());
            if handle.has_pending_changes(checkout).await == Ok(true) {
                advice.push(format!(
                    "another run changed {path}; `toki apply {other}` brings that back"
                ));
                break;
            }
        }
        Ok(advice)
    }

    /// Downloads files that the run left: at `paths` from the checkout's current folder or, with none,
    /// those that its output named. They go to the same paths here, or below `out`, which is absolute.
    pub(crate) async fn fetch(
        &self,
        paths: &[PathBuf],
        out: Option<PathBuf>,
        on_event: impl AsyncFnMut(RunEvent),
    ) -> Result<Vec<FetchedArtifact>> {
        let mut plan = FetchPlan::of_named(&self.local.checkout, &self.receipt.details.left_files);
        (plan.out, plan.is_chosen) = (out.as_deref().map(toki_cargo::normalize), !paths.is_empty());
        if plan.is_chosen {
            plan.globs =
                paths.iter().map(|path| self.glob_from_root(path)).collect::<Result<_>>()?;
        }
        if plan.globs.is_empty() {
            let hint = "give the path of a file or folder, such as target/doc";
            return Err(Problem::new(
                Code::NotFound,
                "the run's output named no file that it left",
                hint,
            ));
        }
        self.handle.fetch_left_files(&plan, on_event).await
    }

    /// Rewrites a path or glob that the user gave to start at the repository's root.
    fn glob_from_root(&self, path: &Path) -> Result<String> {
        let root = self.local.checkout.root();
        let current = root.join(globset::escape(self.local.checkout.directory().as_str()));
        let full = toki_cargo::normalize(&current.join(path));
        let parts = full
            .strip_prefix(root)
            .ok()
            .and_then(|it| it.iter().map(|part| part.to_str()).collect());
        parts.filter(|parts: &Vec<_>| !parts.is_empty()).map(|parts| parts.join("/")).ok_or_else(
            || {
                let message =
                    format!("{} is not a path below the repository's root", path.display());
                Problem::new(
                    Code::PathUnsupported,
                    message,
                    "name a file or folder in it, such as target/doc",
                )
            },
        )
    }
}
