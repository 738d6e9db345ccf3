//! What happens when workers, clients and coordinators disconnect and return.

use std::time::Duration;

use toki_model::{Code, RequestState::*};
use toki_wire::{Submission, WorkerState};

use crate::fixture::*;

on_both!(
    a_second_live_process_is_refused_and_a_dead_one_replaced,
    only_a_workers_latest_connection_is_valid,
    what_only_a_departed_worker_could_run_is_refused,
    what_a_worker_no_longer_offers_is_refused,
    a_run_is_cancelled_once_its_client_has_stayed_away,
    deadlines_are_extended_after_a_coordinators_absence,
);

fn attached() -> Submission {
    Submission { attach: true, ..submission(|_| ()) }
}

fn states(f: &Fixture) -> Vec<WorkerState> {
    f.ledger.workers().unwrap().iter().map(|worker| worker.state).collect()
}

fn a_second_live_process_is_refused_and_a_dead_one_replaced(f: &Fixture) {
    let (id, _) = f.begun(&f.worker("big"));
    assert_eq!(code(f.connect("big", &hello("elsewhere"))), Code::WorkerAlreadyConnected);
    assert_eq!((f.state(&id), states(f)), (Running, vec![WorkerState::Busy]));
    f.skip(LEASE);
    f.connect("big", &hello("elsewhere")).unwrap();
    assert_eq!((f.state(&id), states(f)), (Indeterminate, vec![WorkerState::Idle]));
}

fn only_a_workers_latest_connection_is_valid(f: &Fixture) {
    let hello = hello("big");
    let old = f.connect("big", &hello).unwrap();
    let (id, grant) = f.begun(&old);
    let new = f.connect("big", &hello).unwrap();
    assert_eq!(code(f.ledger.renew(&old, None)), Code::WorkerLost);
    f.ledger.detach(&old).unwrap();
    f.ledger.close_session(&old).unwrap();
    assert_eq!((f.state(&id), states(f)), (Running, vec![WorkerState::Busy]));
    assert_eq!(f.ledger.confirm(&new, &grant).unwrap().unwrap().0, grant);
    f.finish(&new, &grant);
    f.queue();
    assert_eq!(f.dispatch(&old), None);
}

fn what_only_a_departed_worker_could_run_is_refused(f: &Fixture) {
    f.sweep();
    let worker = f.worker("big");
    let waiting = f.queue();
    f.skip(TICK);
    f.ledger.detach(&worker).unwrap();
    assert_eq!(states(f), [WorkerState::Reconnecting]);
    f.run_for(3, &[]);
    assert_eq!((f.state(&waiting), f.state(&f.queue()), states(f)), (Queued, Refused, vec![]));
    f.run_for(LEASE.as_secs(), &[]);
    assert_eq!(f.ending(&waiting), (Refused, Code::RequiredPlatformUnavailable));
}

fn what_a_worker_no_longer_offers_is_refused(f: &Fixture) {
    f.worker("big");
    let id = f.queue();
    let mut poorer = hello("big");
    poorer.profile.programs.clear();
    f.connect("big", &poorer).unwrap();
    assert_eq!(f.ending(&id), (Refused, Code::ToolchainUnavailable));
}

fn a_run_is_cancelled_once_its_client_has_stayed_away(f: &Fixture) {
    let worker = f.worker("big");
    let [gone, back, dismissed] = [(); 3].map(|()| f.submit(&attached()));
    let detached = f.queue();
    f.ledger.detach_client(&dismissed).unwrap();
    f.ledger.heartbeat(&ada(), &detached).unwrap();
    f.run_for(60, &[&worker]);
    assert_eq!(f.state(&gone), Queued);
    f.ledger.heartbeat(&ada(), &back).unwrap();
    f.run_for(5, &[&worker]);
    assert_eq!(f.ending(&gone), (Cancelled, Code::ClientGone));
    assert_eq!([back, dismissed, detached].map(|id| f.state(&id)), [Queued; 3]);
}

fn deadlines_are_extended_after_a_coordinators_absence(f: &Fixture) {
    let worker = f.worker("big");
    let id = f.submit(&attached());
    f.sweep();
    f.skip(Duration::from_secs(600));
    f.run_for(LEASE.as_secs() - 1, &[]);
    assert_eq!((f.state(&id), f.state(&f.queue())), (Queued, Queued));
    f.run_for(30, &[&worker]);
    assert_eq!(f.state(&id), Queued);
    f.run_for(1, &[&worker]);
    assert_eq!(f.ending(&id), (Cancelled, Code::ClientGone));
}
