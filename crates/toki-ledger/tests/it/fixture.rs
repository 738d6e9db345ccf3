//! The test fixture: a ledger whose clock the test controls, and helpers that bring a request to
//! each state.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tempfile::TempDir;
use toki_ledger::{
    Admission, Dispatch, Ledger, LedgerEnvironment, Location, Policy, Session, SharedWorkerIndex,
    SystemEnvironment,
};
use toki_model::{
    AttemptState, Code, Command, Digest, Execution, Fence, Identity, LeaseInstruction, Outcome,
    Problem, ProcessId, Request, RequestId, RequestState, Result, Role, Secret, Selection, Source,
    TestId, Timestamp, WorkerProfile,
};
use toki_wire::{Hello, Origin, Protocols, RetryOptions, Submission};

pub(crate) const LEASE: Duration = Duration::from_secs(30);
/// The smallest step of the ledger's clock.
pub(crate) const TICK: Duration = Duration::from_millis(1);

type ClockHook = Box<dyn FnOnce() -> Timestamp + Send>;

/// A ledger environment in which the test controls the clock and can make a commit time out.
#[derive(Default)]
pub(crate) struct TestEnvironment {
    /// The current time; `None` uses the database's own clock.
    pub(crate) time: Mutex<Option<Timestamp>>,
    /// A hook that answers the next reading of the clock, which a writer makes while it holds its
    /// locks.
    pub(crate) clock_hook: Mutex<Option<ClockHook>>,
    /// How often the clock has been read.
    pub(crate) clock_readings: Mutex<usize>,
    /// Whether the next commit reports a time-out.
    times_out: AtomicBool,
}

impl LedgerEnvironment for TestEnvironment {
    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn clock(&self) -> Option<Timestamp> {
        *self.clock_readings.lock() += 1;
        let reading = self.clock_hook.lock().take();
        reading.map(|read| read()).or_else(|| *self.time.lock())
    }

    fn committed(&self) -> Result<()> {
        if self.times_out.swap(false, Ordering::SeqCst) {
            return Err(Problem::new(Code::LedgerUnavailable, "the commit timed out", ""));
        }
        Ok(())
    }
}

/// A ledger under test, with its environment.
pub(crate) struct Fixture {
    pub(crate) ledger: Ledger,
    pub(crate) environment: Arc<TestEnvironment>,
    location: Location,
    last_sweep: Mutex<Option<Timestamp>>,
    _folder: Option<TempDir>,
}

/// Returns the PostgreSQL server that the tests share.
#[cfg(unix)]
pub(crate) fn server() -> &'static toki_test_postgres::Server {
    static SERVER: std::sync::OnceLock<toki_test_postgres::Server> = std::sync::OnceLock::new();
    SERVER.get_or_init(toki_test_postgres::Server::start)
}

impl Fixture {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Self::at(Location::Sqlite(folder.path().join("ledger.db")));
        Self { _folder: Some(folder), ..fixture }
    }

    #[cfg(unix)]
    pub(crate) fn postgres() -> Self {
        Self::at(server().url().parse().unwrap())
    }

    pub(crate) fn at(location: Location) -> Self {
        let time = Mutex::new(Some(SystemTime::now().into()));
        let environment = Arc::new(TestEnvironment { time, ..TestEnvironment::default() });
        let policy = Policy { max_queued: 40, ..Policy::with_lease(LEASE) };
        let ledger = Ledger::open(&location, policy, environment.clone()).unwrap();
        Self { ledger, environment, location, last_sweep: Mutex::default(), _folder: None }
    }

    /// Returns another coordinator's handle, with its own connections if the database allows that.
    pub(crate) fn peer(&self) -> Ledger {
        if !self.ledger.is_shared() {
            return self.ledger.new_handle();
        }
        Ledger::open(&self.location, self.ledger.policy().clone(), self.environment.clone())
            .unwrap()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.environment.time.lock().unwrap()
    }

    /// Advances the clock without sweeping.
    pub(crate) fn skip(&self, time: Duration) {
        let later = self.now() + time;
        *self.environment.time.lock() = Some(later);
    }

    pub(crate) fn sweep(&self) {
        let mut last = self.last_sweep.lock();
        *last = Some(self.ledger.sweep(*last).unwrap());
    }

    /// Advances the clock by `seconds`, sweeping each second and renewing the `alive` sessions.
    pub(crate) fn run_for(&self, seconds: u64, alive: &[&Session]) {
        self.sweep();
        for second in 0..seconds {
            if second % 10 == 0 {
                for session in alive {
                    _ = self.ledger.renew(session, None).unwrap();
                }
            }
            self.skip(Duration::from_secs(1));
            self.sweep();
        }
    }

    /// Makes `write` commit but report a time-out, and returns the result of repeating it.
    #[track_caller]
    pub(crate) fn repeated<T: Debug>(&self, write: impl Fn(&Ledger) -> Result<T>) -> T {
        self.environment.times_out.store(true, Ordering::SeqCst);
        assert_eq!(code(write(&self.ledger)), Code::LedgerUnavailable);
        self.skip(TICK);
        write(&self.ledger).unwrap()
    }

    /// Connects a new process of this worker, always from the same state folder.
    pub(crate) fn worker(&self, name: &str) -> Session {
        self.connect(name, &hello(name)).unwrap()
    }

    pub(crate) fn connect(&self, name: &str, hello: &Hello) -> Result<Session> {
        self.ledger.enrol(&secret(name), &identity(name, Role::Worker))?;
        self.ledger.open_session(&secret(name), hello)
    }

    pub(crate) fn submit(&self, submission: &Submission) -> RequestId {
        accepted(self.ledger.admit(&ada().subject, submission, &Default::default(), None).unwrap())
    }

    /// Records a new object that holds these bytes.
    pub(crate) fn upload(&self, bytes: &[u8]) -> Digest {
        let (digest, serial) = (Digest::of(bytes), SystemEnvironment.random() as u64);
        let name = toki_blob::ObjectName { digest, ledger_id: 1, serial };
        self.ledger.record_object(&name, bytes.len() as u64).unwrap();
        digest
    }

    /// Submits a default request as [`ada`].
    pub(crate) fn queue(&self) -> RequestId {
        self.submit(&submission(|_| ()))
    }

    pub(crate) fn dispatch(&self, session: &Session) -> Option<Fence> {
        dispatch(&self.ledger, session).unwrap()
    }

    /// Submits a request, dispatches it to this worker and begins it.
    pub(crate) fn begun(&self, session: &Session) -> (RequestId, Fence) {
        let id = self.queue();
        let fence = self.dispatch(session).unwrap();
        assert_eq!(
            self.ledger.begin(session, &fence, toolchain_digest()),
            Ok(Ok(LeaseInstruction::Proceed))
        );
        (id, fence)
    }

    pub(crate) fn finish(&self, session: &Session, fence: &Fence) {
        assert_eq!(self.ledger.conclude(session, fence, &finished(), None), Ok(Ok(())));
    }

    pub(crate) fn state(&self, id: &RequestId) -> RequestState {
        self.ledger.summary(id).unwrap().state
    }

    /// Returns the state and error code of a request that ended without a receipt.
    pub(crate) fn ending(&self, id: &RequestId) -> (RequestState, Code) {
        let summary = self.ledger.summary(id).unwrap().base;
        (summary.state, summary.code.expect("the request has ended without a receipt"))
    }

    pub(crate) fn attempts(&self, id: &RequestId) -> Vec<AttemptState> {
        self.ledger.attempts(id).unwrap().iter().map(|attempt| attempt.state).collect()
    }

    /// Returns the options with which a user who looks at the request now would retry it.
    pub(crate) fn retry_options(&self, id: &RequestId) -> RetryOptions {
        let summary = self.ledger.summary(id).unwrap().base;
        RetryOptions { state: summary.state, attempt: summary.attempt }
    }

    /// Returns the number of unacknowledged outbox entries.
    pub(crate) fn pending(&self) -> usize {
        self.ledger.pending_outbox(1000).unwrap().len()
    }
}

pub(crate) fn open(location: &Location) -> Result<()> {
    Ledger::open(location, Policy::default(), Arc::new(SystemEnvironment)).map(drop)
}

pub(crate) fn dispatch(ledger: &Ledger, session: &Session) -> Result<Option<Fence>> {
    Ok(ledger.dispatch(&idle(&[session]))?.pop().map(|dispatch| dispatch.assignment.grant))
}

/// Returns a worker index in which these workers are ready.
pub(crate) fn idle(sessions: &[&Session]) -> SharedWorkerIndex {
    let mut index = toki_model::WorkerIndex::default();
    for &session in sessions {
        index.join(&session.worker, session.clone(), profile().into());
        index.set_idle(&session.worker, true);
    }
    index.into()
}

#[track_caller]
pub(crate) fn accepted((admission, _): (Admission, Vec<Dispatch>)) -> RequestId {
    match admission {
        Admission::Accepted(id) => id,
        Admission::SourceMissing(_) => panic!("the source is missing"),
    }
}

/// Returns the error code of a result that must have failed.
#[track_caller]
pub(crate) fn code<T: Debug>(result: Result<T>) -> Code {
    result.unwrap_err().code
}

pub(crate) fn identity(name: &str, role: Role) -> Identity {
    Identity { subject: name.parse().unwrap(), role }
}

/// Returns the client who submits requests by default.
pub(crate) fn ada() -> Identity {
    identity("ada", Role::Client)
}

pub(crate) fn secret(text: &str) -> Secret {
    Secret::presented(text)
}

/// Returns the administrator who invites and revokes.
pub(crate) fn root() -> toki_model::Subject {
    "root".parse().unwrap()
}

pub(crate) fn invitation(Identity { subject, role }: &Identity) -> toki_wire::InviteOptions {
    let valid_ms = toki_model::millis(LEASE);
    toki_wire::InviteOptions { name: subject.clone(), role: *role, valid_ms, reusable: false }
}

pub(crate) fn redemption(invite: &str, token: &str) -> toki_wire::Redemption {
    toki_wire::Redemption { invite: secret(invite), token: secret(token).digest(), replica: None }
}

/// Returns the digest of every worker's toolchain.
pub(crate) fn toolchain_digest() -> toki_model::Digest {
    toki_model::Digest::of(b"tools")
}

pub(crate) fn profile() -> WorkerProfile {
    WorkerProfile { repositories: ["shop".parse().unwrap()].into(), ..WorkerProfile::example() }
}

pub(crate) fn hello(seat: &str) -> Hello {
    Hello {
        protocols: Protocols::OURS,
        number: 1,
        holder: ProcessId::from_bits(SystemEnvironment.random()),
        seat: Digest::of(seat.as_bytes()),
        profile: profile().into(),
    }
}

/// Returns a `cargo test` submission with a new key, after `adjust` has changed its request.
pub(crate) fn submission(adjust: impl FnOnce(&mut Request)) -> Submission {
    let source =
        Source::Repo { name: "shop".parse().unwrap(), commit: "a".repeat(40).parse().unwrap() };
    let mut request =
        Request::new("shop".parse().unwrap(), source, Command::new("cargo", ["test"]));
    adjust(&mut request);
    let key = SystemEnvironment.random().to_string().parse().unwrap();
    Submission { key, request, origin: Origin::default(), pack: None, attach: false, silent: false }
}

/// Gives the request a selection manifest, so that it publishes a payload however it ends.
pub(crate) fn select(request: &mut Request) {
    request.selection = Some(Selection { tests: vec![TestId::new("shop", "adds_tax")] });
}

pub(crate) fn finished() -> Outcome {
    Outcome::Finished(Box::new(Execution::example()))
}
