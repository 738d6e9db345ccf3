//! Estimates how much build output a warm workspace can reuse for a request, without reading files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, ObjectId, Project, Request, Source, SourceId, WorkspaceMode, tolerant};

/// A warm workspace, described by the source that it last held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Warm")]
pub struct WarmWorkspace {
    /// The project that it is kept for.
    pub project: Project,
    /// The identity of the source that it holds, if that is known.
    pub source: Option<SourceId>,
    /// The commit that `HEAD` named, if that is known.
    pub commit: Option<ObjectId>,
    /// The client's checkout that the source came from, if that is known.
    pub checkout: Option<Digest>,
    /// Whether a command is using it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub busy: bool,
}

tolerant!(WarmWorkspace { "source": Option<SourceId> });

/// What a workspace has in common with a request. A later variant means less to rebuild.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Affinity {
    /// Nothing: it is for another project.
    Cold,
    /// The project, so its dependencies are built.
    SameProject,
    /// The commit, so only uncommitted edits differ.
    SameCommit,
    /// The checkout, so only the user's edits since their last run differ.
    SameCheckout,
    /// The very same files.
    SameSource,
}

impl WarmWorkspace {
    /// Describes an idle workspace whose commit and checkout are unknown.
    pub fn new(project: Project, source: SourceId) -> Self {
        Self { project, source: Some(source), commit: None, checkout: None, busy: false }
    }

    /// Describes the ideal workspace for a request, which is the one that it would leave behind.
    /// Returns `None` if the request runs in a fresh workspace.
    pub fn ideal_for(request: &Request, checkout: Option<Digest>) -> Option<Self> {
        let commit = match &request.source {
            Source::Git(source) => source.commit.clone(),
            Source::Repo { commit, .. } => Some(commit.clone()),
            Source::Gin { .. } => None,
        };
        (request.workspace == WorkspaceMode::Warm).then(|| Self {
            project: request.project.clone(),
            source: request.source.identity(),
            commit,
            checkout,
            busy: false,
        })
    }

    /// Copies the commit and checkout of each `known` workspace to the `reported` one with the same
    /// project and source, where that lacks them. Returns whether the worker reports other workspaces
    /// than were known.
    pub fn merge_known(reported: &mut [Self], known: &[Self]) -> bool {
        let mut unmatched: Vec<_> = known.iter().collect();
        let mut has_changed = reported.len() != known.len();
        for warm in reported {
            let is_same = |old: &&Self| {
                (&old.project, old.source) == (&warm.project, warm.source)
                    && (warm.checkout.is_none() || warm.checkout == old.checkout)
            };
            match unmatched.iter().position(is_same).map(|index| unmatched.remove(index)) {
                Some(old) => {
                    warm.commit = warm.commit.take().or_else(|| old.commit.clone());
                    warm.checkout = old.checkout;
                }
                None => has_changed = true,
            }
        }
        has_changed
    }

    /// Returns what this workspace has in common with the `ideal` one for a request.
    pub fn affinity(&self, ideal: &Self) -> Affinity {
        fn same<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_some() && one == other
        }
        if self.project != ideal.project {
            Affinity::Cold
        } else if same(&self.source, &ideal.source) {
            Affinity::SameSource
        } else if same(&self.checkout, &ideal.checkout) {
            Affinity::SameCheckout
        } else if same(&self.commit, &ideal.commit) {
            Affinity::SameCommit
        } else {
            Affinity::SameProject
        }
    }

    /// The released name of [`WarmWorkspace::ideal_for`].
    #[deprecated(note = "renamed to `ideal_for`")]
    pub fn sought_by(request: &Request, checkout: Option<Digest>) -> Option<Self> {
        Self::ideal_for(request, checkout)
    }

    /// The released name of [`WarmWorkspace::merge_known`].
    #[deprecated(note = "renamed to `merge_known`")]
    pub fn recall(reported: &mut [Self], known: &[Self]) -> bool {
        Self::merge_known(reported, known)
    }

    /// The released name of [`WarmWorkspace::affinity`].
    #[deprecated(note = "renamed to `affinity`")]
    pub fn nearness(&self, ideal: &Self) -> Affinity {
        self.affinity(ideal)
    }
}

impl Affinity {
    /// Returns the highest affinity among a worker's workspaces. Of the idle workers, the one with the
    /// highest gets the request.
    pub fn of<'a>(
        workspaces: impl IntoIterator<Item = &'a WarmWorkspace>,
        ideal: &WarmWorkspace,
    ) -> Self {
        workspaces.into_iter().map(|warm| warm.affinity(ideal)).max().unwrap_or(Self::Cold)
    }
}
