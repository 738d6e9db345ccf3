//! Tests of invites and credentials: redeeming, expiry, logging out and revoking.

use toki_model::{Code, Rejection, RequestState::*, Role};

use crate::fixture::*;

on_both!(
    an_invite_works_once_and_until_it_expires,
    a_subject_has_one_role_until_it_is_revoked,
    revoking_ends_invites_credentials_sessions_and_leases,
);

fn an_invite_works_once_and_until_it_expires(f: &Fixture) {
    let redeem = |invite, token| f.ledger.redeem(&redemption(invite, token));
    for invite in ["used", "left"] {
        assert_eq!(
            f.ledger.invite(&root(), &secret(invite), &invitation(&ada())),
            Ok(f.now() + LEASE)
        );
    }
    assert_eq!(code(redeem("guessed", "laptop")), Code::InvalidInvite);
    assert_eq!(code(f.ledger.authenticate(&secret("laptop"))), Code::Unauthenticated);
    f.skip(LEASE - TICK);
    assert_eq!(redeem("used", "laptop"), Ok(ada()));
    assert_eq!(code(redeem("used", "desktop")), Code::InviteUsed);
    f.skip(TICK);
    assert_eq!(code(redeem("left", "desktop")), Code::InviteExpired);
    assert_eq!(f.ledger.authenticate(&secret("laptop")), Ok(ada()));

    f.ledger.log_out(&secret("laptop")).unwrap();
    assert_eq!(code(redeem("used", "laptop")), Code::CredentialRevoked);
}

fn a_subject_has_one_role_until_it_is_revoked(f: &Fixture) {
    let admin = identity("ada", Role::Admin);
    assert_eq!(code(f.ledger.revoke(&root(), &admin.subject)), Code::NotFound);
    f.ledger.invite(&root(), &secret("early"), &invitation(&admin)).unwrap();
    f.ledger.enrol(&secret("laptop"), &ada()).unwrap();
    assert_eq!(
        code(f.ledger.invite(&root(), &secret("late"), &invitation(&admin))),
        Code::NameTaken
    );
    assert_eq!(code(f.ledger.redeem(&redemption("early", "x"))), Code::NameTaken);
    f.ledger.revoke(&root(), &admin.subject).unwrap();
    f.ledger.enrol(&secret("new"), &admin).unwrap();
    assert_eq!(code(f.ledger.authenticate(&secret("laptop"))), Code::CredentialRevoked);
}

fn revoking_ends_invites_credentials_sessions_and_leases(f: &Fixture) {
    let (worker, big) = (f.worker("big"), identity("big", Role::Worker));
    let (running, fence) = f.begun(&worker);
    let waiting = f.queue();
    f.ledger.invite(&root(), &secret("spare"), &invitation(&big)).unwrap();
    f.ledger.revoke(&root(), &big.subject).unwrap();

    assert_eq!(code(f.ledger.redeem(&redemption("spare", "x"))), Code::InviteExpired);
    assert_eq!(code(f.connect("big", &hello("big"))), Code::CredentialRevoked);
    assert_eq!(code(f.ledger.confirm(&worker, &fence)), Code::WorkerLost);
    assert_eq!(f.ledger.conclude(&worker, &fence, &finished(), None), Ok(Err(Rejection::Void)));
    assert_eq!(f.dispatch(&worker), None);
    f.sweep();
    assert_eq!((f.state(&running), f.state(&waiting)), (Indeterminate, Refused));
}
