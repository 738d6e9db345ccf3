//! Scheduling: which request goes next, to which worker, and which requests wait.

use std::time::Duration;

use toki_ledger::{Dispatch, Ledger, Policy, Session, SharedWorkerIndex};
use toki_model::{
    Code, Command, Digest, Execution, Fence, GitSource, Outcome, RequestId, RequestState::*, Role,
    Selector, Source, Start, WarmWorkspace, WorkspaceMode,
};
use toki_wire::{Base64, PackOffer, Submission, WorkerState};

use crate::fixture::*;

on_both!(
    subjects_take_turns_and_then_their_checkouts_and_stress_comes_last,
    a_turn_on_one_worker_costs_no_turn_on_another,
    a_request_that_waits_for_one_worker_buys_no_turns_on_another,
    a_request_that_any_worker_fits_is_not_held_back_by_its_subjects_others,
    every_position_is_the_place_in_which_that_request_is_served,
    a_request_goes_to_the_best_workspace_in_the_commit_that_admits_it,
    a_request_waits_for_a_warm_worker_until_that_costs_a_rebuild,
    a_request_gives_up_on_a_paused_warm_worker_before_it_expires,
    a_long_delay_queue_warms_another_worker_and_other_work_passes_it,
    a_check_does_not_wait_for_the_rebuild_time_of_a_test,
    a_queued_request_is_behind_the_runs_of_the_workers_that_it_fits,
    a_drained_worker_takes_nothing_anywhere_until_it_is_resumed,
);

/// Returns a submission of the tree with this number, on top of that commit, from that checkout.
fn run(tree: u8, commit: u8, checkout: &str) -> Submission {
    let object = |number: u8| format!("{number:040x}").parse().unwrap();
    let source = Source::Git(GitSource::new(object(tree), Some(object(commit)), true));
    let mut submitted = submission(|request| request.source = source);
    submitted.origin.checkout = Some(Digest::of(checkout.as_bytes()));
    Submission {
        pack: Some(PackOffer {
            digest: Digest::of(b""),
            base: None,
            bytes: Some(Base64(Vec::new())),
        }),
        ..submitted
    }
}

fn submit_as(f: &Fixture, subject: &str, submitted: &Submission) -> RequestId {
    accepted(
        f.ledger.admit(&subject.parse().unwrap(), submitted, &Default::default(), None).unwrap(),
    )
}

fn complete(f: &Fixture, worker: &Session, fence: &Fence, execution: Execution) {
    f.ledger.begin(worker, fence, toolchain_digest()).unwrap().unwrap();
    f.ledger.conclude(worker, fence, &Outcome::Finished(execution.into()), None).unwrap().unwrap();
}

/// Dispatches the next request to this worker and completes it.
fn serve(f: &Fixture, worker: &Session) -> Option<RequestId> {
    let Dispatch { assignment, .. } = f.ledger.dispatch(&idle(&[worker])).unwrap().pop()?;
    complete(f, worker, &assignment.grant, Execution::example());
    Some(assignment.id)
}

/// Returns the worker and request of each dispatch.
fn pairs(dispatches: Vec<Dispatch>) -> Vec<(String, RequestId)> {
    dispatches
        .into_iter()
        .map(|dispatches| (dispatches.session.worker.to_string(), dispatches.assignment.id))
        .collect()
}

fn subjects_take_turns_and_then_their_checkouts_and_stress_comes_last(f: &Fixture) {
    let worker = f.worker("big");
    let names = ["ada stress", "ada a", "ada a", "ada a", "ada b", "ada b", "bob c", "bob c"];
    let ids = names.map(|name| {
        let (subject, checkout) = name.split_once(' ').unwrap();
        let mut submitted = run(0, 0, checkout);
        submitted.request.low_priority = checkout == "stress";
        submit_as(f, subject, &submitted)
    });
    let served = std::iter::from_fn(|| serve(f, &worker));
    let order: Vec<_> = served.map(|id| ids.iter().position(|it| *it == id).unwrap()).collect();
    assert_eq!(order, [1, 6, 4, 7, 2, 5, 3, 0]);
}

/// Queues a request that only this worker can take.
fn submit_for(f: &Fixture, subject: &str, worker: &Session) -> RequestId {
    let selector = Some(Selector::Subject(worker.worker.subject()));
    submit_as(f, subject, &submission(|request| request.selector = selector))
}

fn a_turn_on_one_worker_costs_no_turn_on_another(f: &Fixture) {
    let (mac, linux) = (f.worker("mac"), f.worker("linux"));
    let [bobs, _, adas] = ["bob", "bob", "ada"].map(|subject| submit_for(f, subject, &mac));
    let served = [(); 2].map(|()| {
        let elsewhere = submit_for(f, "ada", &linux);
        assert_eq!(serve(f, &linux), Some(elsewhere));
        serve(f, &mac).unwrap()
    });
    assert_eq!(served, [bobs, adas]);
}

fn a_request_that_waits_for_one_worker_buys_no_turns_on_another(f: &Fixture) {
    let (mac, linux) = (f.worker("mac"), f.worker("linux"));
    submit_for(f, "ada", &mac);
    let [adas, bobs] = ["ada", "bob"].map(|subject| submit_for(f, subject, &linux));
    assert_eq!(serve(f, &linux), Some(adas));
    submit_for(f, "ada", &linux);
    assert_eq!(serve(f, &linux), Some(bobs));
}

fn a_request_that_any_worker_fits_is_not_held_back_by_its_subjects_others(f: &Fixture) {
    let (one, other) = (f.worker("one"), f.worker("other"));
    for worker in [&one, &other, &one, &other] {
        submit_for(f, "ada", worker);
    }
    let anywhere = f.queue();
    assert_eq!([&one, &other, &one].map(|worker| serve(f, worker))[2], Some(anywhere));
}

fn every_position_is_the_place_in_which_that_request_is_served(f: &Fixture) {
    let (worker, mut random) = (f.worker("big"), fastrand::Rng::with_seed(8));
    let (root, mut ids) = (identity("root", Role::Admin), Vec::new());
    for _ in 0..3 {
        for _ in 0..30 {
            let mut submitted = run(0, 0, &random.u8(..3).to_string());
            submitted.request.low_priority = random.u8(..5) == 0;
            ids.push(submit_as(f, ["ada", "bob", "eve"][random.usize(..3)], &submitted));
            let any = &ids[random.usize(..ids.len())];
            match (random.u8(..8), f.state(any)) {
                (0, _) => _ = serve(f, &worker),
                (1, _) => f.ledger.cancel(&root, any).unwrap(),
                (2 | 3, Cancelled) => {
                    _ = f.ledger.retry(&root, any, &f.retry_options(any)).unwrap()
                }
                (4, _) if f.dispatch(&worker).is_some() => f.skip(LEASE),
                _ => {}
            }
            f.ledger.renew(&worker, None).unwrap().unwrap();
            f.sweep();
        }
        let position = |id: RequestId| {
            (f.ledger.follow_state(&id, &Default::default()).unwrap().progress.position, id)
        };
        let mut told: Vec<_> = f.ledger.active().unwrap().into_iter().map(position).collect();
        told.sort();
        let served = (1..).map_while(|place| Some((Some(place), serve(f, &worker)?)));
        assert!(told.len() > 10);
        assert_eq!(served.collect::<Vec<_>>(), told);
    }
}

fn a_request_goes_to_the_best_workspace_in_the_commit_that_admits_it(f: &Fixture) {
    let kept = [
        ("cold", run(1, 1, "here")),
        ("project", run(2, 2, "there")),
        ("commit", run(3, 1, "there")),
        ("checkout", run(4, 2, "here")),
        ("source", run(1, 2, "there")),
    ];
    let workers = kept.each_ref().map(|(name, _)| f.worker(name));
    let index = idle(&workers.each_ref());
    for (name, last) in &kept[1..] {
        let warm = WarmWorkspace::ideal_for(&last.request, last.origin.checkout);
        index.lock().set_warm(&name.parse().unwrap(), Vec::from_iter(warm));
    }
    for (name, _) in kept.iter().rev() {
        let (admission, dispatches) = f
            .ledger
            .admit(&ada().subject, &run(1, 1, "here"), &Default::default(), Some(&index))
            .unwrap();
        assert_eq!(pairs(dispatches), [(name.to_string(), accepted((admission, Vec::new())))]);
    }
    let shown = f.ledger.workers().unwrap().remove(0).base.warm;
    assert_eq!(
        shown,
        Vec::from_iter(WarmWorkspace::ideal_for(&kept[0].1.request, kept[0].1.origin.checkout))
    );
}

/// Sets up a warm worker that has measured a rebuild at 40 s and a warm run at 3 s, and has just
/// been given another run. Also returns another coordinator's worker index, with only a cold
/// worker.
fn one_warm_and_busy(f: &Fixture) -> (Session, Fence, SharedWorkerIndex) {
    let (warm, cold) = (f.worker("warm"), f.worker("cold"));
    let next = || {
        f.submit(&run(0, 0, "here"));
        let (index, machine) = (idle(&[&warm]), warm.worker.subject());
        index.lock().set_warm(&machine, f.ledger.workspaces(&machine).unwrap());
        f.ledger.dispatch(&index).unwrap().remove(0).assignment.grant
    };
    for (start, took_ms) in [(Start::Empty, 43_000), (Start::Kept, 3000)] {
        let mut execution = Execution::example();
        (execution.details.start, execution.details.build_ms) = (Some(start), Some(took_ms - 1000));
        execution.containment.usage.wall_ms.value = Some(took_ms);
        complete(f, &warm, &next(), execution);
    }
    let fence = next();
    (warm, fence, idle(&[&cold]))
}

fn a_request_waits_for_a_warm_worker_until_that_costs_a_rebuild(f: &Fixture) {
    let (_, _, index) = one_warm_and_busy(f);
    let id = f.submit(&run(1, 0, "there"));
    // By then the run is 18 s overdue, and is expected to take as long again.
    f.skip(Duration::from_secs(21));
    assert_eq!(pairs(f.peer().dispatch(&index).unwrap()), []);
    f.skip(Duration::from_secs(1));
    assert_eq!(pairs(f.peer().dispatch(&index).unwrap()), [("cold".to_owned(), id)]);
}

fn a_request_gives_up_on_a_paused_warm_worker_before_it_expires(f: &Fixture) {
    let (warm, fence, index) = one_warm_and_busy(f);
    complete(f, &warm, &fence, Execution::example());
    let mut submitted = run(1, 0, "there");
    submitted.request.queue_timeout_ms = 10_000;
    let id = f.submit(&submitted);
    f.skip(Duration::from_secs(4));
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), []);
    f.skip(Duration::from_secs(1));
    f.sweep();
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), [("cold".to_owned(), id)]);
}

fn a_long_delay_queue_warms_another_worker_and_other_work_passes_it(f: &Fixture) {
    let (warm, fence, index) = one_warm_and_busy(f);
    let line = [1, 2, 3, 4].map(|tree| f.submit(&run(tree, 0, "there")));
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), []);

    let fresh = f.submit(&submission(|request| request.workspace = WorkspaceMode::Fresh));
    let spare = f.worker("spare");
    assert_eq!(pairs(f.ledger.dispatch(&idle(&[&spare])).unwrap()), [("spare".to_owned(), fresh)]);
    let fifth = f.submit(&run(5, 0, "there"));
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), [("cold".to_owned(), fifth)]);

    complete(f, &warm, &fence, Execution::example());
    let index = idle(&[&warm]);
    let machine = warm.worker.subject();
    index.lock().set_warm(&machine, f.ledger.workspaces(&machine).unwrap());
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), [("warm".to_owned(), line[0].clone())]);
}

fn a_check_does_not_wait_for_the_rebuild_time_of_a_test(f: &Fixture) {
    let (_, _, index) = one_warm_and_busy(f);
    f.submit(&run(1, 0, "there"));
    let mut check = run(1, 0, "there");
    check.request.command = Command::new("cargo", ["check"]);
    let check = f.submit(&check);
    assert_eq!(pairs(f.ledger.dispatch(&index).unwrap()), [("cold".to_owned(), check)]);
}

fn a_queued_request_is_behind_the_runs_of_the_workers_that_it_fits(f: &Fixture) {
    let (one, other) = (f.worker("one"), f.worker("other"));
    let (older, _) = f.begun(&other);
    f.skip(Duration::from_secs(2));
    let (newer, fence) = f.begun(&one);
    let anywhere = f.queue();
    let selector = Some(Selector::Subject(one.worker.subject()));
    let on_one = f.submit(&submission(|request| request.selector = selector));
    let behind =
        |id| Vec::from_iter(f.ledger.blockers(id).unwrap().into_iter().map(|it| it.request));
    assert_eq!(behind(&anywhere), [older.clone(), newer.clone()]);
    assert_eq!(behind(&on_one), [newer]);
    let first = f.ledger.blockers(&anywhere).unwrap().remove(0);
    assert_eq!((first.command.as_str(), first.running_ms / 1000), ("cargo test", 2));

    f.finish(&one, &fence);
    assert_eq!(behind(&anywhere), [older]);
}

fn a_drained_worker_takes_nothing_anywhere_until_it_is_resumed(f: &Fixture) {
    let (worker, name, peer) = (f.worker("big"), "big".parse().unwrap(), f.peer());
    let state = || f.ledger.workers().unwrap()[0].state;
    let (_, fence) = f.begun(&worker);
    f.repeated(|ledger| ledger.drain(&name));
    assert_eq!(state(), WorkerState::Draining);
    f.finish(&worker, &fence);

    let restarted = f.worker("big");
    let (id, index) = (f.queue(), idle(&[&restarted]));
    f.run_for(60, &[&restarted]);
    assert_eq!(pairs(peer.dispatch(&index).unwrap()), []);
    assert_eq!((f.state(&id), state()), (Queued, WorkerState::Drained));
    f.repeated(|ledger| ledger.resume(&name));
    assert_eq!(pairs(peer.dispatch(&index).unwrap()), [("big".to_owned(), id)]);

    f.ledger.enrol(&secret("ada"), &ada()).unwrap();
    for no_worker in ["ada", "bog"].map(|name| name.parse().unwrap()) {
        assert_eq!(code(f.ledger.drain(&no_worker)), Code::NotFound);
    }
}

/// The queue is long enough for positions to be counted from both ends.
#[test]
fn one_subjects_full_queue_leaves_room_for_others() {
    let mut f = Fixture::sqlite();
    let policy = Policy { max_queued_per_subject: 150, ..Policy::with_lease(LEASE) };
    f.ledger = Ledger::open(&toki_ledger::Location::Memory, policy, f.environment.clone()).unwrap();
    f.worker("big");
    let ids: Vec<_> = (0..150).map(|_| f.queue()).collect();
    let refusal =
        f.ledger.admit(&ada().subject, &submission(|_| ()), &Default::default(), None).unwrap_err();
    assert_eq!(refusal.code, Code::QueueFull);
    assert!(refusal.hint.contains("--max-queued-per-subject"), "{refusal}");

    let position = |id: &RequestId| {
        f.ledger.follow_state(id, &Default::default()).unwrap().progress.position.unwrap()
    };
    assert!(ids.iter().map(position).eq(1..=150));
    assert_eq!(position(&submit_as(&f, "bob", &submission(|_| ()))), 2);
    f.ledger.cancel(&ada(), &ids[0]).unwrap();
    assert_eq!(position(&f.queue()), 151);
}
