//! A sharded run is one request to its user, and its state follows from its members'.

use std::{thread, time::Duration};

use toki_ledger::{Budget, LogSegment, ObjectInventory, Retention, SegmentBytes, Session};
use toki_model::{
    Code, Durations, EntryId, Execution, Fence, FullProfile, FullReceipt, Member, Outcome,
    Partition, Request, RequestId, RequestOptions,
    RequestState::{self, *},
    Suite, TestOutcome, TestRecord, TestRun,
};
use toki_wire::{Cursor, Hello, Protocols};

use crate::fixture::*;

on_both!(
    a_group_builds_once_and_publishes_one_receipt,
    a_partition_follows_the_commands_last_run_before_and_after_it_is_indexed,
    a_retry_repeats_only_the_shard_that_was_lost,
    a_shard_does_not_expire_while_another_has_its_worker,
    a_follower_reads_each_members_log_in_turn,
    shards_that_end_together_end_their_group_once,
    a_restored_group_is_retried_as_a_new_one,
);

fn shard_profile() -> FullProfile {
    let mut profile = FullProfile::from(profile());
    profile.details.protocol = Some(Protocols::OURS.max);
    profile
}

fn worker(f: &Fixture, name: &str) -> Session {
    f.connect(name, &Hello { profile: shard_profile(), ..hello(name) }).unwrap()
}

/// Submits a run of two shards, and lets `builder` finish its build.
fn built_group(f: &Fixture, builder: &Session, adjust: impl FnOnce(&mut Request)) -> RequestId {
    let mut options = RequestOptions::default();
    options.shards = Some(2);
    let group =
        accepted(f.ledger.admit(&ada().subject, &submission(adjust), &options, None).unwrap());
    assert_eq!((f.state(&group), states(f, &group)), (Queued, vec![Queued]));
    f.finish(builder, &begin_next(f, builder));
    assert_eq!((f.state(&group), states(f, &group)), (Running, vec![Completed, Queued, Queued]));
    group
}

/// Gives the worker the next request, and begins it.
fn begin_next(f: &Fixture, worker: &Session) -> Fence {
    let workers = idle(&[worker]);
    workers.lock().set_profile(&worker.worker, shard_profile());
    let fence = f.ledger.dispatch(&workers).unwrap().pop().unwrap().assignment.grant;
    f.ledger.begin(worker, &fence, toolchain_digest()).unwrap().unwrap();
    fence
}

fn states(f: &Fixture, group: &RequestId) -> Vec<RequestState> {
    f.ledger.members(group).unwrap().iter().map(|(_, id)| f.state(id)).collect()
}

fn a_group_builds_once_and_publishes_one_receipt(f: &Fixture) {
    let big = worker(f, "big");
    let group = built_group(f, &big, select);
    f.finish(&big, &begin_next(f, &big));
    assert_eq!((f.state(&group), f.pending()), (Running, 0));
    f.finish(&big, &begin_next(f, &big));

    let members = f.ledger.members(&group).unwrap();
    let jobs = Vec::from_iter(members.iter().map(|(member, _)| *member));
    assert_eq!(jobs, [Member::Build, Member::Shard(1), Member::Shard(2)]);
    let receipt = FullReceipt::read(&f.ledger.payload(&group).unwrap()).unwrap();
    assert_eq!(receipt.details.shards, [members[1].1.clone(), members[2].1.clone()]);
    assert_eq!((f.ledger.list(&Default::default()).unwrap().len(), f.pending()), (1, 1));

    f.ledger.acknowledge(&[EntryId::from(&group)]).unwrap();
    f.skip(Duration::from_secs(2 * 24 * 60 * 60));
    let retention =
        Retention { requests: Budget { age: Duration::ZERO, bytes: 0 }, ..Retention::default() };
    f.ledger.collect(&retention, false, &mut |_| Ok(())).unwrap();
    for id in members.iter().map(|(_, id)| id).chain([&group]) {
        assert_eq!(code(f.ledger.summary(id)), Code::NotFound);
    }
}

fn a_partition_follows_the_commands_last_run_before_and_after_it_is_indexed(f: &Fixture) {
    let (big, mut execution) = (worker(f, "big"), Execution::example());
    let tests = vec![TestRecord::new("t", TestOutcome::Passed)];
    let suites = vec![Suite { name: "s".to_owned(), durations: Durations::Measured, tests }];
    execution.evidence.run = Some(TestRun { selected: 1, suites, ..TestRun::default() });
    let (_, fence) = f.begun(&big);
    f.ledger.conclude(&big, &fence, &Outcome::Finished(execution.into()), None).unwrap().unwrap();

    let is_balanced = |adjust: fn(&mut Request)| {
        let mut options = RequestOptions::default();
        options.shards = Some(2);
        let admitted = f.ledger.admit(&ada().subject, &submission(adjust), &options, None);
        let (_, member) = f.ledger.members(&accepted(admitted.unwrap())).unwrap().remove(0);
        f.ledger.suite_history(&member).unwrap().partition.unwrap() != Partition::new(2, true)
    };
    for when in ["before", "after"] {
        assert!(is_balanced(|_| ()), "{when}");
        assert!(!is_balanced(|it| it.command.args.push("--lib".to_owned())), "{when}");
        assert!(!is_balanced(|it| it.project = "other".parse().unwrap()), "{when}");
        f.ledger.index_receipts().unwrap();
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs PostgreSQL"]
fn a_poll_reports_each_change_to_a_followed_request_or_its_members_once() {
    let f = &Fixture::postgres();
    let (big, mut last) = (worker(f, "big"), toki_ledger::PolledRequests::default());
    let (alone, fence) = f.begun(&big);
    let group = built_group(f, &worker(f, "builder"), |_| ());
    let (peer, followed) = (f.peer(), [alone, group]);
    let mut poll = || {
        let changed = peer.poll_requests(&followed, &mut last).unwrap();
        followed.each_ref().map(|id| changed.contains(id))
    };
    let append = |fence| {
        let segment = LogSegment { offsets: 0..1, bytes: SegmentBytes::Inline(vec![0]) };
        f.ledger.append_log(&big, fence, &segment).unwrap().unwrap();
    };
    assert_eq!(poll(), [true, true], "a follower may have missed an earlier change");
    f.skip(TICK);
    f.ledger.renew(&big, Some(&fence)).unwrap().unwrap();
    assert_eq!(poll(), [false, false]);

    append(&fence);
    assert_eq!(poll(), [true, false]);
    f.ledger.cancel(&ada(), &followed[0]).unwrap();
    assert_eq!(poll(), [true, false]);
    f.finish(&big, &fence);
    assert_eq!(poll(), [true, false]);

    let shard = begin_next(f, &big);
    assert_eq!(poll(), [false, true]);
    append(&shard);
    assert_eq!(poll(), [false, true]);
    assert_eq!(poll(), [false, false]);
}

fn a_retry_repeats_only_the_shard_that_was_lost(f: &Fixture) {
    let (big, lost) = (worker(f, "big"), worker(f, "lost"));
    let group = built_group(f, &big, |_| ());
    let (first, _) = (begin_next(f, &big), begin_next(f, &lost));
    f.finish(&big, &first);
    f.run_for(2 * LEASE.as_secs(), &[&big]);
    assert_eq!(f.ending(&group), (Indeterminate, Code::LeaseExpired));
    assert!(f.ledger.summary(&group).unwrap().base.message.unwrap().starts_with("shard 2: "));

    let shard = f.ledger.members(&group).unwrap().pop().unwrap().1;
    assert_eq!(
        code(f.ledger.retry(&ada(), &shard, &f.retry_options(&shard))),
        Code::InvalidRequest
    );
    let seen = f.retry_options(&group);
    assert_eq!(f.repeated(|ledger| ledger.retry(&ada(), &group, &seen)), group);
    assert_eq!(states(f, &group), [Completed, Completed, Queued]);
    f.finish(&big, &begin_next(f, &big));
    assert_eq!((f.state(&group), f.attempts(&shard).len(), f.pending()), (Completed, 2, 1));
}

fn a_shard_does_not_expire_while_another_has_its_worker(f: &Fixture) {
    let big = worker(f, "big");
    let group = built_group(f, &big, |request| request.queue_timeout_ms = 3000);
    let first = begin_next(f, &big);
    f.run_for(10, &[&big]);
    f.finish(&big, &first);
    f.run_for(2, &[&big]);
    assert_eq!(states(f, &group), [Completed, Completed, Queued]);
    f.run_for(2, &[&big]);
    assert_eq!(f.ending(&group), (Expired, Code::QueueTimeout));
}

fn a_follower_reads_each_members_log_in_turn(f: &Fixture) {
    let (one, two) = (worker(f, "one"), worker(f, "two"));
    let group = built_group(f, &one, |_| ());
    let (first, second) = (begin_next(f, &one), begin_next(f, &two));
    let segment = LogSegment { offsets: 0..3, bytes: SegmentBytes::Inline(b"log".into()) };
    f.ledger.append_log(&two, &second, &segment).unwrap().unwrap();
    f.finish(&two, &second);

    let mut cursor = Cursor::default();
    let mut read = || loop {
        let state = f.ledger.follow_state(&group, &cursor).unwrap();
        (cursor.attempt, cursor.offset) = (state.progress.attempt, state.log_length);
        if !state.has_next_log {
            break (cursor.attempt.clone(), cursor.offset, state.settled);
        }
    };
    assert_eq!(read(), (Some(first.attempt.clone()), 0, false));
    f.finish(&one, &first);
    assert_eq!(read(), (Some(second.attempt), 3, true));
}

fn shards_that_end_together_end_their_group_once(f: &Fixture) {
    let workers = [worker(f, "one"), worker(f, "two")];
    let ledgers = [f.peer(), f.peer(), f.peer()];
    let mut options = RequestOptions::default();
    options.shards = Some(2);
    built_group(f, &workers[0], select);
    for round in 1..=20 {
        let group = f.ledger.list(&Default::default()).unwrap().remove(0).base.request;
        let fences = workers.each_ref().map(|worker| begin_next(f, worker));
        thread::scope(|scope| {
            for ((ledger, worker), fence) in ledgers.iter().zip(&workers).zip(&fences) {
                scope.spawn(move || ledger.conclude(worker, fence, &finished(), None).unwrap());
            }
            if round % 2 == 0 {
                ledgers[2].cancel(&ada(), &group).unwrap();
            }
        });
        assert!(f.state(&group) == Completed || round % 2 == 0 && f.state(&group) == Cancelled);
        assert_eq!(f.pending(), round);
        // Both machines are warm by now, so there is no build.
        f.ledger.admit(&ada().subject, &submission(select), &options, None).unwrap();
    }
}

fn a_restored_group_is_retried_as_a_new_one(f: &Fixture) {
    *f.environment.time.lock() = Some(toki_model::Timestamp(1));
    let big = worker(f, "big");
    let group = built_group(f, &big, select);
    begin_next(f, &big);
    assert_eq!(f.ledger.restore_in_place(&ObjectInventory::new()).unwrap().indeterminate, 1);
    assert_eq!(f.ending(&group), (Indeterminate, Code::LedgerRestored));
    assert_ne!(f.ledger.retry(&ada(), &group, &f.retry_options(&group)).unwrap(), group);
    f.ledger.cancel(&ada(), &group).unwrap();
    assert_eq!((states(f, &group), f.pending()), (vec![Completed, Cancelled, Cancelled], 0));
}
