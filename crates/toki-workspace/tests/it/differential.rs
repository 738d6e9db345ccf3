//! After any history, a warm run gives what a fresh one does, and compiles nothing without a reason.
//!
//! One random history drives several workers. What each run must give is worked out from the
//! checkout, and a real fresh build checks that model now and then.
//!
//! `TOKI_DIFFERENTIAL_STEPS` and `TOKI_DIFFERENTIAL_SEED` choose the history.
//! `TOKI_DIFFERENTIAL_FOLDERS` lists folders as `PATH` does. Each gets a worker that observes builds
//! and has the fixed path, if it can. The first also gets two without the fixed path, of which one is
//! conservative.

mod changes;
mod coverage;
mod expectation;
mod moves;
mod project;
mod reader;
mod reasons;
mod subject;

use std::{env, fs, thread, time::Duration};

use fastrand::Rng;
use toki_model::WorkspaceMode;

use self::{
    changes::{Mess, User},
    coverage::Coverage,
    moves::Moves,
    subject::{Interruption, Request, Subject},
};
use crate::fixture::Worker;

/// A fresh build is made after this many steps, and after the last.
const FRESH_EVERY: u64 = 100;
/// Each step adds a pack to the store, and each pack slows Git down.
const EMPTY_STORE_EVERY: u64 = 40;
/// A history of this length must change every value that the project reads.
const LONG: u64 = 1000;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn subjects() -> Vec<Subject> {
    let folders = env::var_os("TOKI_DIFFERENTIAL_FOLDERS").unwrap_or(env::temp_dir().into());
    let folders = Vec::from_iter(env::split_paths(&folders));
    let observing = folders.iter().map(|folder| Subject::new(folder, Worker::with_fixed_path));
    let others = [|worker| worker, Worker::conservative].map(|it| Subject::new(&folders[0], it));
    observing.chain(others).collect()
}

#[test]
fn warm_equals_fresh_and_compiles_nothing_needless_at_every_step_of_a_random_history() {
    let (seed, steps) =
        (setting("TOKI_DIFFERENTIAL_SEED", 1), setting("TOKI_DIFFERENTIAL_STEPS", 16));
    let mut random = Rng::with_seed(seed);
    let (repository, inbox) = (project::repository(), tempfile::tempdir().unwrap());
    // All workers take the source from the store of this one.
    let mut receiver = Worker::at(inbox.path());
    let mut user = User::new(&repository, random.fork());
    let (mut subjects, mut moves) = (subjects(), Moves(Rng::with_seed(seed)));
    println!("seed {seed}: {:?}", Vec::from_iter(subjects.iter().map(|subject| &subject.name)));
    let (mut flavour, mut log, mut coverage) = ("plain", 0, Coverage::default());

    for step in 1..=steps {
        if step % EMPTY_STORE_EVERY == 0 {
            drop(receiver);
            fs::remove_dir_all(inbox.path().join("store")).unwrap();
            receiver = Worker::at(inbox.path());
        }
        let mut story = vec![user.work(step)];
        match random.u8(..48) {
            0 => {
                flavour = if flavour == "plain" { "spicy" } else { "plain" };
                story.push(format!("set FLAVOUR to {flavour}"));
            }
            1..=3 => {
                log = step;
                story.push("change RUST_LOG".into());
            }
            4..=6 => {
                subjects = subjects.into_iter().map(Subject::restarted).collect();
                story.push("restart".into());
            }
            _ => {}
        }
        if let Some(how) = moves.next(step) {
            story.push(format!("{how:?}"));
            subjects = subjects.into_iter().map(|subject| subject.moved(how, step)).collect();
        }
        let mut request = Request::new(&repository, &receiver, flavour, log);
        if random.u8(..10) == 0 {
            let how = match random.u8(..6) {
                0 => Interruption::Check,
                1 | 2 => Interruption::KilledByScript,
                _ => Interruption::KilledAfter(Duration::from_millis(random.u64(..120))),
            };
            story.push(format!("{how:?}"));
            at_once(&mut subjects, |subject| subject.interrupt(&request, how));
            // Half of the time the source moves on before any run has finished.
            if random.bool() {
                story.push(user.work(step));
                request = Request::new(&repository, &receiver, flavour, log);
            }
        }

        let mess = Mess::ALL.get(random.usize(..8 * Mess::ALL.len())).copied();
        let story = story.join(", ");
        println!("{step}: {story}{}", mess.map_or(String::new(), |it| format!("; then {it:?}")));
        let check = |who: &str, faults: &[String]| {
            let faults = faults.join("\n");
            assert!(faults.is_empty(), "seed {seed}, step {step} ({story}), {who}:\n{faults}");
        };
        let fresh_lock = (step % FRESH_EVERY == 0 || step == steps).then(|| {
            let report = Subject::new(&env::temp_dir(), fresh).run(&request, None);
            check("a fresh build, so the test's model may be at fault", &report.faults);
            report.lock
        });
        let reports = at_once(&mut subjects, |subject| subject.run(&request, mess));
        for (subject, mut report) in subjects.iter().zip(reports) {
            println!("    compiled {:?}", report.compiled);
            if fresh_lock.as_ref().is_some_and(|lock| *lock != report.lock) {
                report.faults.push(format!("Cargo.lock is {:?}, not {fresh_lock:?}", report.lock));
            }
            check(&subject.name, &report.faults);
        }
        if request.expectation.succeeds {
            coverage.add(request.expectation.outcome.values);
        }
    }

    let Coverage { passes, changes, .. } = coverage;
    println!("{steps} steps agreed, and {passes} builds passed. Values changed: {changes:#?}");
    assert!(passes * 2 > steps, "only {passes} of {steps} builds passed, so little was compared");
    let idle = Vec::from_iter(changes.iter().filter(|(_, times)| **times < 2));
    assert!(steps < LONG || idle.is_empty(), "seed {seed} hardly changed {idle:?}");
}

/// Runs `work` for every subject, each on a thread of its own.
fn at_once<T: Send>(subjects: &mut [Subject], work: impl Fn(&mut Subject) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(subjects.iter_mut().map(|it| scope.spawn(|| work(it))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn fresh(mut worker: Worker) -> Worker {
    worker.mode = WorkspaceMode::Fresh;
    worker
}
