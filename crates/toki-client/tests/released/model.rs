//! The stable items of `toki-model`.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fmt::{Debug, Display},
    hash::Hash,
    io,
    path::Path,
    str::FromStr,
    time::{Duration, SystemTime},
};

use serde::Serialize;
use toki_model::*;

use crate::Json;

structs! {
    Artifact { name: RelativePath, digest: Digest, size: u64, executable: bool, href: String }
    Asked {
        request: RequestId, subject: Subject, project: Project, command: Command,
        directory: RelativePath, inputs: Inputs, submitted_at: Timestamp,
    }
    Attempt {
        id: AttemptId, worker: WorkerName, lease: LeaseId, epoch: Epoch, state: AttemptState,
        dispatched_at: Timestamp, began_at: Option<Timestamp>, ended_at: Option<Timestamp>,
    }
    ChangedFile {
        path: RelativePath, before: Option<ObjectId>, after: Option<Digest>, executable: bool,
    }
    Command { program: String, args: Vec<String> }
    Configuration {
        toolchain: Option<String>, profile: Option<String>, features: BTreeSet<String>,
        targets: BTreeSet<String>, variables: Option<Digest>,
    }
    Containment {
        boundary: Boundary, cleanup: Cleanup, leftovers: u32, survivors: u32, limits: Limits,
        task_limit_hit: bool, usage: Usage,
    }
    Counts { selected: usize, passed: usize, failed: usize, skipped: usize, missing: usize }
    Diagnostic { level: Level, file: Option<String>, line: Option<u32>, message: String }
    Evidence {
        verdict: Option<Verdict>, run: Option<TestRun>, diagnostics: Vec<Diagnostic>,
        diagnostics_omitted: usize,
    }
    ExecutionPayload {
        schema: Schema, version: String, receipt: ReceiptId, asked: Asked, published_at: Timestamp,
        source: PlacedSource, workspace: WorkspaceMode, invalidated: Option<String>,
        compiled: Option<u32>, worker: WorkerName, platform: PinnedPlatform, toolchain: Toolchain,
        action: ActionId, action_key: Digest, hermeticity: Hermeticity, exit: Exit,
        attempts: Vec<Attempt>, evidence: Evidence, containment: Containment,
        changed_files: Vec<ChangedFile>, artifacts: Vec<Artifact>,
        artifacts_problem: Option<Problem>, log: LogLink, timings_ms: Timings, trust: Trust,
    }
    Exit { ending: Ending, exit_code: Option<i32>, signal: Option<i32> }
    Expectation { source: SourceId, fresh: bool }
    FailedTry { duration_us: Option<u64>, output: Option<String> }
    Failure { suite: String, name: String, output: String, reputation: Reputation }
    Fence { attempt: AttemptId, lease: LeaseId, epoch: Epoch }
    Figure { value: Option<u64>, scope: Option<Scope>, completeness: Completeness }
    Findings {
        verdict: Option<Verdict>, tests: Option<Counts>, failures: Vec<Failure>,
        diagnostics: Vec<Diagnostic>, reason: Option<String>, unreported: Vec<TestId>,
        omitted: Omitted,
    }
    FirstBad {
        at: Timestamp, source: Option<SourceId>, commit: Option<ObjectId>, uncommitted: bool,
    }
    GitSource {
        tree: ObjectId, commit: Option<ObjectId>, uncommitted: bool, mounts: Vec<Mount>,
        overlay: Option<ObjectId>, history: Option<ObjectId>, place: RelativePath,
    }
    Identity { subject: Subject, role: Role }
    Input { name: String, digest: Option<Digest> }
    Inputs { declared: Vec<Input>, observed: Vec<Input> }
    Limits { cpu_millis: Option<u32>, memory_bytes: Option<u64>, tasks: Option<u32> }
    LogLink { href: String, bytes: u64 }
    Machine {
        cpu: Option<String>, cores: Option<usize>, memory_bytes: Option<u64>,
        system: Option<String>,
    }
    Mount { up: u8, path: RelativePath, tree: ObjectId, commit: Option<ObjectId> }
    Needs {
        selector: Option<Selector>, platform: Option<Platform>, program: Program,
        toolchain: Option<ToolchainAsk>, toolchain_digest: Option<Digest>,
        capabilities: Vec<Capability>, repository: Option<RepoName>, limits: Vec<Limit>,
        low_priority: bool,
    }
    Omitted { failures: usize, diagnostics: usize, unreported: usize }
    PinnedPlatform { platform: Platform, toolchain_digest: Digest }
    PlacedSource {
        identity: SourceId, commit: Option<ObjectId>, uncommitted: bool, checkout: String,
    }
    Platform { os: Os, arch: Arch }
    Problem { code: Code, message: String, hint: String }
    Profile {
        platform: Platform, labels: BTreeSet<Label>, programs: BTreeSet<Program>,
        toolchains: Vec<ToolchainOffer>, capabilities: BTreeSet<Capability>,
        repositories: BTreeSet<RepoName>, limits: BTreeSet<Limit>, drained: bool, version: String,
    }
    Rate { failures: u32, tries: u32 }
    RecordedRun {
        at: Timestamp, ingested: bool, request: Option<RequestId>, attempt: Option<AttemptId>,
        run_id: Option<CiRunId>, source: Option<SourceId>, commit: Option<ObjectId>,
        uncommitted: bool, branch: Option<Branch>, platform: Option<Platform>,
        configuration: Option<ConfigurationName>, machine: Option<Machine>, cut_short: bool,
    }
    Reputation { flaky: Option<Rate>, already_failing: Option<FirstBad> }
    Request {
        project: Project, source: Source, command: Command, directory: RelativePath,
        env: Environment, workspace: WorkspaceMode, selector: Option<Selector>,
        required_platform: Option<Platform>, toolchain: Option<ToolchainAsk>,
        toolchain_digest: Option<Digest>, timeout_ms: u64, queue_timeout_ms: u64,
        selection: Option<Selection>, limits: Limits, artifacts: Wanted, low_priority: bool,
        secrets: Option<Vec<String>>, trusted_publication: bool,
    }
    RunResult {
        ending: Option<Ending>, exit_code: Option<i32>, signal: Option<i32>, findings: Findings,
        source: Option<SourceId>, invalidated: Option<String>, compiled: Option<u32>,
        receipt: Option<ReceiptId>, changed_files: Vec<RelativePath>, artifacts: Option<u32>,
        artifacts_problem: Option<Problem>, timings_ms: Option<Timings>,
    }
    RustAsk { channel: Option<String>, components: BTreeSet<String>, targets: BTreeSet<String> }
    Selection { tests: Vec<TestId> }
    Slowdown { before_us: u64, after_us: u64 }
    SourceId { provider: Provider, digest: Digest }
    Suite { name: String, durations: Durations, tests: Vec<TestRecord> }
    Summary {
        request: RequestId, state: RequestState, code: Option<Code>, message: Option<String>,
        hint: Option<String>, result: RunResult, worker: Option<WorkerName>,
        platform: Option<Platform>, workspace: WorkspaceMode, attempts: u32,
        attempt: Option<AttemptId>, command: Command, project: Project, subject: Subject,
        submitted_at: Timestamp, allow_no_tests: bool,
    }
    Terminal { stdout: bool, stderr: bool, columns: u16, rows: u16, kind: String }
    TerminalPayload {
        schema: Schema, version: String, asked: Asked, published_at: Timestamp, state: RequestState,
        problem: Problem, source: Option<SourceId>, selection: Selection, attempts: Vec<Attempt>,
        trust: Trust,
    }
    TestId { suite: String, name: String }
    TestRecord {
        name: String, outcome: TestOutcome, duration_us: Option<u64>, output: Option<String>,
        retried: Vec<FailedTry>,
    }
    TestRun {
        configuration: Configuration, machine: Machine, selection: Option<Selection>,
        build_failed: bool, gaps: Vec<String>, selected: usize, suites: Vec<Suite>,
    }
    Timings { snapshot: u64, queued: u64, prepare: u64, command: u64, publish: u64 }
    Tool { name: String, version: String, digest: Digest }
    Toolchain { digest: Digest, tools: Vec<Tool> }
    ToolchainOffer {
        kind: ToolchainKind, name: String, aliases: BTreeSet<String>, default: bool,
        components: BTreeSet<String>, targets: BTreeSet<String>, digest: Option<Digest>,
    }
    Try { test: TestKey, outcome: TestOutcome, retried: bool, duration_us: Option<u64> }
    Usage {
        wall_ms: Figure, cpu_ms: Figure, peak_memory_bytes: Figure, read_bytes: Figure,
        written_bytes: Figure,
    }
    Wanted { globs: Vec<String>, pull: bool }
    Warm {
        project: Project, source: Option<SourceId>, commit: Option<ObjectId>,
        checkout: Option<Digest>, busy: bool,
    }
}

enums! {
    Nearness { Cold, SameProject, SameCommit, SameCheckout, SameSource }
    ToolchainKind { Rust, Node }
}

word_enums! {
    Arch { X86_64 = "x86_64", Aarch64 = "aarch64" }
    AttemptState {
        Leased = "leased", Begun = "begun", Abandoned = "abandoned", Lost = "lost",
        Unknown = "unknown", Finished = "finished", Failed = "failed", Stopped = "stopped",
    }
    Boundary {
        Cgroup = "cgroup-v2", ProcessGroup = "process-group", JobObject = "job-object",
        Tracking = "descendant-tracking",
    }
    Capability { Nextest = "nextest", Doc = "doc", Fmt = "fmt", Gin = "gin" }
    Cleanup { Complete = "complete", BestEffort = "best-effort" }
    Completeness { Complete = "complete", Partial = "partial", Unavailable = "unavailable" }
    Durations { Measured = "measured", Inferred = "inferred" }
    Ending {
        Exited = "exited", Signalled = "signalled", TimedOut = "timed-out",
        OutOfMemory = "out-of-memory",
    }
    Hermeticity { Hermetic = "hermetic", NonHermetic = "non-hermetic" }
    Level { Error = "error", Warning = "warning" }
    Limit { Cpus = "cpus", Memory = "memory", Tasks = "tasks" }
    ObjectFormat { Sha1 = "sha1", Sha256 = "sha256" }
    Operation {
        CargoBuild = "cargo build", CargoCheck = "cargo check", CargoTest = "cargo test",
        CargoClippy = "cargo clippy", CargoBench = "cargo bench", CargoVersion = "cargo -vV",
        CargoNextest = "cargo nextest run", CargoDoc = "cargo doc", CargoFmt = "cargo fmt --check",
        Rustc = "rustc", NodeTest = "node --test", NodeVersion = "node --version",
    }
    Os { Linux = "linux", Macos = "macos", Windows = "windows" }
    Program { Cargo = "cargo", Rustc = "rustc", Node = "node" }
    Provider { Git = "git/v1", Gin = "gin-snapshot/v2", LegacyGin = "gin-snapshot/v1" }
    RequestState {
        Queued = "queued", Running = "running", Completed = "completed", Refused = "refused",
        Cancelled = "cancelled", Expired = "expired", Failed = "failed",
        Indeterminate = "indeterminate",
    }
    Role {
        Admin = "admin", Client = "client", Worker = "worker", Consumer = "consumer",
        Ingest = "ingest",
    }
    Schema { Execution = "toki.execution", Terminal = "toki.terminal" }
    Scope {
        MainProcess = "main-process", Tree = "tree", Collected = "collected-processes",
        LargestProcess = "largest-process",
    }
    Showing {
        Passed = "passed", Flaked = "flaked", Failed = "failed", Skipped = "skipped",
        Missing = "missing",
    }
    Stream { Stdout = "stdout", Stderr = "stderr" }
    TestOutcome { Passed = "passed", Failed = "failed", Skipped = "skipped", Missing = "missing" }
    Trust { Observational = "observational" }
    Verdict {
        Passed = "passed", Failed = "failed", Incomplete = "incomplete", NoTests = "no-tests",
    }
    WorkspaceMode { Warm = "warm", Fresh = "fresh" }
}

functions! {
    Attempt {
        fn grant(this: &Attempt) -> Fence;
    }
    Command {
        fn new(program: &str, args: impl IntoIterator<Item = String>) -> Command;
        fn operation(this: &Command) -> Result<Operation>;
        fn check_inputs(this: &Command, directory: &RelativePath) -> Result<()>;
    }
    Configuration {
        fn digest_variables(declared: &Environment) -> Option<Digest>;
        fn id(this: &Configuration) -> Option<Digest>;
    }
    Digest {
        fn of(bytes: &[u8]) -> Digest;
        fn as_bytes(this: &'a Digest) -> &'a [u8; 32];
        fn short(this: &Digest) -> String;
    }
    Environment {
        fn iter(this: &'a Environment) -> impl Iterator<Item = (&'a str, &'a str)>;
        fn get(this: &'a Environment, name: &str) -> Option<&'a str>;
        fn build_time(this: &'a Environment) -> impl Iterator<Item = (&'a str, &'a str)>;
    }
    Epoch {
        fn next(this: Epoch) -> Epoch;
    }
    Evidence {
        fn findings(this: &Evidence) -> Findings;
        fn judge(this: &Evidence, exit: Exit) -> Option<Verdict>;
    }
    ExecutionPayload {
        fn was_cut_short(this: &ExecutionPayload) -> bool;
        fn read(bytes: &[u8]) -> Result<ExecutionPayload>;
        fn verify(this: &ExecutionPayload, expected: Expectation) -> Result<()>;
    }
    Exit {
        fn exited(code: i32) -> Exit;
        fn signalled(signal: i32) -> Exit;
        fn is_success(this: &Exit) -> bool;
    }
    GitSource {
        fn new(tree: ObjectId, commit: Option<ObjectId>, uncommitted: bool) -> GitSource;
        fn identity(this: &GitSource) -> SourceId;
        fn objects_key(this: &GitSource) -> Digest;
    }
    Identity {
        fn require(this: &Identity, roles: &[Role]) -> Result<()>;
        fn require_owner(this: &Identity, owner: &Subject) -> Result<()>;
    }
    Inputs {
        fn of(environment: &Environment) -> Vec<Input>;
    }
    Nearness {
        fn of(workspaces: impl IntoIterator<Item = &'a Warm>, sought: &Warm) -> Nearness;
    }
    Needs {
        fn fits(this: &Needs, worker: &WorkerName, profile: &Profile) -> bool;
        fn suit(this: &Needs, profile: &Profile) -> bool;
        fn toolchain_on(this: &Needs, profile: &Profile) -> Option<Digest>;
        fn place(
            this: &Needs, fleet: impl IntoIterator<Item = (&'a WorkerName, &'a Profile)>,
        ) -> Result<Platform>;
    }
    ObjectId {
        fn format(this: &ObjectId) -> ObjectFormat;
    }
    Omitted {
        fn is_nothing(this: &Omitted) -> bool;
    }
    Operation {
        fn program(this: Operation) -> Program;
        fn capability(this: Operation) -> Option<Capability>;
    }
    Platform {
        fn host() -> Result<Platform, Malformed>;
    }
    Problem {
        fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Problem;
        fn internal(message: impl Display) -> Problem;
        fn io(verb: &str, path: &Path, error: &io::Error) -> Problem;
    }
    Profile {
        fn kind(this: &Profile) -> Digest;
    }
    Rate {
        fn estimate(this: Rate) -> f64;
        fn interval(this: Rate) -> (f64, f64);
    }
    RecordedRun {
        fn conditions(this: &RecordedRun) -> Option<Digest>;
        fn lane(this: &'a RecordedRun) -> (Option<Platform>, Option<&'a Branch>);
        fn shares_source_with(this: &RecordedRun, other: &RecordedRun) -> bool;
        fn is_paced_like(this: &RecordedRun, other: &RecordedRun) -> bool;
    }
    RelativePath {
        fn root() -> RelativePath;
        fn is_root(this: &RelativePath) -> bool;
        fn below(this: &RelativePath, root: &std::path::Path) -> Option<std::path::PathBuf>;
    }
    Request {
        fn new(project: Project, source: Source, command: Command) -> Request;
        fn admit(this: &Request) -> Result<Needs>;
        fn toolchain_command(this: &Request) -> Command;
        fn digest(this: &Request) -> Digest;
        fn timeout(this: &Request) -> Duration;
        fn queue_timeout(this: &Request) -> Duration;
    }
    RequestState {
        fn is_active(this: RequestState) -> bool;
        fn is_final(this: RequestState) -> bool;
    }
    Secret {
        fn from_bytes(random: [u8; 32]) -> Secret;
        fn presented(text: &str) -> Secret;
        fn expose(this: &'a Secret) -> &'a str;
        fn digest(this: &Secret) -> Digest;
    }
    Showing {
        fn of(tries: &[Try]) -> Showing;
        fn has_passed(this: Showing) -> bool;
        fn has_run(this: Showing) -> bool;
    }
    Slowdown {
        fn find(durations: &[u64]) -> Option<Slowdown>;
    }
    Source {
        fn identity(this: &Source) -> Option<SourceId>;
    }
    Summary {
        fn problem(this: &Summary) -> Option<Problem>;
        fn exit_status(this: &Summary) -> i32;
    }
    TerminalPayload {
        fn read(bytes: &[u8]) -> Result<TerminalPayload>;
    }
    TestId {
        fn new(suite: impl Into<String>, name: impl Into<String>) -> TestId;
    }
    TestKey {
        fn of(suite: &str, name: &str) -> TestKey;
    }
    TestRecord {
        fn stands_for_suite(name: &str) -> bool;
        fn new(name: impl Into<String>, outcome: TestOutcome) -> TestRecord;
    }
    TestRun {
        fn records(this: &'a TestRun) -> impl Iterator<Item = (&'a str, &'a TestRecord)>;
    }
    Timestamp {
        fn since(this: Timestamp, earlier: Timestamp) -> Duration;
    }
    Toolchain {
        fn new(tools: Vec<Tool>) -> Toolchain;
        fn differences(this: &'a Toolchain, other: &'a Toolchain) -> BTreeSet<&'a str>;
    }
    ToolchainAsk {
        fn resolve(
            this: &ToolchainAsk, offers: &'a [ToolchainOffer],
        ) -> Result<&'a ToolchainOffer, String>;
    }
    Try {
        fn all_of(test: TestKey, record: &TestRecord) -> impl Iterator<Item = Try>;
        fn by_test(tries: &'a [Try]) -> impl Iterator<Item = (TestKey, &'a [Try])>;
    }
    Wanted {
        fn is_nothing(this: &Wanted) -> bool;
    }
    Warm {
        fn new(project: Project, source: SourceId) -> Warm;
        fn sought_by(request: &Request, checkout: Option<Digest>) -> Option<Warm>;
        fn recall(reported: &mut [Warm], known: &[Warm]) -> bool;
        fn nearness(this: &Warm, sought: &Warm) -> Nearness;
    }
    WorkerName {
        fn new(subject: &Subject, number: u16) -> WorkerName;
        fn subject(this: &WorkerName) -> Subject;
    }
}

implement! {
    (Clone + Debug + Default + Eq + Hash + Json): [Machine, RustAsk]
    (Clone + Debug + Default + Eq + Json): [
        Configuration, Environment, Evidence, Findings, RecordedRun, Reputation, TestRun, Usage,
        Wanted,
    ]
    (Clone + Debug + Default + PartialEq + Json): [RunResult]
    (Clone + Debug + Display + Eq + FromStr + Json): [Selector]
    (Clone + Debug + Display + Eq + Json): [Command, Toolchain]
    (Clone + Debug + Display + Hash + Ord + Json): [TestId]
    (Clone + Debug + Eq + Hash + Json): [Diagnostic, ToolchainAsk]
    (Clone + Debug + Eq + Json): [
        Artifact, Asked, Attempt, ChangedFile, Containment, FailedTry, Failure, Fence, FirstBad,
        GitSource, Identity, Input, Inputs, LogLink, Needs, PlacedSource, Profile, Request, Secret,
        Selection, Source, Suite, Terminal, TerminalPayload, TestRecord, Tool, ToolchainOffer, Warm,
    ]
    (Clone + Debug + Ord + Json): [Mount]
    (Clone + Debug + PartialEq + Json): [ExecutionPayload, Summary]
    (Clone + Eq + Error + Json): [Problem]
    (Copy + Debug): [Expectation]
    (Copy + Debug + Default + Eq + Json): [Rate]
    (Copy + Debug + Default + Display + Hash + Ord + Json): [Epoch]
    (Copy + Debug + Default + Eq + Json): [Counts, Figure, Limits, Omitted]
    (Copy + Debug + Default + Hash + Ord + Json): [Timestamp]
    (Copy + Debug + Display + FromStr + Hash + Ord + Json): [Digest, Platform, SourceId]
    (Copy + Debug + Eq): [Try]
    (Copy + Debug + Eq + Hash + Json): [ToolchainKind]
    (Copy + Debug + Eq + Json): [Exit, PinnedPlatform, Slowdown, Timings]
    (Copy + Debug + Hash + Ord + Json): [TestKey]
    (Copy + Debug + Hash + Ord + Serialize): [Nearness]
    (Default): [RelativePath]
    (Display + Json): [Code]
}

/// Checks the types that wrap a validated string.
macro_rules! strings {
    ($($type:ident),+ $(,)?) => {
        functions! { $($type { fn as_str(this: &'a $type) -> &'a str; })+ }
        implement! { (Clone + Debug + Display + FromStr<Err = Malformed> + Hash + Ord + Json): [$($type),+] }
    };
}

/// Checks the ids, which are such strings with a prefix.
macro_rules! ids {
    ($($type:ident),+) => {
        strings!($($type),+);
        functions! { $($type { fn from_bits(bits: u128) -> $type; })+ }
        const _: &[&str] = &[$($type::PREFIX),+];
    };
}

strings! {
    Branch, CiRunId, ConfigurationName, IdempotencyKey, Label, ObjectId, Project, RelativePath,
    RepoName, Subject, WorkerName,
}
ids!(ActionId, AttemptId, EntryId, LeaseId, ReceiptId, RequestId);

const _: [Exit; 2] = [Exit::TIMED_OUT, Exit::OUT_OF_MEMORY];
const _: [&str; 2] = [CHECKOUT_CONFIGURATION, PAYLOAD_VERSION];
const _: fn(Duration) -> u64 = millis;

fn tuple_structs(
    Epoch(epoch): Epoch,
    TestKey(key): TestKey,
    Environment(variables): Environment,
) -> (u32, u64, BTreeMap<String, String>) {
    (epoch, key, variables)
}

fn conversions(
    request: &RequestId,
    attempt: &AttemptId,
    key: &Digest,
    test: &TestId,
    run: &RecordedRun,
) -> (EntryId, ReceiptId, ActionId, TestKey, FirstBad, Environment) {
    (
        request.into(),
        attempt.into(),
        key.into(),
        test.into(),
        run.into(),
        [("NAME", "value")].into_iter().collect(),
    )
}

/// The closure's error type is inferred only while nothing else converts into a `Problem`.
fn inferred_error(results: &[Result<u8>]) -> Result<Option<u8>> {
    let double = |result: &Result<u8>| Ok(result.clone()? * 2);
    let first = results.first().map(double).transpose()?;
    Ok(first.filter(|&number| number > 0))
}

fn timestamps(time: SystemTime) -> [Timestamp; 2] {
    [time.into(), Timestamp(0_i64) + DEFAULT_TIMEOUT]
}

fn source(source: Source) -> Option<(RepoName, ObjectId)> {
    match source {
        Source::Repo { name, commit } => Some((name, commit)),
        Source::Git(GitSource { .. }) | Source::Gin { snapshot: SourceId { .. } } => None,
    }
}

fn selector(selector: Selector) -> Result<Subject, Label> {
    match selector {
        Selector::Subject(subject) => Ok(subject),
        Selector::Class(label) => Err(label),
    }
}

fn toolchain(ask: ToolchainAsk) -> Option<RustAsk> {
    use ToolchainAsk::Node;
    match ask {
        ToolchainAsk::Rust(rust) => Some(rust),
        Node => None,
    }
}

#[test]
fn payload_schemas_keep_their_titles() {
    assert_eq!(Schema::Execution.json_schema().as_value()["title"], "toki.execution");
    assert_eq!(Schema::Terminal.json_schema().as_value()["title"], "toki.terminal");
}

#[test]
fn exit_statuses_keep_their_values() {
    use status::*;
    assert_eq!(
        [USAGE, NOT_PROVEN, INDETERMINATE, TIMED_OUT, UNABLE, CANCELLED],
        [2, 4, 123, 124, 125, 130]
    );
}

#[test]
fn codes_keep_their_words() {
    for (code, word) in [
        (Code::Usage, "usage"),
        (Code::InvalidConfiguration, "invalid_configuration"),
        (Code::InvalidRequest, "invalid_request"),
        (Code::RequestTooLarge, "request_too_large"),
        (Code::NotFound, "not_found"),
        (Code::AmbiguousRequest, "ambiguous_request"),
        (Code::CommandNotAllowed, "command_not_allowed"),
        (Code::SecretsUnsupported, "secrets_unsupported"),
        (Code::TrustedPublicationUnsupported, "trusted_publication_unsupported"),
        (Code::LimitUnsupported, "limit_unsupported"),
        (Code::IdempotencyConflict, "idempotency_conflict"),
        (Code::InvalidSelection, "invalid_selection"),
        (Code::QueueFull, "queue_full"),
        (Code::NotARepository, "not_a_repository"),
        (Code::InvalidCommit, "invalid_commit"),
        (Code::UnknownCommit, "unknown_commit"),
        (Code::UnknownRepository, "unknown_repository"),
        (Code::GitFailed, "git_failed"),
        (Code::GinFailed, "gin_failed"),
        (Code::InvalidSnapshot, "invalid_snapshot"),
        (Code::SourceUnavailable, "source_unavailable"),
        (Code::SourceTooLarge, "source_too_large"),
        (Code::SourceMissing, "source_missing"),
        (Code::SourceCorrupt, "source_corrupt"),
        (Code::PathUnsupported, "path_unsupported"),
        (Code::DirectoryMissing, "directory_missing"),
        (Code::OutsideConfiguration, "outside_configuration"),
        (Code::ApplyConflict, "apply_conflict"),
        (Code::CoordinatorUnreachable, "coordinator_unreachable"),
        (Code::CertificateMismatch, "certificate_mismatch"),
        (Code::Unauthenticated, "unauthenticated"),
        (Code::CredentialRevoked, "credential_revoked"),
        (Code::Forbidden, "forbidden"),
        (Code::InvalidInvite, "invalid_invite"),
        (Code::InviteUsed, "invite_used"),
        (Code::InviteExpired, "invite_expired"),
        (Code::WrongRole, "wrong_role"),
        (Code::NameTaken, "name_taken"),
        (Code::VersionUnsupported, "version_unsupported"),
        (Code::TooManyConnections, "too_many_connections"),
        (Code::TooManyUploads, "too_many_uploads"),
        (Code::WorkerAlreadyConnected, "worker_already_connected"),
        (Code::NoMatchingWorker, "no_matching_worker"),
        (Code::RequiredPlatformUnavailable, "required_platform_unavailable"),
        (Code::PlatformAmbiguous, "platform_ambiguous"),
        (Code::ToolchainUnavailable, "toolchain_unavailable"),
        (Code::ToolchainDrift, "toolchain_drift"),
        (Code::PlatformUnsupported, "platform_unsupported"),
        (Code::CasCorrupt, "cas_corrupt"),
        (Code::QueueTimeout, "queue_timeout"),
        (Code::CancelledByUser, "cancelled_by_user"),
        (Code::ClientGone, "client_gone"),
        (Code::LeaseExpired, "lease_expired"),
        (Code::WorkerLost, "worker_lost"),
        (Code::AttemptsExhausted, "attempts_exhausted"),
        (Code::StillActive, "still_active"),
        (Code::NoReceipt, "no_receipt"),
        (Code::InvalidPayload, "invalid_payload"),
        (Code::NotPassing, "not_passing"),
        (Code::SourceMismatch, "source_mismatch"),
        (Code::NotFresh, "not_fresh"),
        (Code::InvalidReport, "invalid_report"),
        (Code::ReportTooLarge, "report_too_large"),
        (Code::AmbiguousTest, "ambiguous_test"),
        (Code::DiskFull, "disk_full"),
        (Code::Io, "io_error"),
        (Code::ListenFailed, "listen_failed"),
        (Code::StateLocked, "state_locked"),
        (Code::StateTooNew, "state_too_new"),
        (Code::StateCorrupt, "state_corrupt"),
        (Code::LedgerUnavailable, "ledger_unavailable"),
        (Code::BlobsUnavailable, "blobs_unavailable"),
        (Code::LogExpired, "log_expired"),
        (Code::ArtifactExpired, "artifact_expired"),
        (Code::SourceExpired, "source_expired"),
        (Code::InvalidBackup, "invalid_backup"),
        (Code::LedgerNotEmpty, "ledger_not_empty"),
        (Code::LedgerRestored, "ledger_restored"),
        (Code::Internal, "internal"),
    ] {
        assert_eq!(code.as_str(), word);
        assert!(Code::KNOWN.iter().any(|&(known, _meaning)| known == word));
    }
    assert_eq!("later".parse(), Ok(Code::Other("later".to_owned())));
}
