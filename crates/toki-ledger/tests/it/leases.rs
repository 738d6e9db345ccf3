//! Expiry, fencing, confirmation, cancelling and retrying.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, SystemTime},
};

use toki_ledger::{LogSegment, SegmentBytes, Session};
use toki_model::{
    AttemptState, Code, Fence, LeaseId, LeaseInstruction, MAX_FALSE_STARTS, Outcome, Rejection,
    RequestState::*, Timestamp,
};

use crate::fixture::*;

on_both!(
    a_lease_is_void_from_the_instant_of_its_deadline,
    a_lease_that_expires_while_its_writer_waits_for_the_lock_is_void,
    a_fence_that_is_wrong_in_any_part_writes_nothing,
    only_an_attempt_that_never_began_is_requeued_and_only_up_to_a_limit,
    a_restarted_worker_confirms_under_a_new_epoch,
    a_retry_fences_out_the_attempt_that_it_replaces,
    a_cancelled_attempt_keeps_its_lease_until_it_has_stopped,
    an_outcome_that_is_no_longer_wanted_is_unknown,
    a_log_grows_without_gaps,
);

fn inline(start: u64, text: &str) -> LogSegment {
    LogSegment {
        offsets: start..start + text.len() as u64,
        bytes: SegmentBytes::Inline(text.into()),
    }
}

/// Asserts that every fenced write is rejected for this reason, and that nothing is stored.
#[track_caller]
fn assert_rejected(f: &Fixture, session: &Session, fence: &Fence, why: Rejection) {
    assert_eq!(f.ledger.begin(session, fence, toolchain_digest()), Ok(Err(why)));
    assert_eq!(f.ledger.renew(session, Some(fence)), Ok(Err(why)));
    assert_eq!(f.ledger.append_log(session, fence, &inline(0, "x")), Ok(Err(why)));
    assert_eq!(f.ledger.conclude(session, fence, &finished(), Some(&inline(0, "x"))), Ok(Err(why)));
    assert_eq!((f.pending(), f.ledger.log_segment(&fence.attempt, 0)), (0, Ok(None)));
}

fn a_lease_is_void_from_the_instant_of_its_deadline(f: &Fixture) {
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    f.skip(LEASE - TICK);
    assert_eq!(f.ledger.renew(&worker, Some(&fence)), Ok(Ok(LeaseInstruction::Proceed)));
    let renewed_at = f.now();
    f.skip(LEASE - TICK);
    assert_eq!(
        f.ledger.begin(&worker, &fence, toolchain_digest()),
        Ok(Ok(LeaseInstruction::Proceed))
    );
    f.skip(TICK);
    assert_rejected(f, &worker, &fence, Rejection::Void);
    assert_eq!(f.ending(&id), (Indeterminate, Code::LeaseExpired));

    *f.environment.time.lock() = Some(renewed_at);
    assert_rejected(f, &worker, &fence, Rejection::Void);
}

fn a_lease_that_expires_while_its_writer_waits_for_the_lock_is_void(f: &Fixture) {
    let peer = f.peer();
    // A lease that has one second left by the real clock.
    let past = SystemTime::now() + Duration::from_secs(1) - LEASE;
    *f.environment.time.lock() = Some(past.into());
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    *f.environment.time.lock() = None;

    // A writer that holds the row past the deadline, and does not itself see that it has passed.
    let (locked, is_locked) = mpsc::channel();
    *f.environment.clock_hook.lock() = Some(Box::new(move || {
        locked.send(()).unwrap();
        let expired = past + LEASE + TICK;
        thread::sleep(expired.duration_since(SystemTime::now()).unwrap_or_default());
        Timestamp::from(past)
    }));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(
                peer.begin(&worker, &fence, toolchain_digest()),
                Ok(Ok(LeaseInstruction::Proceed))
            )
        });
        is_locked.recv().unwrap();
        assert_eq!(f.ledger.conclude(&worker, &fence, &finished(), None), Ok(Err(Rejection::Void)));
    });
    assert_eq!((f.ending(&id), f.pending()), ((Indeterminate, Code::LeaseExpired), 0));
}

fn a_fence_that_is_wrong_in_any_part_writes_nothing(f: &Fixture) {
    let (worker, other) = (f.worker("big"), f.worker("other"));
    let (id, fence) = f.begun(&worker);
    let guessed = Fence { lease: LeaseId::from_bits(1), ..fence.clone() };
    assert_rejected(f, &worker, &guessed, Rejection::Void);
    assert_rejected(
        f,
        &worker,
        &Fence { epoch: fence.epoch.next(), ..fence.clone() },
        Rejection::Void,
    );
    assert_rejected(f, &other, &fence, Rejection::Void);
    assert_eq!(f.ledger.confirm(&other, &fence), Ok(Err(Rejection::Settled)));
    assert_eq!(f.ledger.confirm(&worker, &guessed), Ok(Err(Rejection::Settled)));
    f.finish(&worker, &fence);
    assert_eq!(f.state(&id), Completed);
}

fn only_an_attempt_that_never_began_is_requeued_and_only_up_to_a_limit(f: &Fixture) {
    let worker = f.worker("big");
    let id = f.queue();
    for epoch in 1..=MAX_FALSE_STARTS {
        let fence = f.dispatch(&worker).unwrap();
        assert_eq!(fence.epoch.0, epoch);
        f.skip(LEASE);
        assert_rejected(f, &worker, &fence, Rejection::Settled);
    }
    assert_eq!(f.ending(&id), (Failed, Code::AttemptsExhausted));

    let (id, _) = f.begun(&worker);
    f.skip(LEASE);
    f.sweep();
    assert_eq!((f.state(&id), f.dispatch(&worker)), (Indeterminate, None));
}

fn a_restarted_worker_confirms_under_a_new_epoch(f: &Fixture) {
    let dead = f.worker("big");
    let (id, grant) = f.begun(&dead);
    let worker = f.worker("big");
    assert_eq!(f.ending(&id), (Indeterminate, Code::WorkerLost));
    assert!(!f.ledger.follow_state(&id, &Default::default()).unwrap().settled);
    assert_eq!(code(f.ledger.confirm(&dead, &grant)), Code::WorkerLost);

    let (fence, ..) = f.ledger.confirm(&worker, &grant).unwrap().unwrap();
    assert!(fence.epoch > grant.epoch);
    assert_rejected(f, &worker, &grant, Rejection::Void);
    assert_eq!(f.ledger.begin(&worker, &fence, toolchain_digest()), Ok(Ok(LeaseInstruction::Stop)));
    f.finish(&worker, &fence);
    assert_eq!((f.state(&id), f.attempts(&id)), (Completed, vec![AttemptState::Finished]));
    assert!(f.ledger.follow_state(&id, &Default::default()).unwrap().settled);
}

fn a_retry_fences_out_the_attempt_that_it_replaces(f: &Fixture) {
    let (worker, other) = (f.worker("big"), f.worker("other"));
    let (id, old) = f.begun(&worker);
    assert_eq!(code(f.ledger.retry(&ada(), &id, &f.retry_options(&id))), Code::StillActive);
    f.skip(LEASE);
    f.sweep();
    let options = f.retry_options(&id);
    assert_eq!(f.ledger.retry(&ada(), &id, &options).as_ref(), Ok(&id));
    assert_rejected(f, &worker, &old, Rejection::Settled);
    assert_eq!(f.ledger.confirm(&worker, &old), Ok(Err(Rejection::Settled)));

    let new = f.dispatch(&other).unwrap();
    assert!(new.epoch > old.epoch);
    f.ledger.begin(&other, &new, toolchain_digest()).unwrap().unwrap();
    f.ledger.conclude(&other, &new, &Outcome::Unknown, None).unwrap().unwrap();
    f.ledger.retry(&ada(), &id, &options).unwrap();
    assert_eq!((f.state(&id), f.attempts(&id)), (Indeterminate, vec![AttemptState::Unknown; 2]));
}

fn a_cancelled_attempt_keeps_its_lease_until_it_has_stopped(f: &Fixture) {
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    f.ledger.cancel(&ada(), &id).unwrap();
    assert_eq!(f.ledger.stopping(), Ok(vec![(worker.worker.clone(), fence.attempt.clone())]));
    assert_eq!(f.ledger.renew(&worker, Some(&fence)), Ok(Ok(LeaseInstruction::Stop)));
    assert!(!f.ledger.follow_state(&id, &Default::default()).unwrap().settled);
    f.ledger.conclude(&worker, &fence, &Outcome::Stopped, None).unwrap().unwrap();
    assert_eq!(f.ending(&id), (Cancelled, Code::CancelledByUser));
    assert_eq!((f.attempts(&id), f.ledger.stopping()), (vec![AttemptState::Stopped], Ok(vec![])));
}

fn an_outcome_that_is_no_longer_wanted_is_unknown(f: &Fixture) {
    let worker = f.worker("big");
    for cancelled_first in [true, false] {
        let (id, grant) = f.begun(&worker);
        f.skip(if cancelled_first { TICK } else { LEASE });
        f.ledger.cancel(&ada(), &id).unwrap();
        f.skip(LEASE);
        assert_eq!(f.ledger.confirm(&worker, &grant), Ok(Err(Rejection::Settled)));
        assert_eq!((f.state(&id), f.attempts(&id)), (Cancelled, vec![AttemptState::Unknown]));
    }
}

fn a_log_grows_without_gaps(f: &Fixture) {
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    let blob = LogSegment { offsets: 2..9, bytes: SegmentBytes::Blob(f.upload(b"blob")) };
    let segments = [inline(0, "a\0c"), inline(4, "early"), inline(1, "\0"), blob.clone()];
    let lengths = segments.map(|new| f.ledger.append_log(&worker, &fence, &new).unwrap().unwrap());
    assert_eq!(lengths, [3, 3, 3, 9]);
    f.ledger.conclude(&worker, &fence, &finished(), Some(&inline(9, "z"))).unwrap().unwrap();
    let at = |offset| f.ledger.log_segment(&fence.attempt, offset).unwrap();
    assert_eq!(
        [2, 3, 9, 10].map(at),
        [Some(inline(0, "a\0c")), Some(blob), Some(inline(9, "z")), None]
    );
    assert_eq!(f.ledger.follow_state(&id, &Default::default()).unwrap().log_length, 10);
}
