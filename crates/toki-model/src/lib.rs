//! Toki's data types and rules. This crate does no I/O, reads no clock and draws no random number.
//!
//! The items that this documentation shows are **stable**: they are those that using `toki-client`
//! takes. The hidden ones are internal to Toki, and may change in any release.

mod action;
mod artifact;
mod bisection;
mod code;
mod command;
mod containment;
mod custom;
mod details;
mod digest;
mod encoding;
mod ending;
mod enum_shape;
mod environment;
mod evidence;
mod excuse;
mod extended;
mod history;
mod id;
mod inputs;
mod lease;
mod lifecycle;
mod limits;
mod options;
mod outcome;
mod payload;
mod placement;
mod platform;
mod problem;
mod quarantine;
mod renamed;
mod repeats;
mod request;
mod request_state;
mod role;
mod scheduling;
mod selector;
mod shards;
mod source;
mod suite_setup;
mod suites;
mod summary;
mod text;
mod time;
mod tolerance;
mod toolchain;
mod triage;

// Stable. A type that a stable signature or field mentions belongs here too.
pub use self::{
    artifact::{Artifact, ArtifactFilter},
    code::Code,
    command::{Capability, Command, Operation, Program},
    containment::{Boundary, Cleanup, Completeness, Containment, Figure, Scope, Usage},
    custom::{AllowedBy, CommandPrefix},
    details::{
        FixedPath, JudgedBy, NotRun, NotRunReason, Observation, ObservationMode, RunDetails, Start,
        SuiteDetails, WorkerDetails, WorkspaceEntry,
    },
    digest::Digest,
    ending::{Ending, Exit, WorkspaceMode},
    environment::Environment,
    evidence::{
        Configuration, Counts, Diagnostic, DiagnosticDetails, Durations, Evidence, EvidenceDetails,
        FailedTry, Failure, Findings, FullDiagnostic, Level, Machine, Omitted, Selection, Stream,
        Suite, TestId, TestOutcome, TestRecord, TestRun, Verdict,
    },
    extended::Extended,
    history::{
        AggregateOutcome, Branch, CiRunId, CommitPrefix, ConfigurationName, FailureHistory,
        FirstBad, Rate, RecordedRun, Slowdown, TestKey, Try,
    },
    id::{
        ActionId, AttemptId, EntryId, Epoch, IdempotencyKey, Label, LeaseId, Project, ReceiptId,
        RelativePath, RepoName, RequestId, Subject, WorkerName,
    },
    lease::{Attempt, AttemptState, Fence},
    limits::{Limit, Limits},
    options::{RequestOptions, kept_path},
    payload::{
        ExecutionPayload, Expectation, FullReceipt, Hermeticity, Input, Inputs, LogLink,
        PAYLOAD_VERSION, PinnedPlatform, RequestDetails, Schema, TerminalPayload, Trust,
    },
    placement::{Requirements, WorkerProfile},
    platform::{Arch, Os, Platform},
    problem::{Problem, Result},
    quarantine::{Date, QuarantineEntry},
    renamed::*,
    repeats::Repeats,
    request::{DEFAULT_TIMEOUT, Request, Terminal},
    request_state::RequestState,
    role::{Identity, Role, Secret},
    scheduling::{Affinity, WarmWorkspace},
    selector::Selector,
    shards::{MAX_SHARDS, Member, ShardDetails, SuitePart},
    source::{
        CHECKOUT_CONFIGURATION, ChangedFile, GitSource, Mount, ObjectFormat, ObjectId,
        PlacedSource, Provider, Source, SourceId,
    },
    suite_setup::SuiteSetup,
    summary::{FullSummary, RunResult, Summary, Timings, status},
    text::Malformed,
    time::{Timestamp, millis},
    toolchain::{
        RustRequirement, Tool, Toolchain, ToolchainKind, ToolchainOffer, ToolchainRequirement,
    },
    triage::{Cause, Triaged, TryCounts},
};

// Internal: every other public item of these modules.
#[doc(hidden)]
pub use self::{
    action::*, artifact::*, bisection::*, code::*, command::*, custom::*, digest::*, encoding::*,
    enum_shape::*, environment::*, evidence::*, history::*, id::*, lease::*, lifecycle::*,
    options::*, outcome::*, placement::*, problem::*, scheduling::*, shards::*, suites::*,
    tolerance::*, triage::*,
};

/// Returns a configuration in which property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
