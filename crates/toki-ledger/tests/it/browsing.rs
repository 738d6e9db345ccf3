//! Tests of the search of requests, the listing of the queue, and lost workers.

use std::{slice, time::Duration};

use toki_model::{Command, Execution, Exit, Outcome, RequestId, RequestState, Role};
use toki_wire::{RequestSearch, Submission, WaitReason};

use crate::fixture::*;

on_both!(
    a_search_matches_words_branches_and_failures_across_pages,
    an_overview_names_the_latest_retry_and_when_it_was_queued,
    the_queue_is_listed_in_the_order_of_dispatch,
    a_queued_request_says_what_it_waits_for,
    a_lost_worker_is_listed_apart_until_it_returns_or_an_hour_passes,
);

/// Returns what the search finds, reading it in pages of two.
fn found(f: &Fixture, mut search: RequestSearch) -> Vec<RequestId> {
    let mut ids = Vec::new();
    loop {
        let page = f.ledger.search(&RequestSearch { limit: Some(2), ..search.clone() }).unwrap();
        assert!(page.next.is_none() || page.requests.len() == 2);
        ids.extend(page.requests.into_iter().map(|it| it.summary.base.request));
        let Some(next) = page.next else { return ids };
        search.before = Some(next);
    }
}

fn a_search_matches_words_branches_and_failures_across_pages(f: &Fixture) {
    let worker = f.worker("big");
    let (failed, fence) = f.begun(&worker);
    let failure = Execution { exit: Exit::exited(101), ..Execution::example() };
    f.ledger
        .conclude(&worker, &fence, &Outcome::Finished(Box::new(failure)), None)
        .unwrap()
        .unwrap();
    let odd = submission(|it| it.command = Command::new("cargo", ["test", "Étude_100%"]));
    let origin = toki_wire::Origin { branch: "Fix/tax".parse().ok(), ..odd.origin.clone() };
    let odd = f.submit(&Submission { origin, ..odd });
    f.ledger.cancel(&ada(), &odd).unwrap();
    let check = f.submit(&submission(|it| it.command = Command::new("cargo", ["check"])));
    let fence = f.dispatch(&worker).unwrap();
    f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
    let success = Execution { evidence: Default::default(), ..Execution::example() };
    f.ledger
        .conclude(&worker, &fence, &Outcome::Finished(Box::new(success)), None)
        .unwrap()
        .unwrap();
    assert_eq!(f.ledger.summary(&check).unwrap().exit_status(), 0);
    let mut queued: Vec<_> = (0..5).map(|_| f.queue()).collect();
    queued.reverse();

    let all = RequestSearch::default;
    let text = |text: &str| found(f, RequestSearch { text: Some(text.to_owned()), ..all() });
    assert_eq!(found(f, RequestSearch { failed: true, ..all() }), slice::from_ref(&failed));
    assert_eq!(found(f, RequestSearch { state: Some(RequestState::Queued), ..all() }), queued);
    assert_eq!(
        found(f, RequestSearch { branch: "Fix/tax".parse().ok(), ..all() }),
        slice::from_ref(&odd)
    );
    assert_eq!(found(f, RequestSearch { branch: "Fix".parse().ok(), ..all() }), []);
    for words in ["éTUDE", "%", "_", "fix/ ADA shop"] {
        assert_eq!(text(words), slice::from_ref(&odd), "{words}");
    }
    assert_eq!(text(&failed.as_str()[..16]), [failed]);
    assert_eq!(text("AAAAAAA").len(), 8);
    for words in ["check fix", "' OR 1=1 --", "\0", "program"] {
        assert_eq!(text(words), [], "{words}");
    }
}

fn an_overview_names_the_latest_retry_and_when_it_was_queued(f: &Fixture) {
    let worker = f.worker("big");
    let (first, fence) = f.begun(&worker);
    f.finish(&worker, &fence);
    let retry = |id| f.ledger.retry(&ada(), id, &f.retry_options(id)).unwrap();
    let second = retry(&first);
    let fence = f.dispatch(&worker).unwrap();
    f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
    f.finish(&worker, &fence);
    let third = retry(&second);
    let links = |id| {
        let overview = f.ledger.overview(id).unwrap();
        (overview.retry_of, overview.latest_retry.map(|it| it.base.request))
    };
    assert_eq!(links(&first), (None, Some(third.clone())));
    assert_eq!(links(&third), (Some(second.clone()), None));

    f.ledger.cancel(&ada(), &third).unwrap();
    f.skip(TICK);
    assert_eq!(retry(&third), third);
    let listed = f.ledger.overview(&third).unwrap().request;
    assert_eq!((listed.summary.submitted_at + TICK, listed.queued_at), (f.now(), f.now()));
}

fn the_queue_is_listed_in_the_order_of_dispatch(f: &Fixture) {
    let worker = f.worker("big");
    for (name, checkout) in
        [("ada", 1), ("ada", 1), ("ada", 1), ("bo", 2), ("ada", 3), ("cy", 4), ("bo", 2)]
    {
        let mut submitted = submission(|_| ());
        submitted.origin.checkout = Some(toki_model::Digest::of(&[checkout]));
        let subject = identity(name, Role::Client).subject;
        accepted(f.ledger.admit(&subject, &submitted, &Default::default(), None).unwrap());
    }
    let (queue, front) = (f.ledger.queue(None).unwrap(), f.ledger.queue(Some(2)).unwrap());
    assert_eq!((front.total, &front.requests[..]), (7, &queue.requests[..2]));
    assert_eq!(queue.requests.len(), 7);
    for queued in queue.requests {
        let fence = f.dispatch(&worker).unwrap();
        assert_eq!(f.state(&queued.request.summary.request), RequestState::Running);
        f.ledger.begin(&worker, &fence, toolchain_digest()).unwrap().unwrap();
        f.finish(&worker, &fence);
    }
}

fn a_queued_request_says_what_it_waits_for(f: &Fixture) {
    let worker = f.worker("big");
    f.begun(&worker);
    f.queue();
    let wait = || {
        let wait = f.ledger.queue(None).unwrap().requests.remove(0).wait;
        (wait.reason, wait.workers)
    };
    let big = vec![worker.worker.clone()];
    assert_eq!(wait(), (WaitReason::Busy, big.clone()));
    let cold = f.worker("cold");
    assert_eq!(wait(), (WaitReason::Warm, big.clone()));
    f.ledger.close_session(&cold).unwrap();
    f.ledger.drain(&worker.worker.subject()).unwrap();
    assert_eq!(wait(), (WaitReason::Drained, big));
    f.ledger.record_disconnect(&worker).unwrap();
    assert_eq!(wait(), (WaitReason::Disconnected, vec![]));
}

fn a_lost_worker_is_listed_apart_until_it_returns_or_an_hour_passes(f: &Fixture) {
    let [frozen, killed, left, _revoked, _silent] =
        ["frozen", "killed", "left", "revoked", "silent"].map(|name| f.worker(name));
    let lost =
        || Vec::from_iter(f.ledger.lost_workers().unwrap().iter().map(|it| it.name.to_string()));
    f.ledger.record_disconnect(&killed).unwrap();
    f.ledger.close_session(&left).unwrap();
    f.run_for(LEASE.as_secs() + 1, &[]);
    assert_eq!(lost(), ["frozen", "killed", "revoked", "silent"]);
    assert_eq!(f.ledger.workers(), Ok(vec![]));

    _ = f.ledger.renew(&frozen, None).unwrap();
    f.worker("killed");
    f.ledger.revoke(&root(), &"revoked".parse().unwrap()).unwrap();
    assert_eq!(lost(), ["silent"]);
    f.skip(Duration::from_secs(60 * 60));
    assert_eq!(lost(), [""; 0]);
}
