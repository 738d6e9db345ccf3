//! The bodies of the routes that list, drop and read workspaces, and what they ask of each worker.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{
    Artifact, AttemptId, Branch, Problem, Project, RequestId, Subject, WorkspaceEntry, tolerant,
};

/// The first protocol version in which workspaces can be listed and dropped.
pub const WORKSPACES_PROTOCOL: u32 = 2;

/// The body that drops workspaces. It has either `project` or `all`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DropOptions {
    /// The project whose idle workspaces are deleted.
    pub project: Option<Project>,
    /// Whether those of every project are deleted.
    pub all: bool,
    /// Whether the coordinator's seeds of the same projects are deleted too.
    pub seeds: bool,
}

/// A warm workspace of a fleet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    /// The machine that has it. Its workers share their workspaces.
    pub worker: Subject,
    /// The machine's description of it.
    #[serde(flatten)]
    pub entry: WorkspaceEntry,
    /// The latest request from the checkout that used it last, if the ledger has one.
    pub latest_request: Option<CheckoutRequest>,
}

/// A request, which tells a person whose checkout it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckoutRequest {
    /// The request's id.
    pub id: RequestId,
    /// Who submitted it.
    pub subject: Subject,
    /// The branch that was checked out.
    pub branch: Option<Branch>,
}

/// A machine whose workspaces could not be listed or dropped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerFailure {
    /// The machine.
    pub worker: Subject,
    /// What went wrong.
    pub error: Problem,
}

/// The workspaces of a fleet's connected machines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceList {
    /// The workspaces by machine, each machine's most recently used first.
    pub workspaces: Vec<WorkspaceStatus>,
    /// The machines whose workspaces are not listed.
    pub failures: Vec<WorkerFailure>,
}

/// What dropping workspaces did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DroppedWorkspaces {
    /// The workspaces that are gone.
    pub dropped: Vec<WorkspaceStatus>,
    /// The workspaces that stay because a command is using them.
    pub busy: Vec<WorkspaceStatus>,
    /// The machines that may still have theirs.
    pub failures: Vec<WorkerFailure>,
    /// How many seeds were deleted.
    pub seeds: u64,
}

/// The body that asks for files that a run left in its workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct FetchOptions {
    /// Paths or globs from the repository's root. A folder stands for all that is in it.
    pub paths: Vec<String>,
    /// Whether the files go to the same paths in a checkout, so that none may be in a profile's folder.
    #[serde(default)]
    pub in_place: bool,
}

/// The files that a run left, which the coordinator now has as blobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftFiles {
    /// Each file, named by its path from the repository's root.
    pub files: Vec<Artifact>,
}

tolerant!(LeftFiles {});
tolerant!(WorkspaceList {});
tolerant!(DroppedWorkspaces {});

/// What a coordinator asks a worker to do with its machine's workspaces.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WorkspaceAction {
    /// List them.
    List,
    /// Delete the idle ones of this project, or of every project.
    Drop(Option<Project>),
    /// Upload files that this attempt left in one.
    Fetch(AttemptId, FetchOptions),
}

/// A worker's answer to a [`WorkspaceAction`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkspaceReport {
    /// The workspaces that it deleted.
    pub dropped: Vec<WorkspaceEntry>,
    /// All the workspaces that it still has.
    pub kept: Vec<WorkspaceEntry>,
    /// The files that it uploaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Artifact>,
}

/// The id of one request to one worker about its workspaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkspaceCallId(pub u64);
