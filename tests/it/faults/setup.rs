//! The set-up of most fault tests: a coordinator, one worker, and a user whose project runs the
//! controlled command: a Rust test that connects back over TCP and follows our instructions.

use std::{path::PathBuf, thread, time::Duration};

use serde_json::Value;

use crate::fixture::{
    ControlledCommand, ControlledRun, Fleet, Home, Lab, Process, ProcessOutput, Repo,
};

/// Coordinator options under which no deadline passes, however slow the machine is. Nothing is
/// repeated on a timer either, so a timer cannot hide a lost message.
pub(super) const LONG_LEASE: &str = "--lease 1h --client-timeout 1h";
/// Coordinator options under which a lease soon expires.
const SHORT_LEASE: &str = "--lease 1s --client-timeout 1h";

pub(super) const WORKER: &str = "big1";

/// A coordinator, a worker and a user, with helpers that kill and restart the first two.
pub(super) struct FaultSetup<'a> {
    lab: &'a Lab,
    pub(super) fleet: Fleet<'a>,
    /// The worker's process. `None` while it is not running.
    pub(super) worker: Option<Process>,
    pub(super) user: Home,
    pub(super) repo: Repo,
    /// The listener that each run of the project's test connects to for its instructions.
    pub(super) controlled: ControlledCommand,
}

impl<'a> FaultSetup<'a> {
    pub(super) fn new(lab: &'a Lab) -> Self {
        Self::with_fleet(lab, lab.fleet(LONG_LEASE))
    }

    /// Adds a worker and a user to a coordinator that is already running.
    pub(super) fn with_fleet(lab: &'a Lab, fleet: Fleet<'a>) -> Self {
        let (repo, controlled) = lab.controlled_library();
        let worker = Some(fleet.worker(WORKER, ""));
        let user = fleet.login("client", "ada").within(&repo).with("TOKI_RECONNECT_TIMEOUT", "1h");
        Self { lab, fleet, worker, user, repo, controlled }
    }

    pub(super) fn coordinator(&self) -> &Process {
        self.fleet.coordinator.as_ref().unwrap()
    }

    pub(super) fn worker(&self) -> &Process {
        self.worker.as_ref().unwrap()
    }

    pub(super) fn ledger(&self) -> PathBuf {
        self.fleet.admin.path.join("coordinator/ledger.sqlite")
    }

    /// Returns the folder in which the worker keeps its journal and the files of its attempt.
    pub(super) fn slot_folder(&self) -> PathBuf {
        self.lab.home(WORKER).path.join("worker/desks/1")
    }

    /// Submits the test and waits until it runs. Returns the request's id and the run.
    pub(super) fn start_run(&self) -> (String, ControlledRun) {
        (self.user.detach("cargo test"), self.controlled.next_run())
    }

    /// Kills the worker with `SIGKILL`, if it is running.
    pub(super) fn kill_worker(&mut self) {
        self.worker = None;
    }

    pub(super) fn restart_coordinator(&mut self) {
        self.fleet.start(LONG_LEASE);
    }

    pub(super) fn restart_worker(&mut self) {
        self.restart_worker_in(&self.lab.home(WORKER));
    }

    /// Restarts the coordinator so that it kills itself at this step of the protocol. `steps.rs`
    /// lists the steps.
    pub(super) fn crash_coordinator_at(&mut self, step: &str) {
        self.restart_coordinator_with(("TOKI_KILL_AT", step), LONG_LEASE);
    }

    /// Restarts the worker so that it kills itself at this step of the protocol.
    pub(super) fn crash_worker_at(&mut self, step: &str) {
        self.restart_worker_in(&self.lab.home(WORKER).with("TOKI_KILL_AT", step));
    }

    #[track_caller]
    pub(super) fn wait_for_coordinator_crash(&mut self) {
        wait_for_crash(&mut self.fleet.coordinator);
    }

    #[track_caller]
    pub(super) fn wait_for_worker_crash(&mut self) {
        wait_for_crash(&mut self.worker);
    }

    /// Puts the running command under a short lease. It began under a long one, so that a slow
    /// start could not lose it.
    pub(super) fn shorten_lease(&mut self) {
        self.restart_coordinator_with(("TOKI_LOG", "debug"), SHORT_LEASE);
        self.coordinator().wait_for_stderr("\"confirmed\"");
    }

    /// Undoes [`FaultSetup::shorten_lease`], and waits until the worker has reconnected.
    pub(super) fn restore_long_lease(&mut self) {
        self.restart_coordinator();
        self.coordinator().wait_for_stderr("worker connected");
    }

    /// Kills the coordinator just after it has given the running command a short lease, and waits
    /// until that lease has expired.
    pub(super) fn kill_coordinator_until_lease_expires(&mut self) {
        self.restart_coordinator_with(("TOKI_KILL_AT", "confirmed"), SHORT_LEASE);
        self.wait_for_coordinator_crash();
        thread::sleep(Duration::from_secs(1));
    }

    /// Returns the request's state and code, as `state` or `state code`, and its number of
    /// attempts.
    #[track_caller]
    pub(super) fn state_and_attempts(&self, request: &str) -> (String, u64) {
        let summary = self.user.json(&format!("show {request}"));
        let words = ["state", "code"].map(|field| summary[field].as_str());
        let words: Vec<_> = words.into_iter().flatten().collect();
        (words.join(" "), summary["attempts"].as_u64().unwrap_or_else(|| panic!("{summary}")))
    }

    #[track_caller]
    pub(super) fn assert_state(&self, request: &str, state: &str, attempts: u64) {
        assert_eq!(self.state_and_attempts(request), (state.to_owned(), attempts));
    }

    /// Returns this request's payloads that are pending in the outbox.
    pub(super) fn payloads(&self, request: &str) -> Vec<Value> {
        let outbox = self.fleet.admin.json("outbox pending");
        let payloads = outbox.as_array().unwrap().iter().map(|entry| entry["payload"].clone());
        payloads.filter(|payload| payload["request"] == request).collect()
    }

    /// Waits for the request to pass, and asserts that it has one receipt with these attempt
    /// outcomes.
    #[track_caller]
    pub(super) fn assert_passes(&self, request: &str, outcomes: &[&str]) {
        assert_eq!(self.user.await_state(request, "completed")["verdict"], "passed");
        let [payload] = &self.payloads(request)[..] else { panic!("not exactly one payload") };
        let attempts = payload["attempts"].as_array().unwrap();
        assert_eq!(
            attempts.iter().map(|attempt| &attempt["outcome"]).collect::<Vec<_>>(),
            outcomes
        );
    }

    /// Asserts that the worker is free and that the command did not run again. It submits one more
    /// request: the queue is in order, so any other run would start before that one ends.
    #[track_caller]
    pub(super) fn assert_nothing_else_runs(&self) {
        self.user.run(&format!("--worker {WORKER} cargo -vV")).succeeded();
        assert!(self.controlled.waiting().is_none(), "the command ran again");
    }

    /// Restarts the coordinator with these options and one more environment variable.
    fn restart_coordinator_with(&mut self, (name, value): (&str, &str), options: &str) {
        let plain = self.fleet.admin.clone();
        self.fleet.admin = plain.with(name, value);
        self.fleet.start(options);
        self.fleet.admin = plain;
    }

    fn restart_worker_in(&mut self, home: &Home) {
        self.kill_worker();
        self.worker.insert(home.spawn("worker")).wait_for_stderr("connected to the coordinator");
    }
}

/// Waits for the process to end, and asserts that a signal ended it.
#[track_caller]
fn wait_for_crash(process: &mut Option<Process>) {
    let ran = process.take().unwrap().finish();
    assert_eq!(ran.status, None, "{ran}");
}

/// The numbered lines that the command was told to print, in which a lost or repeated byte shows.
#[derive(Default)]
pub(super) struct ExpectedOutput(String);

impl ExpectedOutput {
    /// Has the command print enough to need a blob of its own, and then `last_line` on a line.
    pub(super) fn print_more(&mut self, controlled_run: &mut ControlledRun, last_line: &str) {
        const LINES: u32 = 10_000;
        controlled_run.instruct(&format!("count {LINES}")).instruct(&format!("print {last_line}"));
        self.0.extend((0..LINES).map(|number| format!("{number:09}\n")));
        self.0.extend([last_line, "\n"]);
    }

    /// Asserts that the client printed all of the output exactly once.
    #[track_caller]
    pub(super) fn assert_printed_by(&self, client: &ProcessOutput) {
        let (before, after) = client.stdout.split_once(&self.0).expect("the output is not whole");
        let rest = [before, after].concat();
        assert!(!rest.contains("0000"), "some output is doubled: {rest:.500}");
        assert_eq!(rest.matches("running 1 test").count(), 1, "{rest}");
        assert_eq!(rest.matches("test result: ok").count(), 1, "{rest}");
    }
}

/// Returns the string in a JSON object's field.
#[track_caller]
pub(super) fn text(document: &Value, field: &str) -> String {
    document[field].as_str().unwrap_or_else(|| panic!("no {field} in {document}")).to_owned()
}
