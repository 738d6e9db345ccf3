//! The stable items of `toki-wire`.

use std::{
    fmt::{Debug, Display},
    net::SocketAddr,
    ops::AddAssign,
    str::FromStr,
};

use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use serde_json::value::RawValue;
use toki_model::*;
use toki_wire::*;

use crate::Json;

structs! {
    Acknowledgement { ids: Vec<EntryId> }
    AuditEntry {
        number: u64, at: Timestamp, by: Option<Subject>, action: AuditAction, target: String,
        detail: String,
    }
    AuditQuery { limit: Option<u32>, before: Option<u64>, name: Option<Subject> }
    BackupOrder { without_blobs: bool }
    Caller { identity: Identity, version: String, default_platform: Option<Platform> }
    CaseCounts { cases: usize, passed: usize, failed: usize, skipped: usize, flaky: usize }
    Collection {
        dry_run: bool, sources: Holdings, logs: Holdings, artifacts: Holdings, requests: Holdings,
        leftovers: Tally, held_by_outbox: u64,
    }
    CollectionOrder { dry_run: bool }
    Cursor { attempt: Option<AttemptId>, offset: u64, silent: bool, snapshot: bool }
    Endpoint { address: Address, pin: Pin }
    ErrorDocument { error: Problem, bases: Vec<GitSource> }
    FailingTest {
        test: TestId, failures: u32, recent: Vec<Showing>, last_good: Option<RecordedRun>,
        first_bad: RecordedRun, latest: RecordedRun,
    }
    FlakyTest {
        test: TestId, rate: Rate, platforms: Vec<Platform>, recent: Vec<Showing>,
        failed_in: RecordedRun, passed_in: RecordedRun,
    }
    Holdings { kept: Tally, deleted: Tally }
    Ingested { counts: CaseCounts, repeated: bool }
    Invite { role: Role, endpoint: Endpoint, secret: Secret }
    InviteOrder { name: Subject, role: Role, valid_ms: u64, reusable: bool }
    IssuedInvite { invite: String, name: Subject, role: Role, expires_at: Timestamp }
    IssuedToken { token: String, bearer: Secret, name: Subject, role: Role }
    Listing { limit: Option<u32>, state: Option<RequestState>, checkout: Option<Digest> }
    Origin {
        checkout: Option<Digest>, branch: Option<Branch>, terminal: Option<Terminal>,
        snapshot_ms: u64, allow_no_tests: bool,
    }
    OutboxEntry { id: EntryId, kind: Schema, payload: Box<RawValue> }
    PackOffer { digest: Digest, base: Option<Digest>, bytes: Option<Base64> }
    Place { version: u32, root: String, above: u8, stdout_terminal: bool, stderr_terminal: bool }
    Progress {
        request: RequestId, state: RequestState, position: Option<u64>, attempt: Option<AttemptId>,
        worker: Option<WorkerName>, attend_every_ms: u64,
    }
    ProjectOverview {
        project: Project, runs: u64, last_run_at: Timestamp, platforms: Vec<Platform>,
        branches: Vec<Branch>,
    }
    Release { at: Timestamp, removed: Vec<Digest> }
    ReportContext {
        project: Project, source: Option<SourceId>, commit: Option<ObjectId>, uncommitted: bool,
        branch: Option<Branch>, platform: Option<Platform>,
        configuration: Option<ConfigurationName>, run_id: Option<CiRunId>, machine: Option<Machine>,
    }
    RetryOrder { state: RequestState, attempt: Option<AttemptId> }
    Shutdown { if_idle: bool }
    Submission {
        key: IdempotencyKey, request: Request, origin: Origin, pack: Option<PackOffer>,
        attach: bool, silent: bool,
    }
    Tally { count: u64, bytes: u64 }
    TestOverview {
        test: TestId, last_run_at: Timestamp, recent: Vec<Showing>, durations_us: Vec<u64>,
        median_us: Option<u64>, slower: Option<Slowdown>,
    }
    TestPage { total: usize, tests: Vec<TestOverview> }
    TestQuery {
        project: Project, platform: Option<Platform>, branch: Option<Branch>,
        since: Option<Timestamp>, until: Option<Timestamp>, name: Option<String>,
        limit: Option<u32>,
    }
    TestResult {
        test: TestId, outcome: TestOutcome, retried: bool, duration_us: Option<u64>,
        run: RecordedRun,
    }
    TokenOrder { name: Subject, role: Role }
    WorkerStatus {
        name: WorkerName, state: WorkerState, request: Option<RequestId>,
        drained_at: Option<Timestamp>, warm: Vec<Warm>, profile: Profile,
    }
}

enums! {
    AuditAction { Invite, Join, Token, Revoke, Logout, Cancel, Release, Backup, Restore, Unknown }
    WorkerState { Idle, Busy, Draining, Drained, Reconnecting, Unknown }
}

functions! {
    Address {
        fn host(this: &'a Address) -> &'a str;
    }
    CaseCounts {
        fn count(this: &mut CaseCounts, case: &TestRecord);
    }
    Event {
        fn encode(this: &Event) -> Vec<u8>;
        fn encode_log(bytes: &[u8]) -> Vec<u8>;
    }
    EventReader {
        fn push(this: &mut EventReader, bytes: &[u8]);
        fn pop(this: &mut EventReader) -> Result<Option<Event>>;
    }
    Invite {
        fn expose(this: &Invite) -> String;
    }
    LogFrame {
        fn encode(this: &LogFrame) -> Vec<u8>;
    }
    LogReader {
        fn read(this: &mut LogReader, bytes: &[u8], each: impl FnMut(LogFrame<'_>));
    }
    Pin {
        fn verify(
            this: Pin, leaf: &CertificateDer<'_>, chain: &[CertificateDer<'_>],
            host: &ServerName<'_>, now: UnixTime,
            system_roots: impl FnOnce() -> Vec<CertificateDer<'static>>,
        ) -> Result<(), rustls::Error>;
    }
    ReportContext {
        fn of(project: Project) -> ReportContext;
    }
    Submission {
        fn cursor(this: &Submission) -> Cursor;
    }
    Tally {
        fn add(this: &mut Tally, bytes: u64);
    }
    TestQuery {
        fn all_of(project: Project) -> TestQuery;
    }
    Token {
        fn expose(this: &Token) -> String;
    }
}

implement! {
    (Clone + Debug + Default + Eq + Json): [Collection]
    (Clone + Debug + Default + PartialEq + Json): [AuditQuery, Cursor, Listing, Origin]
    (Clone + Debug + Display + Eq + FromStr + Json): [Address]
    (Clone + Debug + Eq): [LogFrame]
    (Clone + Debug + Eq + FromStr): [Invite, Token]
    (Clone + Debug + Eq + Json): [Endpoint, Place]
    (Clone + Debug + Json): [OutboxEntry]
    (Clone + Debug + PartialEq): [Base64, Event]
    (Clone + Debug + PartialEq + Json): [
        Acknowledgement, AuditEntry, Caller, ErrorDocument, FailingTest, FlakyTest, InviteOrder,
        IssuedInvite, IssuedToken, PackOffer, Progress, ProjectOverview, Release, ReportContext,
        RetryOrder, Submission, TestOverview, TestPage, TestQuery, TestResult, TokenOrder,
        WorkerStatus,
    ]
    (Copy + Debug + Default + Eq + Json): [
        BackupOrder, CaseCounts, CollectionOrder, Holdings, Tally,
    ]
    (Copy + Debug + Display + Eq + FromStr + Json): [Pin]
    (Copy + Debug + Eq + Json): [AuditAction, Ingested, WorkerState]
    (Copy + Debug + PartialEq + Json): [Shutdown]
    (Debug + Default): [EventReader, LogReader]
}

implement! {
    (Json): [Base64]
    (AddAssign): [CaseCounts]
    (From<Problem>): [ErrorDocument]
    (From<SocketAddr> + TryFrom<String>): [Address]
    (Into<String> + TryFrom<String>): [Pin]
}

const _: (usize, u32) = (INLINE_LIMIT, Place::VERSION);

fn tuple_structs(Base64(bytes): Base64, Token(invite): Token) -> (Vec<u8>, Invite) {
    (bytes, invite)
}

fn event(event: Event) -> Option<Result<Vec<u8>, Box<Summary>>> {
    match event {
        Event::Log(bytes) => Some(Ok(bytes)),
        Event::End(summary) => Some(Err(summary)),
        Event::Progress(Progress { .. }) | Event::Failure(Problem { .. }) | Event::Pulse => None,
    }
}

fn log_frame(frame: LogFrame<'_>) -> &[u8] {
    match frame {
        LogFrame::Place(Place { .. }) => &[],
        LogFrame::Output(Stream::Stdout | Stream::Stderr, bytes) => bytes,
        LogFrame::Note(text) => str::as_bytes(text),
    }
}

fn pin(pin: Pin) -> Option<Digest> {
    match pin {
        Pin::BuiltIn(digest) | Pin::Authority(digest) => Some(digest),
        Pin::System => None,
    }
}
