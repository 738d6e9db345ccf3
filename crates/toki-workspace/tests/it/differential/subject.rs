//! One worker under test: its runs, and what is wrong with each.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    sync::Arc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use toki_model::{RunDetails, Start};
use toki_source::Tree;
use toki_workspace::{SeedMaker, Workspace};

use super::{
    changes::Mess,
    expectation::{Expectation, Outcome},
    moves::Move,
    reasons::{self, Inputs, Reasons},
};
use crate::{
    fixture::{Repository, Worker, write},
    seed_folder::SeedFolder,
};

/// One state of the checkout and the variables, which all workers share.
pub(super) struct Request {
    pub(super) tree: Box<dyn Tree>,
    pub(super) expectation: Expectation,
    /// The value of a variable that builds read. Each has a workspace of its own.
    pub(super) flavour: &'static str,
    /// The value of a run-time variable.
    log: u64,
    commit: String,
    inputs: Inputs,
}

impl Request {
    pub(super) fn new(
        repository: &Repository,
        via: &Worker,
        flavour: &'static str,
        log: u64,
    ) -> Self {
        let (tree, checkout) = (via.receive(repository), repository.path(""));
        let expectation = Expectation::of(&checkout, flavour);
        let commit = tree.metadata_key().to_string();
        let inputs = reasons::inputs(&expectation, &checkout, &commit);
        Self { tree, expectation, flavour, log, commit, inputs }
    }
}

/// A command that does not end as the checked one will.
#[derive(Clone, Copy, Debug)]
pub(super) enum Interruption {
    Check,
    KilledByScript,
    KilledAfter(Duration),
}

/// What came of a checked run.
pub(super) struct Report {
    pub(super) compiled: BTreeSet<String>,
    /// Empty if all is well.
    pub(super) faults: Vec<String>,
    pub(super) lock: Option<String>,
}

pub(super) struct Subject {
    pub(super) name: String,
    worker: Worker,
    /// By flavour.
    reasons: BTreeMap<&'static str, Reasons>,
    has_fixed_path: bool,
    /// The means to make a seed of the last run.
    seed_maker: Option<SeedMaker>,
    /// The flavour of that run.
    flavour: &'static str,
    _folder: TempDir,
}

impl Subject {
    pub(super) fn new(parent: &Path, adapt: impl FnOnce(Worker) -> Worker) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let worker = adapt(Worker::at(folder.path()));
        let mode = if worker.observes() { "observing" } else { "conservative" };
        let has_fixed_path = worker.has_fixed_path;
        let path = if has_fixed_path { "fixed" } else { "real" };
        let name = format!("the {mode} worker with the {path} path in {}", parent.display());
        let (reasons, seed_maker, flavour) = Default::default();
        Self { name, worker, reasons, has_fixed_path, seed_maker, flavour, _folder: folder }
    }

    pub(super) fn restarted(mut self) -> Self {
        self.seed_maker = None;
        Self { worker: self.worker.restarted(u64::MAX), ..self }
    }

    pub(super) fn moved(mut self, how: Move, step: u64) -> Self {
        match (how, self.seed_maker.take()) {
            (Move::NewCheckout, _) => self.worker.checkout = step.to_string(),
            (Move::Download, Some(maker)) => {
                self.worker.seeds = Some(Arc::new(SeedFolder::of(maker)));
                self.drop_idle_workspaces();
            }
            (Move::Download, None) => {}
            (Move::Reboot, _) => {
                self.worker.workspaces.sync_idle(Duration::ZERO);
                self.worker = self.worker.rebooted();
            }
            (Move::RealPath, _) => self.worker.has_fixed_path = false,
        }
        self
    }

    /// Leaves only the latest output, so that it is clear which one the next run starts from.
    fn drop_idle_workspaces(&mut self) {
        self.worker.workspaces.drop_idle(None).unwrap();
        self.reasons.retain(|flavour, _| *flavour == self.flavour);
    }

    /// Prepares a workspace for the request, and notes the reasons that this gives to compile.
    fn accept(&mut self, request: &Request) -> Workspace {
        self.worker.set("FLAVOUR", request.flavour);
        self.worker.set("RUST_LOG", request.log.to_string());
        let workspace = self.worker.prepare_tree("shop", &*request.tree).unwrap();
        let mut details = RunDetails::default();
        workspace.describe(&mut details);
        let is_new_flavour = !self.reasons.contains_key(request.flavour);
        self.flavour = request.flavour;
        if details.start == Some(Start::Cloned) && !is_new_flavour {
            self.drop_idle_workspaces();
        }
        // A seed is used once, or is outdated by the run that could not use it.
        let is_seed_unused =
            self.worker.seeds.take().is_some() && details.start != Some(Start::Downloaded);
        if is_seed_unused {
            self.reasons.clear();
        }
        let reasons = self.reasons.entry(request.flavour).or_default();
        reasons.see(&request.inputs);
        reasons.see_path(workspace.mount().map_or(workspace.root(), |mount| &mount.path));
        self.seed_maker = workspace.seed_maker();
        workspace
    }

    pub(super) fn interrupt(&mut self, request: &Request, how: Interruption) {
        let trap = self.worker.folder.join("home/kill");
        match how {
            Interruption::Check => self.worker.args = "check",
            Interruption::KilledByScript => write(&trap, ""),
            Interruption::KilledAfter(_) => {}
        }
        let (workspace, worker) = (self.accept(request), &mut self.worker);
        let mut cargo = worker.cargo(&workspace).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(cargo.stderr.take().unwrap()).lines();
        if let Interruption::KilledAfter(delay) = how
            && lines.any(|line| line.unwrap().contains("Compiling"))
        {
            // The delay only picks the moment. Cargo may have ended by then, and is not yet reaped.
            thread::sleep(delay);
            _ = kill_process_group(Pid::from_child(&cargo), Signal::KILL);
        }
        lines.for_each(drop);
        cargo.wait().unwrap();
        _ = fs::remove_file(trap);
        drop(workspace);
        worker.args = "build";
        worker.workspaces.make_room().unwrap();
    }

    pub(super) fn run(&mut self, request: &Request, mess: Option<Mess>) -> Report {
        let workspace = self.accept(request);
        let Request { tree, expectation, commit, .. } = request;
        let (mut found, mut spoilt, mut left) = (None, &[][..], None);
        let run = self.worker.run_in(workspace, &**tree, |root| {
            found = Some((Outcome::read(root), fs::read_to_string(root.join("Cargo.lock")).ok()));
            if let Some(mess) = mess {
                spoilt = mess.make(root);
                left = Some(reasons::inputs(expectation, root, commit));
            }
        });
        self.worker.workspaces.make_room().unwrap();
        self.worker.has_fixed_path = self.has_fixed_path;
        let (outcome, lock) = found.unwrap();

        let mut faults = expectation.differences(run.succeeded, &outcome);
        if !faults.is_empty() {
            faults.insert(0, "the result is wrong:".into());
        }
        let compiled = compiled(&run.stderr);
        let reasons = self.reasons.get_mut(request.flavour).unwrap();
        let allowed = reasons.allowed(self.worker.observes());
        let needless = Vec::from_iter(compiled.iter().filter(|name| !allowed.contains(&name[..])));
        if !needless.is_empty() {
            faults.push(format!("{needless:?} compiled for no reason; only {allowed:?} had one"));
        }
        if !faults.is_empty() {
            faults.push(format!("Toki invalidated {:?}, and Cargo said:", run.invalidated));
            faults.push(run.stderr);
        }

        if run.succeeded {
            reasons.clear();
        }
        // Assembly that includes files is found only by its first compilation, which is not traced.
        if run.observation.is_some_and(|it| it.to_string().contains("its assembly")) {
            reasons.add(&["blob"]);
        }
        if expectation.generates {
            reasons.add(&["base"]);
        }
        reasons.add(spoilt);
        if let Some(left) = left {
            reasons.see(&left);
        }
        Report { compiled, faults, lock }
    }
}

/// The packages that Cargo says it compiled.
fn compiled(stderr: &str) -> BTreeSet<String> {
    let lines = stderr.lines().filter_map(|line| line.trim_start().strip_prefix("Compiling "));
    lines.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}
