//! Tests of payloads and their delivery through the outbox.

use std::time::Duration;

use toki_model::{
    Code, EntryId, ExecutionPayload, Outcome, Problem, RequestState::*, Schema, TerminalPayload,
};

use crate::fixture::*;

on_both!(
    an_entry_is_delivered_byte_for_byte_until_it_is_acknowledged,
    a_selection_that_ends_without_a_result_exports_a_terminal,
    retrying_an_exported_request_makes_one_new_request,
);

fn an_entry_is_delivered_byte_for_byte_until_it_is_acknowledged(f: &Fixture) {
    let worker = f.worker("big");
    let ids = [(); 2].map(|()| {
        let (id, fence) = f.begun(&worker);
        assert_eq!(code(f.ledger.payload(&id)), Code::NoReceipt);
        f.finish(&worker, &fence);
        id
    });
    let published = ids.each_ref().map(|id| f.ledger.payload(id).unwrap());
    let receipt = ExecutionPayload::read(&published[0]).unwrap().receipt;
    assert_eq!(f.ledger.summary(&ids[0]).unwrap().result.receipt, Some(receipt));

    let peer = f.peer();
    let delivered = |limit| -> Vec<Vec<u8>> {
        peer.pending_outbox(limit).unwrap().iter().map(|entry| entry.payload.get().into()).collect()
    };
    f.ledger.cancel(&ada(), &ids[0]).unwrap();
    let first = EntryId::from(&ids[0]);
    let absent = EntryId::from_bits(u128::MAX);
    assert_eq!(code(f.ledger.acknowledge(&[first.clone(), absent])), Code::NotFound);
    assert_eq!((&delivered(9)[..], &delivered(1)[..]), (&published[..], &published[..1]));
    f.ledger.acknowledge(&[first.clone(), first]).unwrap();
    assert_eq!(delivered(9), published[1..]);
    assert_eq!(f.ledger.payload(&ids[0]).unwrap(), published[0]);
}

fn a_selection_that_ends_without_a_result_exports_a_terminal(f: &Fixture) {
    f.queue();
    f.submit(&submission(select));
    let worker = f.worker("big");
    f.ledger.cancel(&ada(), &f.submit(&submission(select))).unwrap();
    for outcome in [Outcome::Failed(Problem::internal("broken")), Outcome::Unknown] {
        f.submit(&submission(select));
        let fence = f.dispatch(&worker).unwrap();
        f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
        f.ledger.conclude(&worker, &fence, &outcome, None).unwrap().unwrap();
    }
    f.submit(&submission(select));
    f.skip(Duration::from_secs(3600));
    f.sweep();

    let states = f.ledger.pending_outbox(9).unwrap().into_iter().map(|entry| {
        let bytes = entry.payload.get().as_bytes();
        assert_eq!(entry.kind, Schema::Terminal);
        assert_eq!(code(ExecutionPayload::read(bytes)), Code::InvalidPayload);
        TerminalPayload::read(bytes).unwrap().state
    });
    assert_eq!(Vec::from_iter(states), [Refused, Cancelled, Failed, Expired]);
}

fn retrying_an_exported_request_makes_one_new_request(f: &Fixture) {
    let worker = f.worker("big");
    let (id, fence) = f.begun(&worker);
    f.finish(&worker, &fence);
    let retry = || f.ledger.retry(&ada(), &id, &f.retry_options(&id)).unwrap();
    let successor = retry();
    assert_eq!((f.state(&id), f.state(&successor)), (Completed, Queued));
    assert_eq!(retry(), successor);
}
