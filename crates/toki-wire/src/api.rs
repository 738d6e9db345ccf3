//! The bodies and queries of the HTTP API.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, value::RawValue};
use toki_model::{
    AttemptId, Branch, Digest, EntryId, EnumShape, Extended, GitSource, IdempotencyKey, Identity,
    Platform, Problem, Request, RequestId, RequestState, Role, Schema, Secret, Subject, Terminal,
    Timestamp, Tolerant, UnknownValue, WarmWorkspace, WorkerDetails, WorkerName, WorkerProfile,
    tolerant,
};

use crate::Cursor;

/// The size in bytes up to which a pack or log segment is sent and stored inline, not as a blob.
pub const INLINE_LIMIT: usize = 64 << 10;

/// The body of every response that is not a success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorDocument {
    /// What went wrong.
    pub error: Problem,
    /// With `source_missing`: sources that the coordinator has and a pack may build on, best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<GitSource>,
}

impl Tolerant for ErrorDocument {
    /// A source is read strictly, as it is part of a request. A base that cannot be read is left out,
    /// which only makes the next pack larger.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        if let Some(Value::Array(bases)) = json.get_mut("bases") {
            bases.retain(|base| serde_json::from_slice::<GitSource>(&crate::json(base)).is_ok());
        }
        Ok(())
    }
}

impl From<Problem> for ErrorDocument {
    fn from(error: Problem) -> Self {
        Self { error, bases: Vec::new() }
    }
}

/// The body that submits a request. Only `request` and `options` are compared when a key is repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Submission {
    /// The idempotency key. Submitting the same key and request again returns the first request.
    pub key: IdempotencyKey,
    /// What to run.
    pub request: Request,
    /// Details of the client, which do not affect what runs.
    #[serde(default)]
    pub origin: Origin,
    /// The source's objects, sent after the coordinator has answered `source_missing`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<PackOffer>,
    /// Whether to answer with the stream of events, and cancel the run if the client goes away.
    #[serde(default)]
    pub attach: bool,
    /// Whether to leave the log out of that stream.
    #[serde(default)]
    pub silent: bool,
}

impl Submission {
    /// Returns the cursor at which the stream of events for this submission starts.
    pub fn cursor(&self) -> Cursor {
        Cursor { silent: self.silent, ..Cursor::default() }
    }
}

/// Details of the client and checkout that a submission comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Origin {
    /// A digest that identifies the client's checkout, by which `last` finds its latest request.
    pub checkout: Option<Digest>,
    /// The branch that is checked out there, for test history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<Branch>,
    /// Which of the client's output streams are terminals, if any is.
    pub terminal: Option<Terminal>,
    /// How long the client took to compute the source's identity, in milliseconds.
    pub snapshot_ms: u64,
    /// Whether the verdict `no-tests` gives exit status 0. It is stored for `toki wait`.
    pub allow_no_tests: bool,
}

/// A pack of the Git objects that the coordinator lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackOffer {
    /// The BLAKE3 digest of the pack.
    pub digest: Digest,
    /// The objects key of the source that the pack builds on. Null if the pack is complete.
    pub base: Option<Digest>,
    /// The pack itself, unless it was uploaded as a blob first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Base64>,
}

/// Bytes, written in JSON as a standard Base64 string.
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

/// The query that lists requests, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    /// The most requests to return.
    pub limit: Option<u32>,
    /// Returns only requests in this state.
    pub state: Option<RequestState>,
    /// Returns only requests that were submitted from this checkout.
    pub checkout: Option<Digest>,
}

/// The body of a retry: the request as the caller saw it. If the request has changed since, nothing
/// starts, which makes the call safe to repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RetryOrder")]
pub struct RetryOptions {
    /// The state that the caller saw.
    pub state: RequestState,
    /// The latest attempt that the caller saw. Null if the request was never dispatched.
    pub attempt: Option<AttemptId>,
}

/// A connected worker: what it is doing, and what it offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    /// The worker's name.
    pub name: WorkerName,
    /// What it is doing.
    pub state: WorkerState,
    /// The request whose lease it holds, if any.
    pub request: Option<RequestId>,
    /// When an administrator drained it, unless it has been resumed.
    pub drained_at: Option<Timestamp>,
    /// The warm workspaces on its machine.
    #[serde(default)]
    pub warm: Vec<WarmWorkspace>,
    /// Its description of itself.
    #[serde(flatten)]
    pub profile: WorkerProfile,
}

tolerant!(WorkerStatus { "warm": Vec<WarmWorkspace> } flatten(WorkerProfile));

/// A connected worker, with its details.
pub type FullWorkerStatus = Extended<WorkerStatus, WorkerDetails>;

/// What a worker is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(transform = EnumShape(Self::OWN_BRANCHES))]
pub enum WorkerState {
    /// It is waiting for a request.
    Idle,
    /// It is running a request.
    Busy,
    /// It is running a request, and will take no other until it is resumed.
    Draining,
    /// It is idle, and takes no work until it is resumed.
    Drained,
    /// Its connection has just closed, and it is expected back.
    Reconnecting,
    /// A state from a newer Toki.
    #[serde(other)]
    Unknown,
}

impl WorkerState {
    const OWN_BRANCHES: &[&str] = &["draining", "drained", "reconnecting", "unknown"];
}

/// An exported payload that no consumer has acknowledged yet.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OutboxEntry {
    /// The id with which to acknowledge it.
    pub id: EntryId,
    /// The kind of payload.
    pub kind: Schema,
    /// The payload, byte for byte as it was published.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub payload: Box<RawValue>,
}

tolerant!(OutboxEntry { "kind": Schema });

/// The query that limits the length of a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The most entries to return.
    pub limit: Option<u32>,
}

/// Outbox entries that a consumer has finished with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    /// The entries' ids.
    pub ids: Vec<EntryId>,
}

tolerant!(Acknowledgement {});

/// The body that asks for an invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "InviteOrder")]
pub struct InviteOptions {
    /// The subject that the credential will be issued to.
    pub name: Subject,
    /// The credential's role.
    pub role: Role,
    /// How long the invite can be redeemed, in milliseconds.
    pub valid_ms: u64,
    /// Whether any number of workers may join with it, each under the name `NAME.REPLICA`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reusable: bool,
}

/// A new invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IssuedInvite {
    /// The line to pass to `toki login` or `toki worker --join`. It holds a secret.
    pub invite: String,
    /// The subject that the credential will be issued to.
    pub name: Subject,
    /// The credential's role.
    pub role: Role,
    /// When the invite expires.
    pub expires_at: Timestamp,
}

tolerant!(IssuedInvite { "role": Role });

/// The body that asks for a token to put in `TOKI_TOKEN`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TokenOrder")]
pub struct TokenOptions {
    /// The subject that the token is issued to.
    pub name: Subject,
    /// Its role: `client` or `ingest`.
    pub role: Role,
}

/// A new token, which works until it is revoked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    /// The line for `TOKI_TOKEN`.
    pub token: String,
    /// The bearer secret in that line, for programs that call the API themselves.
    pub bearer: Secret,
    /// The subject that it was issued to.
    pub name: Subject,
    /// Its role.
    pub role: Role,
}

tolerant!(IssuedToken { "role": Role });

/// The body that exchanges an invite for a credential. The caller generates the token and saves it
/// first, so that it can safely ask again if the answer is lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Redemption {
    /// The invite's secret.
    pub invite: Secret,
    /// The digest of the caller's new token.
    pub token: Digest,
    /// A name that distinguishes this worker from the others, if the invite is reusable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<Subject>,
}

/// The caller's identity, and the coordinator's release and defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    /// The subject and role of the caller's credential.
    #[serde(flatten)]
    pub identity: Identity,
    /// The coordinator's release.
    pub version: String,
    /// The platform for requests that name neither a platform nor a worker, if one is configured.
    pub default_platform: Option<Platform>,
}

tolerant!(Caller { "defaultPlatform": Option<Platform> } flatten(Identity));

/// The body that asks a background coordinator to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shutdown {
    /// Whether to keep running if any request is active. If false, active requests are cancelled.
    pub if_idle: bool,
}
