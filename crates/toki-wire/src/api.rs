//! The bodies and queries of the HTTP API.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use toki_model::{
    AttemptId, Branch, Digest, EntryId, GitSource, IdempotencyKey, Identity, Problem, Request,
    RequestId, RequestState, Role, Schema, Secret, Subject, Terminal, Timestamp, WarmWorkspace,
    WorkerName, WorkerProfile,
};

use crate::Cursor;

/// Packs and log segments up to this size travel and are stored with their message.
pub const INLINE_LIMIT: usize = 64 << 10;

/// The body of every response that is not a success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorDocument {
    pub error: Problem,
    /// With `source_missing`: sources that a pack may build on, best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<GitSource>,
}

impl From<Problem> for ErrorDocument {
    fn from(error: Problem) -> Self {
        Self { error, bases: Vec::new() }
    }
}

/// A request on its way in. Only `request` counts towards idempotency.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submission {
    pub key: IdempotencyKey,
    pub request: Request,
    #[serde(default)]
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<PackOffer>,
    /// Answer with the stream of events, and cancel the run if the client stays away.
    #[serde(default)]
    pub attach: bool,
    /// Leave the log out of that stream.
    #[serde(default)]
    pub silent: bool,
}

impl Submission {
    /// Where the stream that answers it starts.
    pub fn cursor(&self) -> Cursor {
        Cursor { silent: self.silent, ..Cursor::default() }
    }
}

/// Where a submission comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Origin {
    /// Tells the client's checkouts apart, for `last`.
    pub checkout: Option<Digest>,
    /// The branch that is checked out there, for test history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Branch>,
    pub terminal: Option<Terminal>,
    pub snapshot_ms: u64,
    /// So that `toki wait` can end as the run would have.
    pub allow_no_tests: bool,
}

/// The objects that the coordinator said it lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackOffer {
    pub digest: Digest,
    /// The objects key of the source that it builds on.
    pub base: Option<Digest>,
    /// The pack itself, unless it was uploaded as a blob first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Base64>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(extend("contentEncoding" = "base64"))]
pub struct Base64(#[schemars(with = "String")] pub Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Which requests to list, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    pub limit: Option<u32>,
    pub state: Option<RequestState>,
    pub checkout: Option<Digest>,
}

/// What the user saw when they chose to retry, so that repeating the choice starts nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RetryOrder")]
pub struct RetryOptions {
    pub state: RequestState,
    /// The attempt that it replaces; none if the request was never dispatched.
    pub attempt: Option<AttemptId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    pub name: WorkerName,
    pub state: WorkerState,
    /// The request whose lease it holds.
    pub request: Option<RequestId>,
    /// When an administrator drained it, unless it has been resumed.
    pub drained_at: Option<Timestamp>,
    /// The workspaces of its machine.
    #[serde(default)]
    pub warm: Vec<WarmWorkspace>,
    #[serde(flatten)]
    pub profile: WorkerProfile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerState {
    Idle,
    Busy,
    /// Busy with the last request that it takes until it is resumed.
    Draining,
    /// Idle, and taking no work until it is resumed.
    Drained,
    /// Its connection has just closed.
    Reconnecting,
    /// A state from a newer Toki.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OutboxEntry {
    pub id: EntryId,
    pub kind: Schema,
    /// The stored bytes, never serialised again.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub payload: Box<RawValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Page {
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub ids: Vec<EntryId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "InviteOrder")]
pub struct InviteOptions {
    pub name: Subject,
    pub role: Role,
    pub valid_ms: u64,
    /// Any number of workers may join with it, each as `NAME.REPLICA`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reusable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedInvite {
    pub invite: String,
    pub name: Subject,
    pub role: Role,
    pub expires_at: Timestamp,
}

/// A token for `TOKI_TOKEN`, of the role `client` or `ingest`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TokenOrder")]
pub struct TokenOptions {
    pub name: Subject,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    /// The line for `TOKI_TOKEN`.
    pub token: String,
    /// The secret in it, for programs that call the API themselves.
    pub bearer: Secret,
    pub name: Subject,
    pub role: Role,
}

/// Trades an invite for a credential. The joiner makes the token and saves it first, so that
/// asking again after a lost answer is harmless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Redemption {
    pub invite: Secret,
    /// The digest of the joiner's token.
    pub token: Digest,
    /// What tells this worker from the others, if the invite is reusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<Subject>,
}

/// The coordinator's view of a caller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    #[serde(flatten)]
    pub identity: Identity,
    /// The coordinator's release.
    pub version: String,
    /// That of requests which name neither a platform nor a worker.
    pub default_platform: Option<toki_model::Platform>,
}

/// Asks a background coordinator to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shutdown {
    /// Stay if any request is active. Otherwise they are cancelled.
    pub if_idle: bool,
}
