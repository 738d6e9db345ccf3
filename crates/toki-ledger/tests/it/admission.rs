//! Admitting, queueing, placing and finding requests.

use std::time::Duration;

use toki_ledger::Admission;
use toki_model::{
    Code, Command, Digest, GitSource, Outcome, Problem, RequestState::*, Role, Source,
};
use toki_wire::{ListQuery, PackOffer, Submission};

use crate::fixture::*;

on_both!(
    an_idempotency_key_identifies_one_request_of_one_subject,
    a_cancellation_names_its_author_unless_that_is_the_owner,
    a_full_queue_rejects_only_new_requests,
    a_request_expires_at_the_instant_of_its_queue_deadline,
    requests_are_listed_newest_first_and_found_by_prefix,
    a_chain_of_packs_starts_again_at_depth_32,
    packs_stay_in_their_project_until_one_is_found_corrupt,
);

fn a_cancellation_names_its_author_unless_that_is_the_owner(f: &Fixture) {
    f.worker("big");
    let message = |by| {
        let id = f.queue();
        f.ledger.cancel(&by, &id).unwrap();
        f.ledger.summary(&id).unwrap().base.message.unwrap()
    };
    assert_eq!(message(ada()), "cancelled");
    assert_eq!(message(identity("root", Role::Admin)), "cancelled by root");
}

fn an_idempotency_key_identifies_one_request_of_one_subject(f: &Fixture) {
    f.worker("big");
    let mut submitted = submission(|_| ());
    let id = f.submit(&submitted);
    submitted.origin.snapshot_ms = 9;
    assert_eq!(f.submit(&submitted), id);
    assert_ne!(
        accepted(
            f.ledger.admit(&"bob".parse().unwrap(), &submitted, &Default::default(), None).unwrap()
        ),
        id
    );
    submitted.request.command = Command::new("cargo", ["check"]);
    assert_eq!(
        code(f.ledger.admit(&ada().subject, &submitted, &Default::default(), None)),
        Code::IdempotencyConflict
    );
}

fn a_full_queue_rejects_only_new_requests(f: &Fixture) {
    f.worker("big");
    let submitted: Vec<_> = (0..f.ledger.policy().max_queued).map(|_| submission(|_| ())).collect();
    let ids: Vec<_> = submitted.iter().map(|submitted| f.submit(submitted)).collect();
    assert_eq!(
        code(f.ledger.admit(&ada().subject, &submission(|_| ()), &Default::default(), None)),
        Code::QueueFull
    );
    assert_eq!(f.submit(&submitted[7]), ids[7]);
    assert_eq!(
        f.ledger.follow_state(&ids[7], &Default::default()).unwrap().progress.position,
        Some(8)
    );
}

fn a_request_expires_at_the_instant_of_its_queue_deadline(f: &Fixture) {
    let worker = f.worker("big");
    let [swept, skipped, patient] = [1000, 1001, 1002]
        .map(|wait| f.submit(&submission(|request| request.queue_timeout_ms = wait)));
    f.skip(Duration::from_millis(999));
    f.sweep();
    assert_eq!(f.state(&swept), Queued);
    f.skip(TICK);
    f.sweep();
    assert_eq!(f.ending(&swept), (Expired, Code::QueueTimeout));
    f.skip(TICK);
    f.dispatch(&worker).unwrap();
    assert_eq!((f.state(&skipped), f.state(&patient)), (Expired, Running));
}

fn requests_are_listed_newest_first_and_found_by_prefix(f: &Fixture) {
    f.worker("big");
    let mut here = submission(|_| ());
    here.origin.checkout = Some(Digest::of(b"here"));
    let (old, new) = (f.submit(&here), f.queue());
    let root = identity("root", Role::Admin);
    assert_eq!(code(f.ledger.cancel(&identity("bob", Role::Client), &new)), Code::Forbidden);
    f.ledger.cancel(&root, &new).unwrap();

    let list = |limit, state, checkout| -> Vec<_> {
        let listed = f.ledger.list(&ListQuery { limit, state, checkout }).unwrap();
        listed.into_iter().map(|summary| summary.request.to_string()).collect()
    };
    assert_eq!(list(None, None, None), [new.as_str(), old.as_str()]);
    assert_eq!(list(Some(1), None, None), [new.as_str()]);
    assert_eq!(list(None, Some(Queued), None), [old.as_str()]);
    assert_eq!(list(None, None, here.origin.checkout), [old.as_str()]);
    assert!(list(None, Some(Cancelled), here.origin.checkout).is_empty());

    assert_eq!(f.ledger.resolve(&old.as_str()[4..20]), Ok(old));
    assert_eq!(code(f.ledger.resolve("req-")), Code::AmbiguousRequest);
    for absent in ["", "req-%", "\0", "0123456789abcdef"] {
        assert_eq!(code(f.ledger.resolve(absent)), Code::NotFound);
    }
}

fn source(version: u8) -> GitSource {
    GitSource::new(format!("{version:040x}").parse().unwrap(), None, true)
}

fn unpacked(version: u8) -> Submission {
    submission(|request| request.source = Source::Git(source(version)))
}

fn packed(version: u8, base: Option<u8>) -> Submission {
    let base = base.map(|base| source(base).objects_key());
    let pack = Some(PackOffer {
        digest: Digest::of(&[version]),
        base,
        bytes: Some(toki_wire::Base64(vec![version])),
    });
    Submission { pack, ..unpacked(version) }
}

/// Submits a request whose source is missing, and returns the bases that the ledger offers.
fn bases(f: &Fixture, submission: &Submission) -> Vec<GitSource> {
    match f.ledger.admit(&ada().subject, submission, &Default::default(), None).unwrap().0 {
        Admission::SourceMissing(bases) => bases,
        Admission::Accepted(_) => panic!("the source is not missing"),
    }
}

fn a_chain_of_packs_starts_again_at_depth_32(f: &Fixture) {
    assert_eq!(bases(f, &packed(1, Some(0))), []);
    for version in 0..32 {
        f.submit(&packed(version, version.checked_sub(1)));
    }
    assert_eq!(bases(f, &packed(32, Some(31)))[..2], [source(0), source(30)]);

    let worker = f.worker("big");
    let chain = |submission| {
        f.submit(&submission);
        let fence = f.dispatch(&worker).unwrap();
        let packs = f.ledger.pending_assignment(&worker).unwrap().unwrap().packs;
        f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
        f.finish(&worker, &fence);
        packs
    };
    assert_eq!(chain(unpacked(31)), Vec::from_iter((0..32).map(|version| Digest::of(&[version]))));
    assert_eq!(chain(packed(32, Some(0))), [Digest::of(&[0]), Digest::of(&[32])]);
}

fn packs_stay_in_their_project_until_one_is_found_corrupt(f: &Fixture) {
    let worker = f.worker("big");
    let id = f.submit(&packed(0, None));
    assert_eq!(bases(f, &unpacked(1)), [source(0)]);
    let mut elsewhere = unpacked(0);
    elsewhere.request.project = "bank".parse().unwrap();
    assert_eq!(bases(f, &elsewhere), []);

    let corrupt = Outcome::Failed(Problem::new(Code::SourceCorrupt, "a pack is damaged", ""));
    f.ledger.conclude(&worker, &f.dispatch(&worker).unwrap(), &corrupt, None).unwrap().unwrap();
    assert_eq!(f.ending(&id), (Failed, Code::SourceCorrupt));
    assert_eq!(bases(f, &unpacked(0)), []);
}
