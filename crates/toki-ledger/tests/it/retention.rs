//! Garbage collection, alone and concurrently with other operations.

use std::{sync::mpsc, thread, time::Duration};

use toki_blob::ObjectName;
use toki_ledger::{BlobAddress, Budget, Ledger, LogSegment, Retention, SegmentBytes, Session};
use toki_model::{
    ChangedFile, Code, Digest, EntryId, Execution, GitSource, Outcome, RequestId, Source,
};
use toki_wire::{Base64, Collection, PackOffer, Submission};

use crate::fixture::*;

on_both!(
    a_source_outlives_its_budget_while_a_request_needs_it,
    a_pack_stays_while_a_kept_source_is_built_on_it,
    an_admission_that_races_a_collection_keeps_its_packs,
    a_blob_that_is_claimed_during_a_collection_stays,
    an_upload_waits_for_its_receipt_however_long_the_run,
    the_newest_logs_and_artefacts_that_fit_stay,
    a_pending_outbox_entry_keeps_its_request_and_idempotency_key,
    entries_of_an_unread_outbox_expire_until_it_is_first_read,
    two_collections_discard_each_object_once,
    one_coordinator_claims_a_periodic_task_in_each_interval,
);

const HOUR: Duration = Duration::from_secs(60 * 60);

fn keeping(age: Duration, bytes: u64) -> Retention {
    let budget = Budget { age, bytes };
    Retention {
        sources: budget,
        logs: budget,
        artifacts: budget,
        requests: budget,
        interval: HOUR,
        ..Retention::default()
    }
}

fn nothing() -> Retention {
    keeping(Duration::ZERO, 0)
}

/// Runs a collection, and also returns the objects that it discarded.
fn collect(ledger: &Ledger, retention: &Retention) -> (Collection, Vec<ObjectName>) {
    let mut discarded = Vec::new();
    let collection = ledger.collect(retention, false, &mut |name| {
        discarded.push(*name);
        Ok(())
    });
    (collection.unwrap(), discarded)
}

fn has(f: &Fixture, bytes: &[u8]) -> bool {
    let found = f.ledger.locate_blob(&Digest::of(bytes)).unwrap();
    matches!(found, BlobAddress::Inline(_) | BlobAddress::Object(_))
}

/// Returns a submission whose source's pack is the one byte `version`.
fn packed(version: u8, base: Option<u8>) -> Submission {
    let source =
        |version: u8| GitSource::new(format!("{version:040x}").parse().unwrap(), None, true);
    let (digest, bytes) = (Digest::of(&[version]), Some(Base64(vec![version])));
    let pack = Some(PackOffer { digest, base: base.map(|base| source(base).objects_key()), bytes });
    Submission { pack, ..submission(|request| request.source = Source::Git(source(version))) }
}

/// Returns an outcome with one changed file of these bytes.
fn outcome_with_file(file: &[u8]) -> Outcome {
    let (path, after) = ("file".parse().unwrap(), Some(Digest::of(file)));
    let changed_files = vec![ChangedFile { path, before: None, after, executable: false }];
    Outcome::Finished(Box::new(Execution { changed_files, ..Execution::example() }))
}

/// Runs a request to completion, with its log and one changed file stored as blobs.
pub(crate) fn run(f: &Fixture, worker: &Session, log: &[u8], file: &[u8]) -> RequestId {
    let (id, fence) = f.begun(worker);
    let log = LogSegment { offsets: 0..log.len() as u64, bytes: SegmentBytes::Blob(f.upload(log)) };
    f.upload(file);
    f.ledger.conclude(worker, &fence, &outcome_with_file(file), Some(&log)).unwrap().unwrap();
    id
}

fn a_source_outlives_its_budget_while_a_request_needs_it(f: &Fixture) {
    let worker = f.worker("big");
    let id = f.submit(&packed(0, None));
    let sources_only = Retention { sources: nothing().sources, ..Retention::default() };
    collect(&f.ledger, &sources_only);
    assert!(has(f, &[0]), "while it is queued");
    let fence = f.dispatch(&worker).unwrap();
    collect(&f.ledger, &sources_only);
    assert!(has(f, &[0]), "while it is leased");

    f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
    f.finish(&worker, &fence);
    collect(&f.ledger, &sources_only);
    assert_eq!(code(f.ledger.retry(&ada(), &id, &f.retry_options(&id))), Code::SourceExpired);
    assert_eq!(f.ledger.active(), Ok(vec![]));

    f.submit(&packed(0, None));
    f.ledger.retry(&ada(), &id, &f.retry_options(&id)).unwrap();
}

fn a_pack_stays_while_a_kept_source_is_built_on_it(f: &Fixture) {
    f.submit(&packed(0, None));
    f.submit(&packed(1, Some(0)));
    f.submit(&packed(2, Some(0)));
    f.skip(HOUR);
    f.submit(&packed(2, None));
    let sources = collect(&f.ledger, &keeping(HOUR, u64::MAX)).0.sources;
    assert_eq!((sources.kept.bytes, sources.deleted.count, sources.deleted.bytes), (2, 2, 1));
    assert_eq!([0, 1, 2].map(|version| has(f, &[version])), [true, false, true]);
}

fn an_admission_that_races_a_collection_keeps_its_packs(f: &Fixture) {
    f.submit(&packed(0, None));
    let (_worker, peer, now) = (f.worker("big"), f.peer(), f.now());
    let ((start, started), (end, ended)) = (mpsc::channel(), mpsc::channel());
    // Pause inside the admission, to give the collection time to finish unless a lock stops it.
    *f.environment.clock_hook.lock() = Some(Box::new(move || {
        start.send(()).unwrap();
        _ = ended.recv_timeout(Duration::from_millis(300));
        now
    }));
    thread::scope(|scope| {
        scope.spawn(move || {
            started.recv().unwrap();
            collect(&peer, &nothing());
            _ = end.send(());
        });
        f.submit(&packed(0, None));
    });
    assert!(has(f, &[0]));
}

fn a_blob_that_is_claimed_during_a_collection_stays(f: &Fixture) {
    // More blobs than one transaction deletes, so the last are still there when the first are gone.
    let mut blobs = Vec::from_iter((0..270_u32).map(u32::to_le_bytes));
    blobs.sort_by_key(|bytes| Digest::of(bytes));
    for bytes in &blobs {
        f.upload(bytes);
    }
    let [deleted, .., idle, uploaded, named] = blobs[..] else { unreachable!() };
    f.skip(HOUR * 2);

    let (worker, mut discarded) = (f.worker("big"), Vec::new());
    let mut meanwhile = |name: &ObjectName| {
        if discarded.is_empty() {
            f.upload(&deleted);
            f.upload(&uploaded);
            f.ledger
                .conclude(&worker, &f.begun(&worker).1, &outcome_with_file(&named), None)?
                .unwrap();
        }
        discarded.push(*name);
        Ok(())
    };
    f.ledger.collect(&Retention::default(), false, &mut meanwhile).unwrap();
    assert!(!has(f, &idle));
    for bytes in [deleted, uploaded, named] {
        let found = f.ledger.locate_blob(&Digest::of(&bytes)).unwrap();
        assert!(matches!(found, BlobAddress::Object(name) if !discarded.contains(&name)));
    }
}

fn an_upload_waits_for_its_receipt_however_long_the_run(f: &Fixture) {
    let worker = f.worker("big");
    run(f, &worker, b"log", b"file");
    let (_, grant) = f.begun(&worker);
    f.skip(TICK);
    f.upload(b"file");
    f.upload(b"given up");
    f.skip(HOUR * 3);
    let (fence, ..) = f.ledger.confirm(&worker, &grant).unwrap().unwrap();
    // This expires the earlier run's file, whose bytes are the same.
    collect(&f.ledger, &nothing());
    f.ledger.conclude(&worker, &fence, &outcome_with_file(b"file"), None).unwrap().unwrap();

    let (collection, _) = collect(&f.ledger, &keeping(HOUR, u64::MAX));
    assert_eq!((has(f, b"file"), has(f, b"given up")), (true, false));
    assert_eq!(collection.leftovers.count, 1);
}

fn the_newest_logs_and_artefacts_that_fit_stay(f: &Fixture) {
    let worker = f.worker("big");
    let old = run(f, &worker, b"old log", b"old file");
    f.skip(TICK);
    run(f, &worker, b"new log", b"new file");
    let tight = keeping(HOUR * 2, 10);
    assert_eq!(collect(&f.ledger, &tight).1, [], "their users have had no time to fetch them");

    f.skip(HOUR);
    let forecast = f.ledger.collect(&tight, true, &mut |_| unreachable!()).unwrap();
    let (collection, discarded) = collect(&f.ledger, &tight);
    assert_eq!(collection, Collection { dry_run: false, ..forecast });
    assert_eq!((discarded.len(), has(f, b"new log"), has(f, b"new file")), (2, true, true));
    assert_eq!(f.ledger.locate_blob(&Digest::of(b"old file")), Ok(BlobAddress::Expired));
    let attempt = f.ledger.summary(&old).unwrap().base.attempt.unwrap();
    assert_eq!(code(f.ledger.log_segment(&attempt, 0)), Code::LogExpired);

    f.skip(HOUR);
    assert_eq!(collect(&f.ledger, &tight).1.len(), 2);
}

fn a_pending_outbox_entry_keeps_its_request_and_idempotency_key(f: &Fixture) {
    let (worker, keyed) = (f.worker("big"), submission(|_| ()));
    let id = f.submit(&keyed);
    let fence = f.dispatch(&worker).unwrap();
    f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
    f.finish(&worker, &fence);
    let (payload, queued) = (f.ledger.payload(&id), f.queue());

    assert_eq!(collect(&f.ledger, &nothing()).0.held_by_outbox, 1);
    assert_eq!((f.pending(), f.ledger.payload(&id)), (1, payload));
    f.ledger.acknowledge(&[EntryId::from(&id)]).unwrap();
    collect(&f.ledger, &keeping(HOUR, 0));
    assert_eq!(f.submit(&keyed), id, "size alone frees no key within a day");

    assert_eq!(collect(&f.ledger, &nothing()).0.requests.deleted.count, 1);
    assert_eq!(code(f.ledger.summary(&id)), Code::NotFound);
    assert_eq!(f.ledger.active(), Ok(vec![queued]));
    assert_ne!(f.submit(&keyed), id);
}

fn entries_of_an_unread_outbox_expire_until_it_is_first_read(f: &Fixture) {
    f.ledger.expire_unread_outbox().unwrap();
    let worker = f.worker("big");
    let collected = |log: &[u8]| {
        run(f, &worker, log, b"file");
        let (collection, _) = collect(&f.ledger, &nothing());
        (collection.requests.deleted.count, collection.held_by_outbox)
    };
    assert_eq!(collected(b"first"), (1, 0));
    assert_eq!(f.pending(), 0);
    assert_eq!(collected(b"second"), (0, 1));
}

fn two_collections_discard_each_object_once(f: &Fixture) {
    let (worker, peer) = (f.worker("big"), f.peer());
    for number in 0..10 {
        let id = run(f, &worker, &[0, number], &[1, number]);
        f.ledger.acknowledge(&[EntryId::from(&id)]).unwrap();
    }
    let discarded = thread::scope(|scope| {
        [&f.ledger, &peer]
            .map(|ledger| scope.spawn(|| collect(ledger, &nothing()).1))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(discarded.concat().len(), 20);
    assert_eq!(collect(&f.ledger, &nothing()), Default::default());
}

fn one_coordinator_claims_a_periodic_task_in_each_interval(f: &Fixture) {
    let peer = f.peer();
    for _ in 0..2 {
        let turns =
            [&f.ledger, &peer].map(|ledger| ledger.claim_periodic_task("chore", HOUR).unwrap());
        assert_eq!(turns, [true, false]);
        f.skip(HOUR);
    }
}
