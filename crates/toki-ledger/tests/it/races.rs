//! Concurrent writers, from several threads and two coordinators.

use std::{collections::BTreeSet, sync::Barrier, thread};

use toki_ledger::Ledger;
use toki_model::{Code, LeaseInstruction, Rejection, RequestState::*};

use crate::fixture::*;

on_both!(
    of_publish_cancel_and_retry_the_first_wins,
    a_renewal_that_races_completion_leaves_the_request_completed,
    simultaneous_submissions_share_their_key,
    each_request_and_each_worker_gets_one_lease,
    an_invite_and_the_authority_go_to_one_caller,
);

const ROUNDS: usize = 20;

/// Runs `racer` on `N` threads that start together, passing each its number and one of the two
/// handles.
fn race<T: Send, const N: usize>(
    handles: [&Ledger; 2],
    racer: impl Fn(&Ledger, usize) -> T + Sync,
) -> [T; N] {
    let (start, racer) = (&Barrier::new(N), &racer);
    thread::scope(|scope| {
        let threads = std::array::from_fn(|number| {
            scope.spawn(move || {
                start.wait();
                racer(handles[number % 2], number)
            })
        });
        threads.map(|thread| thread.join().unwrap())
    })
}

fn of_publish_cancel_and_retry_the_first_wins(f: &Fixture) {
    let (worker, peer) = (f.worker("big"), f.peer());
    let mut receipts = 0;
    for round in 0..ROUNDS {
        let (id, grant) = f.begun(&worker);
        f.skip(LEASE);
        let (fence, ..) = f.ledger.confirm(&worker, &grant).unwrap().unwrap();
        let options = f.retry_options(&id);
        let _: [(); 6] = race([&f.ledger, &peer], |ledger, number| match (number + round) % 3 {
            0 => _ = ledger.conclude(&worker, &fence, &finished(), None).unwrap(),
            1 => ledger.cancel(&ada(), &id).unwrap(),
            _ => assert_eq!(ledger.retry(&ada(), &id, &options).unwrap(), id),
        });
        // A retry that wins is then cancelled, so nothing is left to run.
        let published = f.ledger.payload(&id).is_ok();
        receipts += usize::from(published);
        assert_eq!(f.state(&id), if published { Completed } else { Cancelled });
        assert_eq!((f.pending(), f.attempts(&id).len()), (receipts, 1));
        assert_eq!(f.ledger.active(), Ok(vec![]));
    }
}

fn a_renewal_that_races_completion_leaves_the_request_completed(f: &Fixture) {
    let (worker, peer) = (f.worker("big"), f.peer());
    for round in 0..ROUNDS {
        let (id, fence) = f.begun(&worker);
        let _: [(); 3] = race([&f.ledger, &peer], |ledger, number| {
            if number == round % 3 {
                return ledger.conclude(&worker, &fence, &finished(), None).unwrap().unwrap();
            }
            let renewed = ledger.renew(&worker, Some(&fence)).unwrap();
            assert!(matches!(renewed, Ok(LeaseInstruction::Proceed) | Err(Rejection::Settled)));
        });
        assert_eq!(f.ledger.active(), Ok(vec![]));
        f.skip(LEASE);
        f.sweep();
        assert_eq!((f.state(&id), f.pending()), (Completed, round + 1));
    }
}

fn simultaneous_submissions_share_their_key(f: &Fixture) {
    let (_worker, peer) = (f.worker("big"), f.peer());
    for _ in 0..ROUNDS {
        let submitted = submission(|_| ());
        let ids: [_; 4] = race([&f.ledger, &peer], |ledger, _| {
            accepted(ledger.admit(&ada().subject, &submitted, &Default::default(), None).unwrap())
        });
        assert_eq!(BTreeSet::from(ids).len(), 1);
    }
    assert_eq!(f.ledger.active().unwrap().len(), ROUNDS);
}

fn each_request_and_each_worker_gets_one_lease(f: &Fixture) {
    let (workers, peer) = (["a", "b", "c"].map(|name| f.worker(name)), f.peer());
    let ids: Vec<_> = (0..workers.len() * 10).map(|_| f.queue()).collect();
    for _ in 0..10 {
        let leases: [_; 6] = race([&f.ledger, &peer], |ledger, number| {
            let worker = &workers[number / 2];
            dispatch(ledger, worker).unwrap().map(|fence| (worker, fence))
        });
        assert_eq!(leases.iter().flatten().count(), workers.len());
        for (worker, fence) in leases.iter().flatten() {
            f.ledger.begin(worker, fence, toolchain_digest()).unwrap().unwrap();
            f.finish(worker, fence);
        }
    }
    assert!(ids.iter().all(|id| (f.state(id), f.attempts(id).len()) == (Completed, 1)));
}

fn an_invite_and_the_authority_go_to_one_caller(f: &Fixture) {
    let handles = [&f.ledger, &f.peer()];
    let authorities: [_; 4] =
        race(handles, |ledger, number| ledger.authority(|| Ok(number.to_string())).unwrap());
    assert_eq!(BTreeSet::from(authorities).len(), 1);

    f.ledger.invite(&root(), &secret("invite"), &invitation(&ada())).unwrap();
    let redeemed: [_; 4] =
        race(handles, |ledger, number| ledger.redeem(&redemption("invite", &number.to_string())));
    let refusals = redeemed.into_iter().filter_map(Result::err).map(|problem| problem.code);
    assert_eq!(Vec::from_iter(refusals), vec![Code::InviteUsed; 3]);
}
