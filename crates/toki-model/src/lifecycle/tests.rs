use proptest::prelude::*;

use super::*;
use crate::Execution;

const LEASE: Duration = Duration::from_millis(100);

fn terms(lease: u128, holder: u128) -> LeaseTerms {
    LeaseTerms {
        id: LeaseId::from_bits(lease),
        holder: ProcessId::from_bits(holder),
        duration: LEASE,
    }
}

fn dispatched() -> (Lifecycle, Fence, ProcessId) {
    let mut lifecycle = Lifecycle::queued(Timestamp(10_000));
    let fence = lifecycle
        .dispatch(AttemptId::from_bits(1), "w".parse().unwrap(), terms(1, 1), Timestamp(0))
        .unwrap();
    (lifecycle, fence, ProcessId::from_bits(1))
}

fn begun() -> (Lifecycle, Fence, ProcessId) {
    let (mut lifecycle, fence, holder) = dispatched();
    assert_eq!(lifecycle.begin(&fence, &holder, Timestamp(1)), Ok(LeaseInstruction::Proceed));
    (lifecycle, fence, holder)
}

fn finished() -> Outcome {
    Outcome::Finished(Box::new(Execution::example()))
}

fn by_user() -> Problem {
    Problem::new(Code::CancelledByUser, "", "")
}

#[test]
fn a_lease_is_void_from_the_instant_of_its_deadline() {
    let (mut lifecycle, fence, holder) = begun();
    lifecycle.catch_up(Timestamp(99));
    assert_eq!(lifecycle.check(&fence, &holder), Ok(LeaseInstruction::Proceed));
    lifecycle.catch_up(Timestamp(100));
    assert_eq!(lifecycle.check(&fence, &holder), Err(Rejection::Void));
    assert_eq!(lifecycle.state, RequestState::Indeterminate);
}

#[test]
fn a_rewound_epoch_does_not_pass_without_its_lease_id() {
    let (lifecycle, fence, holder) = begun();
    assert_eq!(
        lifecycle.check(&Fence { lease: LeaseId::from_bits(9), ..fence }, &holder),
        Err(Rejection::Void)
    );
}

#[test]
fn a_confirming_lease_reports_but_never_begins() {
    let (mut lifecycle, grant, holder) = begun();
    lifecycle.catch_up(Timestamp(100));
    let (fence, _) = lifecycle.confirm(&grant, terms(2, 1), Timestamp(101)).unwrap();
    assert!(fence.epoch > grant.epoch);
    assert_eq!(lifecycle.begin(&fence, &holder, Timestamp(102)), Ok(LeaseInstruction::Stop));
    assert_eq!(
        lifecycle.conclude(&grant, &holder, &finished(), Timestamp(103)),
        Err(Rejection::Void)
    );
    assert_eq!(lifecycle.conclude(&fence, &holder, &finished(), Timestamp(103)), Ok(()));
    assert_eq!(lifecycle.state, RequestState::Completed);
}

#[test]
fn of_publish_and_cancel_the_first_wins() {
    let (mut lifecycle, fence, holder) = begun();
    let mut other_order = lifecycle.clone();

    lifecycle.cancel(by_user());
    lifecycle.conclude(&fence, &holder, &finished(), Timestamp(2)).unwrap();
    assert_eq!(lifecycle.state, RequestState::Cancelled);

    other_order.conclude(&fence, &holder, &finished(), Timestamp(2)).unwrap();
    other_order.cancel(by_user());
    assert_eq!(other_order.state, RequestState::Completed);
}

#[test]
fn a_retry_that_lost_to_a_publication_starts_nothing() {
    let (mut lifecycle, grant, holder) = begun();
    lifecycle.catch_up(Timestamp(100));
    let (fence, _) = lifecycle.confirm(&grant, terms(2, 1), Timestamp(101)).unwrap();
    lifecycle.conclude(&fence, &holder, &finished(), Timestamp(102)).unwrap();
    let seen = (RequestState::Indeterminate, Some(&grant.attempt));
    assert_eq!(lifecycle.retry(seen, true, LEASE, Timestamp(103)), Ok(Retry::Overtaken));
}

#[test]
fn attempts_that_never_begin_are_not_repeated_for_ever() {
    let (mut lifecycle, ..) = dispatched();
    for attempt in 2..=MAX_FALSE_STARTS.into() {
        lifecycle.orphan(Timestamp(0));
        lifecycle
            .dispatch(
                AttemptId::from_bits(attempt),
                "w".parse().unwrap(),
                terms(attempt, 1),
                Timestamp(0),
            )
            .unwrap();
    }
    lifecycle.orphan(Timestamp(0));
    assert_eq!(lifecycle.problem.map(|problem| problem.code), Some(Code::AttemptsExhausted));
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// Any writer presents any fence that was ever issued, in any order, on a clock that jumps.
    #[test]
    fn no_order_of_events_starts_a_command_twice_without_a_retry(
        steps in prop::collection::vec((0..9u8, any::<prop::sample::Index>(), 1..3u128, -40..90i64), 0..60),
    ) {
        let (mut lifecycle, first, _) = dispatched();
        let (mut fences, mut started, mut now) = (vec![first], std::collections::BTreeSet::new(), Timestamp(0));
        for (id, (step, pick, holder, elapsed)) in (2..).zip(steps) {
            now.0 += elapsed;
            lifecycle.catch_up(now);
            let (before, fence, writer) = (lifecycle.clone(), pick.get(&fences).clone(), ProcessId::from_bits(holder));
            match step {
                0 => fences.extend(lifecycle.dispatch(AttemptId::from_bits(id), "w".parse().unwrap(), terms(id, holder), now)),
                1 | 2 => if lifecycle.begin(&fence, &writer, now) == Ok(LeaseInstruction::Proceed) {
                    prop_assert_eq!(fence.epoch, before.epoch);
                    started.insert(fence.attempt);
                },
                3 => fences.extend(lifecycle.confirm(&fence, terms(id, holder), now).map(|(fence, _)| fence)),
                4 => if lifecycle.conclude(&fence, &writer, &finished(), now).is_ok() {
                    prop_assert_eq!(fence.epoch, before.epoch);
                },
                5 => drop(lifecycle.conclude(&fence, &writer, &Outcome::Unknown, now)),
                6 => lifecycle.cancel(by_user()),
                7 => lifecycle.orphan(now),
                _ => {
                    let exported = before.state == RequestState::Completed;
                    let _ = lifecycle.retry((before.state, Some(&fence.attempt)), exported, LEASE * 100, now);
                }
            }
            prop_assert!(started.len() <= 1 + lifecycle.retries as usize);
            prop_assert!(lifecycle.epoch >= before.epoch);
            prop_assert!(before.state != RequestState::Completed || lifecycle == before);
        }
    }
}
