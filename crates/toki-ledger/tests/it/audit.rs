//! The audit trail, and the pools of workers that share an invite.

use toki_model::{Code, Role, Timestamp};
use toki_wire::{AuditQuery, InviteOptions, Redemption, Release};

use crate::fixture::*;

on_both!(
    each_action_is_recorded_once_however_often_it_is_repeated,
    a_pool_names_its_members_and_revoking_it_revokes_them
);

/// Returns the matching audit entries as `ACTOR ACTION TARGET`, oldest first.
fn trail(f: &Fixture, query: &AuditQuery) -> Vec<String> {
    let entries = f.ledger.audit(query).unwrap().into_iter().rev();
    let by = |by: Option<_>| by.as_ref().map_or("-".to_owned(), ToString::to_string);
    entries.map(|it| format!("{} {:?} {}", by(it.by), it.action, it.target)).collect()
}

fn each_action_is_recorded_once_however_often_it_is_repeated(f: &Fixture) {
    let (ci, big) = (identity("ci", Role::Ingest), identity("big", Role::Worker));
    f.worker("big");
    let id = f.queue();
    f.repeated(|ledger| ledger.invite(&root(), &secret("invite"), &invitation(&ada())));
    f.repeated(|ledger| ledger.redeem(&redemption("invite", "laptop")));
    f.repeated(|ledger| ledger.issue(&root(), &secret("ci"), &ci));
    assert_eq!(code(f.ledger.cancel(&identity("bob", Role::Client), &id)), Code::Forbidden);
    f.repeated(|ledger| ledger.cancel(&ada(), &id));
    f.repeated(|ledger| {
        ledger.record_release(&big.subject, &Release { at: Timestamp(1), removed: vec![] })
    });
    f.repeated(|ledger| ledger.log_out(&secret("laptop")));
    f.repeated(|ledger| ledger.revoke(&root(), &ci.subject));

    let cancel = format!("ada Cancel {id}");
    let all = ["- Token big", "root Invite ada", "ada Join ada", "root Token ci", &cancel];
    let all = [&all[..], &["big Release big", "ada Logout ada", "root Revoke ci"]].concat();
    assert_eq!(trail(f, &AuditQuery::default()), all);

    let newest = f.ledger.audit(&AuditQuery::default()).unwrap()[0].number;
    assert_eq!(
        trail(f, &AuditQuery { limit: Some(2), before: Some(newest), name: None }),
        all[5..7]
    );
    let hers = AuditQuery { name: Some(ada().subject), ..AuditQuery::default() };
    assert_eq!(trail(f, &hers), [all[1], all[2], all[4], all[6]]);
}

fn a_pool_names_its_members_and_revoking_it_revokes_them(f: &Fixture) {
    let options = InviteOptions { reusable: true, ..invitation(&identity("pool", Role::Worker)) };
    f.ledger.invite(&root(), &secret("invite"), &options).unwrap();
    let join = |replica: &str| {
        f.ledger
            .redeem(&Redemption { replica: replica.parse().ok(), ..redemption("invite", replica) })
    };
    for replica in ["a", "b", "a"] {
        assert_eq!(join(replica), Ok(identity(&format!("pool.{replica}"), Role::Worker)));
    }
    f.worker("pool.own");
    assert_eq!(code(join("own")), Code::NameTaken);
    assert_eq!(code(join("")), Code::InvalidRequest);
    assert_eq!(code(join(&"x".repeat(60))), Code::InvalidRequest);

    f.ledger.open_session(&secret("a"), &hello("a")).unwrap();
    f.ledger.revoke(&root(), &options.name).unwrap();
    assert_eq!(code(f.ledger.authenticate(&secret("b"))), Code::CredentialRevoked);
    assert_eq!(code(join("c")), Code::InviteExpired);
    let left: Vec<_> = f.ledger.workers().unwrap().iter().map(|it| it.name.to_string()).collect();
    assert_eq!(left, ["pool.own"]);
}
