//! The documents that a request exports: `toki.execution` and `toki.terminal`.
//!
//! Any 1.x reader reads any 1.x payload, so a later minor version only adds optional fields.

mod verify;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::verify::Expectation;
use crate::{
    ActionId, Artifact, Attempt, AttemptState, ChangedFile, Code, Command, Containment, Digest,
    Ending, Environment, Evidence, Exit, Extended, FullDiagnostic, PlacedSource, Platform, Problem,
    Project, ReadError, ReceiptId, RelativePath, RequestId, RequestState, Result, RunDetails,
    Selection, SourceId, Subject, Timestamp, Timings, Tolerant, Toolchain, UnknownValue,
    WorkerName, WorkspaceMode, looks_secret, read_tolerantly, text::words, tolerance::entries,
    tolerant,
};

/// The version that this release writes.
pub const PAYLOAD_VERSION: &str = "1.1";

words! {
    /// The kind of an exported payload.
    Schema {
        /// A receipt: the record of a command that ran until it ended.
        Execution = "toki.execution",
        /// The record of a request with a selection manifest that ended without a result.
        Terminal = "toki.terminal",
    }
}

words! {
    /// How far a payload can be trusted.
    Trust {
        /// It is what a cooperative worker observed. It is not signed or independently checked.
        Observational = "observational",
    }
    unknown = Observational;
}

words! {
    /// Whether an action depends only on its recorded inputs, so that its result could be reused.
    Hermeticity {
        /// It depends only on its recorded inputs.
        Hermetic = "hermetic",
        /// It may depend on anything. Every submitted command is of this kind, and runs every time.
        NonHermetic = "non-hermetic",
    }
    unknown = NonHermetic;
}

/// A receipt: what ran, where, against which source, and which tests passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "toki.execution")]
pub struct ExecutionPayload {
    /// Always `toki.execution`.
    #[schemars(extend("const" = "toki.execution"))]
    pub schema: Schema,
    /// The format's version, as `MAJOR.MINOR`.
    #[schemars(pattern(r"^1\.[0-9]+$"))]
    pub version: String,
    /// The receipt's id.
    pub receipt: ReceiptId,
    /// The request that was run.
    #[serde(flatten)]
    pub asked: RequestDetails,
    /// When the coordinator published the receipt.
    pub published_at: Timestamp,
    /// The source that the worker placed in the workspace.
    pub source: PlacedSource,
    /// Whether the workspace was reused or new.
    pub workspace: WorkspaceMode,
    /// Why earlier build output was discarded, if it was.
    pub invalidated: Option<String>,
    /// How many packages were compiled. Null if the workspace could not be read afterwards.
    pub compiled: Option<u32>,
    /// The worker that ran the command.
    pub worker: WorkerName,
    /// That worker's platform, and the digest of its toolchain.
    pub platform: PinnedPlatform,
    /// The tools that the command ran with.
    pub toolchain: Toolchain,
    /// The id of the work, which is the start of `actionKey`.
    pub action: ActionId,
    /// The digest of every input that could alter the result.
    pub action_key: Digest,
    /// Whether the result depends only on those inputs.
    pub hermeticity: Hermeticity,
    /// How the command ended.
    #[serde(flatten)]
    pub exit: Exit,
    /// Every attempt of the request, oldest first. The last is the one that finished.
    pub attempts: Vec<Attempt>,
    /// The test results and compiler messages.
    pub evidence: Evidence,
    /// How the command's processes were contained, and the resources that they used.
    pub containment: Containment,
    /// The source files that the command wrote, created or deleted.
    pub changed_files: Vec<ChangedFile>,
    /// The files that were kept because the request asked for them.
    pub artifacts: Vec<Artifact>,
    /// Why the requested artefacts could not be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifacts_problem: Option<Problem>,
    /// Where to read the command's output.
    pub log: LogLink,
    /// How long each stage took, in milliseconds.
    pub timings_ms: Timings,
    /// How far this receipt can be trusted.
    pub trust: Trust,
}

/// A receipt, with the details of its run.
pub type FullReceipt = Extended<ExecutionPayload, RunDetails>;

impl Tolerant for ExecutionPayload {
    /// An unknown ending, attempt state or trust is a gap in the evidence. An unknown platform or
    /// kind of source has no truthful substitute, so it is an error.
    fn downgrade(json: &mut Value) -> Result<(), UnknownValue> {
        let attempts = entries(&json["attempts"]).iter();
        let mut states =
            attempts.filter_map(|attempt| UnknownValue::of::<AttemptState>(&attempt["outcome"]));
        let unknown = UnknownValue::of::<Ending>(&json["ending"])
            .or_else(|| UnknownValue::of::<Trust>(&json["trust"]))
            .or_else(|| states.next());
        Evidence::downgrade_field(json, "evidence")?;
        if let (Some(unknown), Some(evidence)) = (unknown, json.get_mut("evidence")) {
            Evidence::add_gap(evidence, &unknown);
        }
        PlacedSource::downgrade_field(json, "source")?;
        WorkspaceMode::downgrade_field(json, "workspace")?;
        Platform::downgrade_field(json, "platform")?;
        Hermeticity::downgrade_field(json, "hermeticity")?;
        Vec::<Attempt>::downgrade_field(json, "attempts")?;
        Containment::downgrade_field(json, "containment")?;
        Trust::downgrade_field(json, "trust")?;
        Exit::downgrade(json)
    }
}

/// The record of a request with a selection manifest that ended without a result. It holds no verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(title = "toki.terminal")]
pub struct TerminalPayload {
    /// Always `toki.terminal`.
    #[schemars(extend("const" = "toki.terminal"))]
    pub schema: Schema,
    /// The format's version, as `MAJOR.MINOR`.
    #[schemars(pattern(r"^1\.[0-9]+$"))]
    pub version: String,
    /// The request that ended.
    #[serde(flatten)]
    pub asked: RequestDetails,
    /// When the coordinator published the payload.
    pub published_at: Timestamp,
    /// The state in which it ended: `refused`, `cancelled`, `expired` or `failed`.
    pub state: RequestState,
    /// Why it ended without a result.
    #[serde(flatten)]
    pub problem: Problem,
    /// The identity of its source. Null for a commit of a worker's repository.
    pub source: Option<SourceId>,
    /// The tests that it required.
    pub selection: Selection,
    /// Every attempt of the request, oldest first.
    pub attempts: Vec<Attempt>,
    /// How far this payload can be trusted.
    pub trust: Trust,
}

tolerant!(TerminalPayload {
    "state": RequestState,
    "source": Option<SourceId>,
    "attempts": Vec<Attempt>,
    "trust": Trust,
});

/// A platform, together with the exact toolchain that was used on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PinnedPlatform {
    /// The operating system and architecture.
    #[serde(flatten)]
    pub platform: Platform,
    /// The digest of the toolchain.
    pub toolchain_digest: Digest,
}

impl RequestDetails {
    /// Returns a digest that is equal for requests of one command in one folder.
    #[doc(hidden)]
    pub fn command_digest(&self) -> Digest {
        self.command.digest_in(&self.directory)
    }
}

/// The description of the request that both kinds of payload hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequestDetails {
    /// The request's id.
    pub request: RequestId,
    /// Who submitted it.
    pub subject: Subject,
    /// The project that it belongs to.
    pub project: Project,
    /// The command that it asked for.
    pub command: Command,
    /// The command's working directory, relative to the repository's root.
    pub directory: RelativePath,
    /// The command's environment variables.
    pub inputs: Inputs,
    /// When the coordinator admitted it.
    pub submitted_at: Timestamp,
}

/// The environment variables of a run, by name and digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Inputs {
    /// The variables that the request declared.
    pub declared: Vec<Input>,
    /// The variables that the worker added: its base environment and its operator's settings.
    pub observed: Vec<Input>,
}

/// One environment variable, without its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// The variable's name.
    pub name: String,
    /// The digest of its value. Absent if the name looks secret, since a weak secret can be guessed
    /// from its digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
}

impl Inputs {
    /// Returns each variable of `environment` as a payload records it.
    pub fn of(environment: &Environment) -> Vec<Input> {
        let input = |(name, value): (&str, &str)| Input {
            name: name.to_owned(),
            digest: (!looks_secret(name)).then(|| Digest::of(value.as_bytes())),
        };
        environment.iter().map(input).collect()
    }
}

/// Where to read an attempt's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogLink {
    /// The coordinator's route for the log.
    pub href: String,
    /// The log's length in bytes.
    pub bytes: u64,
}

impl ExecutionPayload {
    /// Reads any 1.x `toki.execution`, and rejects anything else, a `toki.terminal` included.
    ///
    /// Unlike plain deserialisation, it accepts values from a newer Toki, though never as a pass.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        read(bytes, Schema::Execution)
    }

    /// Returns whether the run was killed or hit a limit, so that its results prove nothing.
    pub fn was_cut_short(&self) -> bool {
        self.exit.ending != Ending::Exited || self.containment.task_limit_hit
    }
}

impl FullReceipt {
    /// Reads a receipt as [`ExecutionPayload::read`] does, with the details of its run.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        read(bytes, Schema::Execution)
    }

    /// Returns the compiler's errors and then its warnings, with their later fields.
    pub fn diagnostics(&self) -> Vec<FullDiagnostic> {
        FullDiagnostic::pair(&self.evidence.diagnostics, &self.details.evidence.diagnostics)
    }
}

impl TerminalPayload {
    /// Reads any 1.x `toki.terminal`, accepting values from a newer Toki.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        read(bytes, Schema::Terminal)
    }
}

impl Schema {
    /// Returns the JSON Schema that payloads of this kind satisfy.
    pub fn json_schema(self) -> schemars::Schema {
        match self {
            Self::Execution => schemars::schema_for!(FullReceipt),
            Self::Terminal => schemars::schema_for!(TerminalPayload),
        }
    }
}

/// Checks a payload's kind and major version, and then reads it.
fn read<T: Tolerant>(bytes: &[u8], expected: Schema) -> Result<T> {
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
        let mut problem = invalid(format!("its schema is {:?}", header.schema));
        if header.schema.starts_with("toki.") && header.schema.parse::<Schema>().is_err() {
            problem.hint = "a newer Toki wrote it; upgrade Toki".to_owned();
        }
        return Err(problem);
    }
    match header
        .version
        .split_once('.')
        .map(|(major, minor)| (major.parse::<u32>(), minor.parse::<u32>()))
    {
        Some((Ok(1), Ok(_))) => read_tolerantly(bytes).map_err(|error| match error {
            ReadError::Malformed(error) => invalid(error.to_string()),
            ReadError::Unknown(unknown) => Problem::unknown_value(&unknown),
        }),
        Some((Ok(_), Ok(_))) => Err(Problem::new(
            Code::VersionUnsupported,
            format!("the payload is version {}, and this Toki reads 1.x", header.version),
            "upgrade Toki",
        )),
        _ => Err(invalid(format!("its version is {:?}", header.version))),
    }
}
