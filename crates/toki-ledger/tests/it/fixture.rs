//! A ledger on a clock that the test sets, and short ways to bring a request to each state.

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
    Admission, Dispatch, Ledger, Location, Policy, RealWorld, Roster, Session, World,
};
use toki_model::{
    AttemptState, Code, Command, Digest, Execution, Fence, Identity, LeaseInstruction, Outcome,
    Problem, ProcessId, Request, RequestId, RequestState, Result, Role, Secret, Selection, Source,
    TestId, Timestamp, WorkerProfile,
};
use toki_wire::{Hello, Origin, Protocols, RetryOptions, Submission};

pub(crate) const LEASE: Duration = Duration::from_secs(30);
pub(crate) const INSTANT: Duration = Duration::from_millis(1);

type Reading = Box<dyn FnOnce() -> Timestamp + Send>;

#[derive(Default)]
pub(crate) struct Stage {
    /// None lets the database's own clock through.
    pub(crate) time: Mutex<Option<Timestamp>>,
    /// Answers the next reading of the clock, which a writer takes under its locks.
    pub(crate) next_reading: Mutex<Option<Reading>>,
    times_out: AtomicBool,
}

impl World for Stage {
    fn random(&self) -> u128 {
        RealWorld.random()
    }

    fn clock(&self) -> Option<Timestamp> {
        let reading = self.next_reading.lock().take();
        reading.map(|read| read()).or_else(|| *self.time.lock())
    }

    fn committed(&self) -> Result<()> {
        if self.times_out.swap(false, Ordering::SeqCst) {
            return Err(Problem::new(Code::LedgerUnavailable, "the commit timed out", ""));
        }
        Ok(())
    }
}

pub(crate) struct Fixture {
    pub(crate) ledger: Ledger,
    pub(crate) stage: Arc<Stage>,
    location: Location,
    last_sweep: Mutex<Option<Timestamp>>,
    _folder: Option<TempDir>,
}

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
        let stage = Arc::new(Stage { time, ..Stage::default() });
        let policy = Policy { max_queued: 40, ..Policy::with_lease(LEASE) };
        let ledger = Ledger::open(&location, policy, stage.clone()).unwrap();
        Self { ledger, stage, location, last_sweep: Mutex::default(), _folder: None }
    }

    /// Another coordinator's handle, with connections of its own where the database allows that.
    pub(crate) fn peer(&self) -> Ledger {
        if !self.ledger.is_shared() {
            return self.ledger.share();
        }
        Ledger::open(&self.location, self.ledger.policy().clone(), self.stage.clone()).unwrap()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.stage.time.lock().unwrap()
    }

    /// Time in which no coordinator sweeps.
    pub(crate) fn skip(&self, time: Duration) {
        let later = self.now() + time;
        *self.stage.time.lock() = Some(later);
    }

    pub(crate) fn sweep(&self) {
        let mut last = self.last_sweep.lock();
        *last = Some(self.ledger.sweep(*last).unwrap());
    }

    /// Time in which a coordinator is up, and these workers are heard from.
    pub(crate) fn pass(&self, seconds: u64, alive: &[&Session]) {
        self.sweep();
        for second in 0..seconds {
            if second % 10 == 0 {
                alive.iter().for_each(|session| _ = self.ledger.renew(session, None).unwrap());
            }
            self.skip(Duration::from_secs(1));
            self.sweep();
        }
    }

    /// Has `write` commit and report a time-out, and gives the answer to asking again.
    #[track_caller]
    pub(crate) fn repeated<T: Debug>(&self, write: impl Fn(&Ledger) -> Result<T>) -> T {
        self.stage.times_out.store(true, Ordering::SeqCst);
        assert_eq!(code(write(&self.ledger)), Code::LedgerUnavailable);
        self.skip(INSTANT);
        write(&self.ledger).unwrap()
    }

    /// A new process of this worker, always in the same seat.
    pub(crate) fn worker(&self, name: &str) -> Session {
        self.connect(name, &hello(name)).unwrap()
    }

    pub(crate) fn connect(&self, name: &str, hello: &Hello) -> Result<Session> {
        self.ledger.enrol(&secret(name), &identity(name, Role::Worker))?;
        self.ledger.open_session(&secret(name), hello)
    }

    pub(crate) fn submit(&self, submission: &Submission) -> RequestId {
        accepted(self.ledger.admit(&ada().subject, submission, None).unwrap())
    }

    /// Notes a new object that holds these bytes.
    pub(crate) fn upload(&self, bytes: &[u8]) -> Digest {
        let (digest, serial) = (Digest::of(bytes), RealWorld.random() as u64);
        let name = toki_blob::ObjectName { digest, owner: 1, serial };
        self.ledger.record_object(&name, bytes.len() as u64).unwrap();
        digest
    }

    pub(crate) fn queue(&self) -> RequestId {
        self.submit(&submission(|_| ()))
    }

    pub(crate) fn dispatch(&self, session: &Session) -> Option<Fence> {
        dispatch(&self.ledger, session).unwrap()
    }

    /// A new request whose command has been let begin on this worker.
    pub(crate) fn begun(&self, session: &Session) -> (RequestId, Fence) {
        let id = self.queue();
        let fence = self.dispatch(session).unwrap();
        assert_eq!(self.ledger.begin(session, &fence, tools()), Ok(Ok(LeaseInstruction::Proceed)));
        (id, fence)
    }

    pub(crate) fn finish(&self, session: &Session, fence: &Fence) {
        assert_eq!(self.ledger.conclude(session, fence, &finished(), None), Ok(Ok(())));
    }

    pub(crate) fn state(&self, id: &RequestId) -> RequestState {
        self.ledger.summary(id).unwrap().state
    }

    pub(crate) fn ending(&self, id: &RequestId) -> (RequestState, Code) {
        let summary = self.ledger.summary(id).unwrap();
        (summary.state, summary.code.expect("the request has ended without a receipt"))
    }

    pub(crate) fn attempts(&self, id: &RequestId) -> Vec<AttemptState> {
        self.ledger.attempts(id).unwrap().iter().map(|attempt| attempt.state).collect()
    }

    /// The retry of a user who looks at the request now.
    pub(crate) fn retry_order(&self, id: &RequestId) -> RetryOptions {
        let summary = self.ledger.summary(id).unwrap();
        RetryOptions { state: summary.state, attempt: summary.attempt }
    }

    pub(crate) fn pending(&self) -> usize {
        self.ledger.pending(1000).unwrap().len()
    }
}

pub(crate) fn open(location: &Location) -> Result<()> {
    Ledger::open(location, Policy::default(), Arc::new(RealWorld)).map(drop)
}

pub(crate) fn dispatch(ledger: &Ledger, session: &Session) -> Result<Option<Fence>> {
    Ok(ledger.dispatch(&idle(&[session]))?.pop().map(|dispatch| dispatch.assignment.grant))
}

/// A coordinator's roster, in which these workers are ready.
pub(crate) fn idle(sessions: &[&Session]) -> Roster {
    let mut roster = toki_model::WorkerIndex::default();
    for &session in sessions {
        roster.join(&session.worker, session.clone(), profile());
        roster.set_ready(&session.worker, true);
    }
    roster.into()
}

#[track_caller]
pub(crate) fn accepted((admission, _): (Admission, Vec<Dispatch>)) -> RequestId {
    match admission {
        Admission::Accepted(id) => id,
        Admission::SourceMissing(_) => panic!("the source is missing"),
    }
}

#[track_caller]
pub(crate) fn code<T: Debug>(result: Result<T>) -> Code {
    result.unwrap_err().code
}

pub(crate) fn identity(name: &str, role: Role) -> Identity {
    Identity { subject: name.parse().unwrap(), role }
}

/// The client who submits everything.
pub(crate) fn ada() -> Identity {
    identity("ada", Role::Client)
}

pub(crate) fn secret(text: &str) -> Secret {
    Secret::presented(text)
}

/// The administrator who invites and revokes.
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

/// The digest of every worker's toolchain.
pub(crate) fn tools() -> toki_model::Digest {
    toki_model::Digest::of(b"tools")
}

pub(crate) fn profile() -> WorkerProfile {
    WorkerProfile { repositories: ["shop".parse().unwrap()].into(), ..WorkerProfile::example() }
}

pub(crate) fn hello(seat: &str) -> Hello {
    Hello {
        protocols: Protocols::OURS,
        number: 1,
        holder: ProcessId::from_bits(RealWorld.random()),
        seat: Digest::of(seat.as_bytes()),
        profile: profile(),
    }
}

/// `cargo test` under a new key.
pub(crate) fn submission(adjust: impl FnOnce(&mut Request)) -> Submission {
    let source =
        Source::Repo { name: "shop".parse().unwrap(), commit: "a".repeat(40).parse().unwrap() };
    let mut request =
        Request::new("shop".parse().unwrap(), source, Command::new("cargo", ["test"]));
    adjust(&mut request);
    let key = RealWorld.random().to_string().parse().unwrap();
    Submission { key, request, origin: Origin::default(), pack: None, attach: false, silent: false }
}

pub(crate) fn select(request: &mut Request) {
    request.selection = Some(Selection { tests: vec![TestId::new("shop", "adds_tax")] });
}

pub(crate) fn finished() -> Outcome {
    Outcome::Finished(Box::new(Execution::example()))
}
