//! Idempotence: each write commits, reports a time-out, and is repeated.

use toki_ledger::{LogSegment, SegmentBytes};
use toki_model::{AttemptState, Code, EntryId, LeaseInstruction, Rejection, RequestState::*};
use toki_wire::Submission;

use crate::fixture::*;

on_both!(
    repeating_each_step_of_a_run_has_no_further_effect,
    a_repeated_cancel_or_retry_counts_once,
    a_credential_is_made_and_ended_once
);

fn repeating_each_step_of_a_run_has_no_further_effect(f: &Fixture) {
    f.worker("big");
    let (hello, submitted) = (hello("big"), submission(|_| ()));
    let worker = f.repeated(|ledger| ledger.open_session(&secret("big"), &hello));
    let id =
        accepted(f.repeated(|ledger| {
            ledger.admit(&ada().subject, &submitted, &Default::default(), None)
        }));
    assert_eq!(f.ledger.active(), Ok(vec![id.clone()]));

    assert_eq!(f.repeated(|ledger| dispatch(ledger, &worker)), None);
    let grant = f.ledger.pending_assignment(&worker).unwrap().unwrap().grant;
    assert_eq!(
        f.repeated(|ledger| ledger.begin(&worker, &grant, toolchain_digest())),
        Ok(LeaseInstruction::Proceed)
    );
    assert!(f.ledger.pending_assignment(&worker).unwrap().is_none());
    assert_eq!(
        f.repeated(|ledger| ledger.renew(&worker, Some(&grant))),
        Ok(LeaseInstruction::Proceed)
    );
    let segment = LogSegment { offsets: 0..2, bytes: SegmentBytes::Inline(b"ok".into()) };
    assert_eq!(f.repeated(|ledger| ledger.append_log(&worker, &grant, &segment)), Ok(2));

    f.repeated(|ledger| ledger.record_disconnect(&worker));
    f.skip(LEASE);
    f.repeated(|ledger| ledger.sweep(None));
    let (fence, _, stored) = f.repeated(|ledger| ledger.confirm(&worker, &grant)).unwrap();
    assert_eq!((fence.epoch, stored), (grant.epoch.next(), 2));
    let concluded = f.repeated(|ledger| ledger.conclude(&worker, &fence, &finished(), None));
    assert_eq!(concluded, Err(Rejection::Settled));
    assert_eq!((f.state(&id), f.pending()), (Completed, 1));
    assert_eq!(f.attempts(&id), [AttemptState::Finished]);

    f.repeated(|ledger| ledger.acknowledge(&[EntryId::from(&id)]));
    f.repeated(|ledger| ledger.close_session(&worker));
    assert_eq!((f.pending(), f.ledger.workers()), (0, Ok(vec![])));
}

fn a_repeated_cancel_or_retry_counts_once(f: &Fixture) {
    f.worker("big");
    for submitted in [submission(|_| ()), submission(select)] {
        let id = f.submit(&Submission { attach: true, ..submitted.clone() });
        f.repeated(|ledger| ledger.heartbeat(&ada(), &id));
        f.repeated(|ledger| ledger.detach_client(&id));
        f.repeated(|ledger| ledger.cancel(&ada(), &id));
        let options = f.retry_options(&id);
        let successor = f.repeated(|ledger| ledger.retry(&ada(), &id, &options));
        assert_eq!(successor == id, submitted.request.selection.is_none());
        assert_eq!(f.state(&successor), Queued);
    }
    assert_eq!((f.ledger.active().unwrap().len(), f.pending()), (2, 1));
}

fn a_credential_is_made_and_ended_once(f: &Fixture) {
    let authority = f.repeated(|ledger| ledger.authority(|| Ok(f.now().0.to_string())));
    assert_eq!(authority, (f.now().0 - 1).to_string());

    let (invite, laptop, desktop) = (secret("invite"), secret("laptop"), secret("desktop"));
    let expires_at = f.now() + LEASE;
    assert_eq!(
        f.repeated(|ledger| ledger.invite(&root(), &invite, &invitation(&ada()))),
        expires_at
    );
    assert_eq!(f.repeated(|ledger| ledger.redeem(&redemption("invite", "laptop"))), ada());
    f.repeated(|ledger| ledger.enrol(&desktop, &ada()));
    f.repeated(|ledger| ledger.log_out(&laptop));
    assert_eq!(f.ledger.authenticate(&desktop), Ok(ada()));
    f.repeated(|ledger| ledger.revoke(&root(), &ada().subject));
    assert_eq!(code(f.ledger.authenticate(&desktop)), Code::CredentialRevoked);
}
