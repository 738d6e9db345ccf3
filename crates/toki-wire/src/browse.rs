//! The queries and answers for browsing requests, the queue and lost workers.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toki_model::{
    Branch, EnumShape, FullSummary, ObjectId, Platform, RequestId, RequestState, Selector,
    Timestamp, WorkerName, tolerant,
};

/// The query that searches requests, newest first. A request must meet every condition given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestSearch {
    /// Returns only requests in this state.
    pub state: Option<RequestState>,
    /// Returns only requests that completed with an exit status other than 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Returns only requests that were submitted from this branch.
    pub branch: Option<Branch>,
    /// Words, in any case. Each must be part of the command, project, subject or branch, or the
    /// start of the id or commit.
    pub text: Option<String>,
    /// Continues a search from the `next` of its previous page.
    pub before: Option<u64>,
    /// The most requests to return.
    pub limit: Option<u32>,
}

/// One page of the requests that a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestPage {
    /// The requests, newest first.
    pub requests: Vec<ListedRequest>,
    /// The `before` of the next page, or null on the last. One call examines a limited number of
    /// requests, so a page that is not the last may be short or empty.
    pub next: Option<u64>,
}

tolerant!(RequestPage { "requests": Vec<ListedRequest> });

/// A request's summary, with where its source came from and when it was last queued.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedRequest {
    /// Its current state and result.
    pub summary: FullSummary,
    /// The branch that was checked out, if any.
    pub branch: Option<Branch>,
    /// The commit that its source is, or is based on.
    pub commit: Option<ObjectId>,
    /// Whether its source differs from that commit.
    pub uncommitted: bool,
    /// When it was submitted, or last queued by a retry.
    pub queued_at: Timestamp,
}

tolerant!(ListedRequest { "summary": FullSummary });

impl From<FullSummary> for ListedRequest {
    /// Keeps what the summary says, which is all that an older coordinator gives.
    fn from(summary: FullSummary) -> Self {
        let queued_at = summary.submitted_at;
        Self { summary, branch: None, commit: None, uncommitted: false, queued_at }
    }
}

/// A request, and the other requests that retries connect it to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestOverview {
    /// The request itself.
    pub request: ListedRequest,
    /// The request whose retry created this one, if any.
    pub retry_of: Option<RequestId>,
    /// The last of the requests that were created by retrying this one, and then each in turn.
    pub latest_retry: Option<FullSummary>,
}

tolerant!(RequestOverview { "request": ListedRequest, "latestRetry": Option<FullSummary> });

/// The front of the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueuePage {
    /// How many requests are queued in all. Each member of a sharded run counts as one.
    pub total: u64,
    /// The first of them, in the order in which they are expected to start.
    pub requests: Vec<QueuedRequest>,
}

tolerant!(QueuePage { "requests": Vec<QueuedRequest> });

/// A queued request, and what it waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QueuedRequest {
    /// The request.
    pub request: ListedRequest,
    /// What keeps it from starting.
    pub wait: Wait,
}

tolerant!(QueuedRequest { "request": ListedRequest, "wait": Wait });

/// What keeps a queued request from starting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    /// Why no worker has taken it.
    pub reason: WaitReason,
    /// The first few of the workers to which that reason applies.
    pub workers: Vec<WorkerName>,
    /// How many such workers there are.
    pub worker_count: usize,
    /// The name or label that its worker must have.
    pub selector: Option<Selector>,
    /// The platform that its worker must be of.
    pub platform: Option<Platform>,
    /// Whether it lets every other request go first.
    pub low_priority: bool,
}

tolerant!(Wait { "platform": Option<Platform> });

/// Why no worker has taken a queued request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(transform = EnumShape(Self::OWN_BRANCHES))]
pub enum WaitReason {
    /// Every worker that could take it is busy.
    Busy,
    /// An idle worker could take it, but it waits for a busy one that has a warm workspace.
    Warm,
    /// Every connected worker that could run it is drained.
    Drained,
    /// No worker that could run it is connected.
    Disconnected,
    /// A reason from a newer Toki.
    #[default]
    #[serde(other)]
    Unknown,
}

impl WaitReason {
    const OWN_BRANCHES: &[&str] = &["unknown"];
}

/// A worker that recently stopped answering without saying that it was leaving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LostWorker {
    /// The worker's name.
    pub name: WorkerName,
    /// Its platform.
    pub platform: Option<Platform>,
    /// When it was last heard from.
    pub seen_at: Timestamp,
}

tolerant!(LostWorker { "platform": Option<Platform> });
