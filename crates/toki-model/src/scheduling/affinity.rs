//! How much of a build a kept workspace spares, judged without seeing a file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Digest, ObjectId, Project, Request, Source, SourceId, WorkspaceMode};

/// A workspace, by what it last held. A request is described by the one that it would leave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Warm")]
pub struct WarmWorkspace {
    pub project: Project,
    pub source: Option<SourceId>,
    /// The commit that `HEAD` named.
    pub commit: Option<ObjectId>,
    /// The client's checkout that the source came from.
    pub checkout: Option<Digest>,
    /// Whether a command is using it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub busy: bool,
}

/// What a workspace has in common with a request. A later variant spares more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Affinity {
    Cold,
    /// The dependencies are built.
    SameProject,
    /// Only uncommitted edits differ.
    SameCommit,
    /// Only what the user did since their last run differs.
    SameCheckout,
    SameSource,
}

impl WarmWorkspace {
    /// An idle workspace of which no more is known.
    pub fn new(project: Project, source: SourceId) -> Self {
        Self { project, source: Some(source), commit: None, checkout: None, busy: false }
    }

    /// The workspace that would suit the request best; none if it runs in a fresh one.
    pub fn sought_by(request: &Request, checkout: Option<Digest>) -> Option<Self> {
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

    /// Adds to what a worker reports the commit and checkout that were `known` of each source, and
    /// says whether it reports anything else than was known.
    pub fn recall(reported: &mut [Self], known: &[Self]) -> bool {
        let mut unmatched: Vec<_> = known.iter().collect();
        let mut is_news = reported.len() != known.len();
        for warm in reported {
            let is_it = |old: &&Self| (&old.project, old.source) == (&warm.project, warm.source);
            match unmatched.iter().position(is_it).map(|index| unmatched.remove(index)) {
                Some(old) => (warm.commit, warm.checkout) = (old.commit.clone(), old.checkout),
                None => is_news = true,
            }
        }
        is_news
    }

    pub fn nearness(&self, sought: &Self) -> Affinity {
        fn same<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_some() && one == other
        }
        if self.project != sought.project {
            Affinity::Cold
        } else if same(&self.source, &sought.source) {
            Affinity::SameSource
        } else if same(&self.checkout, &sought.checkout) {
            Affinity::SameCheckout
        } else if same(&self.commit, &sought.commit) {
            Affinity::SameCommit
        } else {
            Affinity::SameProject
        }
    }
}

impl Affinity {
    /// That of the nearest of a worker's workspaces. Of idle workers, the nearest gets a request.
    pub fn of<'a>(
        workspaces: impl IntoIterator<Item = &'a WarmWorkspace>,
        sought: &WarmWorkspace,
    ) -> Self {
        workspaces.into_iter().map(|warm| warm.nearness(sought)).max().unwrap_or(Self::Cold)
    }
}
