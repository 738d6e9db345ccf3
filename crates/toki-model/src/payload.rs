//! The documents that a request exports: `toki.execution` and `toki.terminal`.
//!
//! Any 1.x reader reads any 1.x payload, so a later minor version only adds optional fields.

mod verify;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::verify::Expectation;
use crate::{
    ActionId, Artifact, Attempt, ChangedFile, Code, Command, Containment, Digest, Environment,
    Evidence, Exit, PlacedSource, Platform, Problem, Project, ReceiptId, RelativePath, RequestId,
    RequestState, Result, Selection, SourceId, Subject, Timestamp, Timings, Toolchain, WorkerName,
    WorkspaceMode, looks_secret, text::words,
};

/// The version that this release writes.
pub const PAYLOAD_VERSION: &str = "1.0";

words! {
    Schema {
        Execution = "toki.execution",
        Terminal = "toki.terminal",
    }
}

words! {
    /// How far a receipt can be trusted: it is what a cooperative worker observed.
    Trust {
        Observational = "observational",
    }
}

words! {
    /// Whether an earlier result could stand in for running the action.
    Hermeticity {
        Hermetic = "hermetic",
        NonHermetic = "non-hermetic",
    }
}

/// What ran, where, against which source, and which tests passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "toki.execution")]
pub struct ExecutionPayload {
    #[schemars(extend("const" = "toki.execution"))]
    pub schema: Schema,
    #[schemars(pattern(r"^1\.[0-9]+$"))]
    pub version: String,
    pub receipt: ReceiptId,
    #[serde(flatten)]
    pub asked: RequestDetails,
    pub published_at: Timestamp,
    pub source: PlacedSource,
    pub workspace: WorkspaceMode,
    /// Why earlier build output was thrown away.
    pub invalidated: Option<String>,
    /// How many crates were built; null if the workspace could not be read afterwards.
    pub compiled: Option<u32>,
    pub worker: WorkerName,
    pub platform: PinnedPlatform,
    pub toolchain: Toolchain,
    pub action: ActionId,
    /// Digests all that could alter the result.
    pub action_key: Digest,
    pub hermeticity: Hermeticity,
    #[serde(flatten)]
    pub exit: Exit,
    /// Every attempt of the request, oldest first. The last is the one that finished.
    pub attempts: Vec<Attempt>,
    pub evidence: Evidence,
    pub containment: Containment,
    pub changed_files: Vec<ChangedFile>,
    pub artifacts: Vec<Artifact>,
    /// Why the artefacts that were asked for could not be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts_problem: Option<Problem>,
    pub log: LogLink,
    pub timings_ms: Timings,
    pub trust: Trust,
}

/// How a request with a selection manifest ended without a result. It holds no verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "toki.terminal")]
pub struct TerminalPayload {
    #[schemars(extend("const" = "toki.terminal"))]
    pub schema: Schema,
    #[schemars(pattern(r"^1\.[0-9]+$"))]
    pub version: String,
    #[serde(flatten)]
    pub asked: RequestDetails,
    pub published_at: Timestamp,
    /// `refused`, `cancelled`, `expired` or `failed`.
    pub state: RequestState,
    #[serde(flatten)]
    pub problem: Problem,
    pub source: Option<SourceId>,
    pub selection: Selection,
    pub attempts: Vec<Attempt>,
    pub trust: Trust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PinnedPlatform {
    #[serde(flatten)]
    pub platform: Platform,
    pub toolchain_digest: Digest,
}

/// What both payloads say of the request itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestDetails {
    pub request: RequestId,
    pub subject: Subject,
    pub project: Project,
    pub command: Command,
    /// Where the command started, below the repository's root.
    pub directory: RelativePath,
    pub inputs: Inputs,
    pub submitted_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inputs {
    /// The variables that the request declared.
    pub declared: Vec<Input>,
    /// Those that the worker added: its base and its operator's.
    pub observed: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    pub name: String,
    /// Of the value. Absent if the name looks secret, since a weak secret's digest gives it away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Inputs {
    pub fn of(environment: &Environment) -> Vec<Input> {
        let input = |(name, value): (&str, &str)| Input {
            name: name.to_owned(),
            digest: (!looks_secret(name)).then(|| Digest::of(value.as_bytes())),
        };
        environment.iter().map(input).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogLink {
    /// The coordinator's route for the log.
    pub href: String,
    pub bytes: u64,
}

impl ExecutionPayload {
    /// Reads any 1.x `toki.execution`, and rejects all else, a `toki.terminal` included.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        read(bytes, Schema::Execution)
    }
}

impl TerminalPayload {
    /// Reads any 1.x `toki.terminal`.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        read(bytes, Schema::Terminal)
    }
}

impl Schema {
    /// The JSON Schema that every 1.x payload of this kind satisfies.
    pub fn json_schema(self) -> schemars::Schema {
        match self {
            Self::Execution => schemars::schema_for!(ExecutionPayload),
            Self::Terminal => schemars::schema_for!(TerminalPayload),
        }
    }
}

fn read<T: DeserializeOwned>(bytes: &[u8], expected: Schema) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        schema: String,
        version: String,
    }

    let invalid = |why: String| {
        Problem::new(
            Code::InvalidPayload,
            format!("this is not a {expected} payload: {why}"),
            "save one with `toki receipt REQ`",
        )
    };
    let header: Header =
        serde_json::from_slice(bytes).map_err(|error| invalid(error.to_string()))?;
    if header.schema != expected.as_str() {
        return Err(invalid(format!("its schema is {:?}", header.schema)));
    }
    match header
        .version
        .split_once('.')
        .map(|(major, minor)| (major.parse::<u32>(), minor.parse::<u32>()))
    {
        Some((Ok(1), Ok(_))) => {
            serde_json::from_slice(bytes).map_err(|error| invalid(error.to_string()))
        }
        Some((Ok(_), Ok(_))) => Err(Problem::new(
            Code::VersionUnsupported,
            format!("the payload is version {}, and this Toki reads 1.x", header.version),
            "upgrade Toki",
        )),
        _ => Err(invalid(format!("its version is {:?}", header.version))),
    }
}
