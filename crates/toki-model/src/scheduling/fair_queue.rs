//! Fair queueing: subjects take turns, and within a subject's turns its checkouts take turns.
//!
//! There is one queue for each subject and set of requirements. Within a queue, requests are ordered
//! by *round* and then by age, and a checkout has at most one request in each round. So the next
//! request is found, and a new one inserted, without reading the others.

use std::cmp::Ordering;

use crate::{Digest, Digester, FullProfile, FullRequirements, Subject, WorkerName};

/// The queue of one subject's requests that have the same requirements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FairQueue {
    /// Who submitted the requests.
    pub subject: Subject,
    /// What each of them requires of a worker.
    pub requirements: FullRequirements,
    /// How many requests are waiting.
    pub queued: u64,
    /// The turn in which the queue was created, or its subject last got a worker that fits this queue.
    /// A *turn* is a value of a counter that all queues share and each dispatch advances. The subject
    /// with the lowest turn is next.
    pub turn: u64,
    /// The turn in which the queue was created or last had a request dispatched. It orders the queues
    /// of one subject.
    pub last_dispatch_turn: u64,
}

impl FairQueue {
    /// Returns the key under which the ledger stores the queue.
    pub fn id(subject: &Subject, requirements: &FullRequirements) -> Digest {
        let json = serde_json::to_vec(requirements).expect("requirements have only string keys");
        Digester::new("toki.share/v1").field(subject.as_str()).field(json).finish()
    }

    /// Returns the round of a new request, when the queue has served up to round `current` and the
    /// last queued request of the same checkout is in round `previous`.
    pub fn round(current: u64, previous: Option<u64>) -> u64 {
        current.max(previous.unwrap_or(0)) + 1
    }

    /// Chooses the next queue among those that an idle worker fits: of the subject whose turn it is,
    /// the queue that was served longest ago.
    pub fn next<'a, K>(queues: impl Iterator<Item = (K, &'a Self)> + Clone) -> Option<K> {
        let (_, first) = queues.clone().min_by(|(_, one), (_, other)| one.precedence(other))?;
        let own = queues.filter(|(_, queue)| queue.shares_turns_with(first));
        own.min_by_key(|(_, queue)| queue.last_dispatch_turn).map(|(key, _)| key)
    }

    /// Orders queues by whose turn comes first.
    fn precedence(&self, other: &Self) -> Ordering {
        let rank =
            |queue: &Self| (queue.requirements.low_priority, queue.turn, queue.last_dispatch_turn);
        rank(self).cmp(&rank(other)).then_with(|| self.subject.cmp(&other.subject))
    }

    /// Returns whether both queues use the same turns. Low-priority work has its own, so that it does
    /// not delay its subject's other work.
    fn shares_turns_with(&self, other: &Self) -> bool {
        self.subject == other.subject
            && self.requirements.low_priority == other.requirements.low_priority
    }

    /// Records that a request from the queue `dispatched_from` has gone to `worker` in the new `turn`. A
    /// queue that does not fit that worker keeps its turn, or it might never get a scarce worker.
    pub fn record_dispatch(
        &mut self,
        dispatched_from: &Self,
        worker: &WorkerName,
        profile: &FullProfile,
        turn: u64,
    ) {
        if self.shares_turns_with(dispatched_from) && self.requirements.fits(worker, profile) {
            self.turn = turn;
        }
        if self.subject == dispatched_from.subject
            && self.requirements == dispatched_from.requirements
        {
            self.last_dispatch_turn = turn;
        }
    }

    /// Returns the position, from 1, of this queue's `nth` request among all queued requests with the
    /// same requirements.
    pub fn position<'a>(&self, nth: u64, queues: impl IntoIterator<Item = &'a Self>) -> u64 {
        let competes = |other: &&Self| {
            let mut requirements = other.requirements.clone();
            requirements.low_priority = self.requirements.low_priority;
            requirements == self.requirements
        };
        let ahead = |other: &Self| match (
            other.requirements.low_priority,
            self.requirements.low_priority,
        ) {
            (false, true) => other.queued,
            (true, false) => 0,
            _ if other.precedence(self).is_le() => other.queued.min(nth),
            _ => other.queued.min(nth.saturating_sub(1)),
        };
        queues.into_iter().filter(competes).map(ahead).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Requirements, WorkerProfile};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn requests_are_served_in_the_order_of_their_positions(
            drawn in prop::collection::vec((1..6_u64, 0..4_u64, any::<bool>()), 1..6),
        ) {
            let queue = |(number, (queued, turn, low_priority))| FairQueue {
                subject: format!("user{number}").parse().unwrap(),
                requirements: Requirements { low_priority, ..crate::scheduling::example::requirements().base }.into(),
                queued,
                turn,
                last_dispatch_turn: turn,
            };
            let before: Vec<FairQueue> = drawn.into_iter().enumerate().map(queue).collect();
            let mut queues = before.clone();
            let (worker, profile) = ("big".parse().unwrap(), WorkerProfile::example().into());
            for position in 1..=before.iter().map(|queue| queue.queued).sum::<u64>() {
                let waiting = queues.iter().enumerate().filter(|(_, queue)| queue.queued > 0);
                let next = FairQueue::next(waiting).unwrap();
                queues[next].queued -= 1;
                let nth = before[next].queued - queues[next].queued;
                prop_assert_eq!(before[next].position(nth, &before), position);
                for queue in &mut queues {
                    queue.record_dispatch(&before[next], &worker, &profile, 10 + position);
                }
            }
        }
    }
}
