//! A request's options go only to workers that know them.

use serde_json::Value;
use toki_ledger::Session;
use toki_model::{Code, FullProfile, RequestId, RequestOptions, RequestState};
use toki_wire::{Hello, Protocols, Submission};

use crate::fixture::*;

on_both!(
    a_request_with_options_waits_for_a_worker_that_knows_them,
    a_usual_test_variable_needs_no_newer_worker,
);

fn submit(f: &Fixture, submission: &Submission, options: &RequestOptions) -> RequestId {
    accepted(f.ledger.admit(&ada().subject, submission, options, None).unwrap())
}

/// Returns the JSON of the request that this worker is to run.
fn assigned(f: &Fixture, worker: &Session) -> Value {
    f.ledger.pending_assignment(worker).unwrap().unwrap().request.get().parse().unwrap()
}

fn a_request_with_options_waits_for_a_worker_that_knows_them(f: &Fixture) {
    let mut options = RequestOptions::default();
    options.keep.insert("cache".parse().unwrap());
    let old = f.worker("old");
    let id = submit(f, &submission(|_| ()), &options);
    assert_eq!(f.ending(&id), (RequestState::Refused, Code::VersionUnsupported));

    let mut profile = FullProfile::from(profile());
    profile.details.protocol = Some(Protocols::OURS.max);
    let new = f.connect("new", &Hello { profile: profile.clone(), ..hello("new") }).unwrap();
    f.ledger.retry(&ada(), &id, &f.retry_options(&id)).unwrap();
    assert_eq!(f.dispatch(&old), None);

    let workers = idle(&[&old, &new]);
    workers.lock().set_profile(&new.worker, profile);
    assert_eq!(f.ledger.dispatch(&workers).unwrap()[0].session, new);
    assert_eq!(assigned(f, &new)["options"]["keep"][0], "cache");
}

fn a_usual_test_variable_needs_no_newer_worker(f: &Fixture) {
    let mut options = RequestOptions::default();
    options.runtime_env.insert("BLESS".to_owned());
    let old = f.worker("old");
    let submitted = submission(|request| request.env = [("BLESS", "1")].into_iter().collect());
    let id = submit(f, &submitted, &options);
    assert_eq!(f.submit(&submitted), id, "it does not count for the idempotency key");
    f.dispatch(&old).unwrap();
    assert_eq!(assigned(f, &old), serde_json::to_value(&submitted.request).unwrap());
}
