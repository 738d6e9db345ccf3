//! What happens when workers, clients and coordinators disconnect and return.

use std::time::Duration;

use toki_model::{Code, RequestState::*};
use toki_wire::{Submission, WorkerState};

use crate::fixture::*;

on_both!(
    a_second_process_gets_a_workers_name_only_after_the_first_times_out,
    only_a_workers_latest_connection_is_valid,
    a_request_is_refused_once_its_only_suitable_worker_has_left,
    a_queued_request_is_refused_when_its_worker_reconnects_without_the_toolchain,
    an_attached_request_is_cancelled_when_its_clients_heartbeats_stop,
    deadlines_are_extended_after_a_coordinators_absence,
);

/// Returns a submission that is cancelled if its client stops sending heartbeats.
fn attached_submission() -> Submission {
    Submission { attach: true, ..submission(|_| ()) }
}

fn states(f: &Fixture) -> Vec<WorkerState> {
    f.ledger.workers().unwrap().iter().map(|worker| worker.state).collect()
}

fn a_second_process_gets_a_workers_name_only_after_the_first_times_out(f: &Fixture) {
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
    let (id, fence) = f.begun(&old);
    let new = f.connect("big", &hello).unwrap();
    assert_eq!(code(f.ledger.renew(&old, None)), Code::WorkerLost);
    f.ledger.record_disconnect(&old).unwrap();
    f.ledger.close_session(&old).unwrap();
    assert_eq!((f.state(&id), states(f)), (Running, vec![WorkerState::Busy]));
    assert_eq!(f.ledger.confirm(&new, &fence).unwrap().unwrap().0, fence);
    f.finish(&new, &fence);
    f.queue();
    assert_eq!(f.dispatch(&old), None);
}

fn a_request_is_refused_once_its_only_suitable_worker_has_left(f: &Fixture) {
    f.sweep();
    let worker = f.worker("big");
    let waiting = f.queue();
    f.skip(TICK);
    f.ledger.record_disconnect(&worker).unwrap();
    assert_eq!(states(f), [WorkerState::Reconnecting]);
    f.run_for(3, &[]);
    assert_eq!((f.state(&waiting), f.state(&f.queue()), states(f)), (Queued, Refused, vec![]));
    f.run_for(LEASE.as_secs(), &[]);
    assert_eq!(f.ending(&waiting), (Refused, Code::RequiredPlatformUnavailable));
}

fn a_queued_request_is_refused_when_its_worker_reconnects_without_the_toolchain(f: &Fixture) {
    f.worker("big");
    let id = f.queue();
    let mut without_programs = hello("big");
    without_programs.profile.programs.clear();
    f.connect("big", &without_programs).unwrap();
    assert_eq!(f.ending(&id), (Refused, Code::ToolchainUnavailable));
}

fn an_attached_request_is_cancelled_when_its_clients_heartbeats_stop(f: &Fixture) {
    let worker = f.worker("big");
    let [silent, returned, detached_later] = [(); 3].map(|()| f.submit(&attached_submission()));
    let never_attached = f.queue();
    f.ledger.detach_client(&detached_later).unwrap();
    f.ledger.heartbeat(&ada(), &never_attached).unwrap();
    f.run_for(60, &[&worker]);
    assert_eq!(f.state(&silent), Queued);
    f.ledger.heartbeat(&ada(), &returned).unwrap();
    f.run_for(5, &[&worker]);
    assert_eq!(f.ending(&silent), (Cancelled, Code::ClientGone));
    assert_eq!([returned, detached_later, never_attached].map(|id| f.state(&id)), [Queued; 3]);
}

fn deadlines_are_extended_after_a_coordinators_absence(f: &Fixture) {
    let worker = f.worker("big");
    let id = f.submit(&attached_submission());
    f.sweep();
    f.skip(Duration::from_secs(600));
    f.run_for(LEASE.as_secs() - 1, &[]);
    assert_eq!((f.state(&id), f.state(&f.queue())), (Queued, Queued));
    f.run_for(30, &[&worker]);
    assert_eq!(f.state(&id), Queued);
    f.run_for(1, &[&worker]);
    assert_eq!(f.ending(&id), (Cancelled, Code::ClientGone));
}
