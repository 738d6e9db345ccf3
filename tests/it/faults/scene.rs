//! What most of these tests start from: a coordinator, one worker, and a user whose test reports
//! each of its runs.

use std::{path::PathBuf, thread, time::Duration};

use serde_json::Value;

use crate::fixture::{Fleet, Home, Lab, Process, Ran, Repo, Visit, Witness};

/// No deadline passes, however slow the machine is. Nor does anything get repeated on a timer, so
/// a message that is lost stays lost.
pub(super) const PATIENT: &str = "--lease 1h --client-timeout 1h";
const HASTY: &str = "--lease 1s --client-timeout 1h";

pub(super) const WORKER: &str = "big1";

pub(super) struct Scene<'a> {
    lab: &'a Lab,
    pub(super) fleet: Fleet<'a>,
    /// Dropping it is `kill -9`.
    pub(super) worker: Option<Process>,
    pub(super) user: Home,
    pub(super) repo: Repo,
    pub(super) witness: Witness,
}

impl<'a> Scene<'a> {
    pub(super) fn new(lab: &'a Lab) -> Self {
        Self::around(lab, lab.fleet(PATIENT))
    }

    pub(super) fn around(lab: &'a Lab, fleet: Fleet<'a>) -> Self {
        let (repo, witness) = lab.witnessed();
        let worker = Some(fleet.worker(WORKER, ""));
        let user = fleet.login("client", "ada").within(&repo).with("TOKI_RECONNECT_TIMEOUT", "1h");
        Self { lab, fleet, worker, user, repo, witness }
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

    /// Where the worker keeps its journal and the files of its attempt.
    pub(super) fn desk(&self) -> PathBuf {
        self.lab.home(WORKER).path.join("worker/desks/1")
    }

    /// Submits the test, and waits until it runs.
    pub(super) fn running(&self) -> (String, Visit) {
        (self.user.detach("cargo test"), self.witness.visit())
    }

    pub(super) fn restart_coordinator(&mut self) {
        self.fleet.start(PATIENT);
    }

    pub(super) fn restart_worker(&mut self) {
        self.restart_worker_in(&self.lab.home(WORKER));
    }

    /// Restarts the coordinator as one that kills itself at this step.
    pub(super) fn doom_coordinator(&mut self, step: &str) {
        self.restart_coordinator_with(("TOKI_KILL_AT", step), PATIENT);
    }

    /// Restarts the worker as one that kills itself at this step.
    pub(super) fn doom_worker(&mut self, step: &str) {
        self.restart_worker_in(&self.lab.home(WORKER).with("TOKI_KILL_AT", step));
    }

    #[track_caller]
    pub(super) fn await_coordinators_death(&mut self) {
        await_death(&mut self.fleet.coordinator);
    }

    #[track_caller]
    pub(super) fn await_workers_death(&mut self) {
        await_death(&mut self.worker);
    }

    /// Puts the running command under a short lease. It began under a long one, so that a slow
    /// start could not lose it.
    pub(super) fn shorten_lease(&mut self) {
        self.restart_coordinator_with(("TOKI_LOG", "debug"), HASTY);
        self.coordinator().says("\"confirmed\"");
    }

    /// Undoes [`Scene::shorten_lease`], once the worker is back.
    pub(super) fn regain_patience(&mut self) {
        self.restart_coordinator();
        self.coordinator().says("worker connected");
    }

    /// Leaves the coordinator dead for longer than the running command's lease.
    pub(super) fn outlast_lease(&mut self) {
        self.restart_coordinator_with(("TOKI_KILL_AT", "confirmed"), HASTY);
        self.await_coordinators_death();
        thread::sleep(Duration::from_secs(1));
    }

    /// The state and code of the request, as `state` or `state code`, and its number of attempts.
    #[track_caller]
    pub(super) fn standing(&self, request: &str) -> (String, u64) {
        let summary = self.user.json(&format!("show {request}"));
        let words = ["state", "code"].map(|field| summary[field].as_str());
        let words: Vec<_> = words.into_iter().flatten().collect();
        (words.join(" "), summary["attempts"].as_u64().unwrap_or_else(|| panic!("{summary}")))
    }

    #[track_caller]
    pub(super) fn assert_stands(&self, request: &str, state: &str, attempts: u64) {
        assert_eq!(self.standing(request), (state.to_owned(), attempts));
    }

    /// The pending payloads of this request.
    pub(super) fn payloads(&self, request: &str) -> Vec<Value> {
        let outbox = self.fleet.admin.json("outbox pending");
        let payloads = outbox.as_array().unwrap().iter().map(|entry| entry["payload"].clone());
        payloads.filter(|payload| payload["request"] == request).collect()
    }

    /// Waits for a pass with one receipt, whose attempts ended in these ways.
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

    /// Asserts that the worker is free and that no run is untaken or still to come: the queue is
    /// in order, so one would have started before this last request ended.
    #[track_caller]
    pub(super) fn assert_nothing_else_runs(&self) {
        self.user.run(&format!("--worker {WORKER} cargo -vV")).succeeded();
        assert!(self.witness.waiting().is_none(), "the command ran again");
    }

    fn restart_coordinator_with(&mut self, (name, value): (&str, &str), options: &str) {
        let plain = self.fleet.admin.clone();
        self.fleet.admin = plain.with(name, value);
        self.fleet.start(options);
        self.fleet.admin = plain;
    }

    fn restart_worker_in(&mut self, home: &Home) {
        self.worker = None;
        self.worker.insert(home.spawn("worker")).says("connected to the coordinator");
    }
}

#[track_caller]
fn await_death(process: &mut Option<Process>) {
    let ran = process.take().unwrap().finish();
    assert_eq!(ran.status, None, "{ran}");
}

/// Output in which a lost or doubled byte shows.
#[derive(Default)]
pub(super) struct Recital(String);

impl Recital {
    /// Has the command print enough for a blob of its own, and then a line of `mark`.
    pub(super) fn more(&mut self, visit: &mut Visit, mark: &str) {
        const LINES: u32 = 10_000;
        visit.order(&format!("count {LINES}")).order(&format!("print {mark}"));
        self.0.extend((0..LINES).map(|number| format!("{number:09}\n")));
        self.0.extend([mark, "\n"]);
    }

    #[track_caller]
    pub(super) fn assert_heard_by(&self, client: &Ran) {
        let (before, after) = client.stdout.split_once(&self.0).expect("the output is not whole");
        let rest = [before, after].concat();
        assert!(!rest.contains("0000"), "some output is doubled: {rest:.500}");
        assert_eq!(rest.matches("running 1 test").count(), 1, "{rest}");
        assert_eq!(rest.matches("test result: ok").count(), 1, "{rest}");
    }
}

/// The text at a summary's field.
#[track_caller]
pub(super) fn text(document: &Value, field: &str) -> String {
    document[field].as_str().unwrap_or_else(|| panic!("no {field} in {document}")).to_owned()
}
