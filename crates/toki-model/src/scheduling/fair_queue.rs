//! The order of the queue: subjects take turns, and in a subject's turns its checkouts do.
//!
//! The queue is divided into *shares*. Within one, requests go by *lap* and then by age, and a
//! checkout has at most one request in each lap. So the next request is found, and a new one put in
//! its place, without looking at the others.

use std::cmp::Ordering;

use crate::{Digest, Digester, Requirements, Subject, WorkerName, WorkerProfile};

/// All that one subject has queued with the same needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FairQueue {
    pub subject: Subject,
    pub needs: Requirements,
    pub queued: u64,
    /// When it came, or its subject was last served by a worker that fits it, on a counter that
    /// all shares have in common.
    pub turn: u64,
    /// When it came or was itself served, which decides between those of one subject.
    pub served: u64,
}

impl FairQueue {
    pub fn id(subject: &Subject, needs: &Requirements) -> Digest {
        let needs = serde_json::to_vec(needs).expect("needs have only string keys");
        Digester::new("toki.share/v1").field(subject.as_str()).field(needs).finish()
    }

    /// The lap of a new request, when the share has served up to `current` and the last queued
    /// request of the same checkout is in `previous`.
    pub fn lap(current: u64, previous: Option<u64>) -> u64 {
        current.max(previous.unwrap_or(0)) + 1
    }

    /// Which of the shares that an idle worker fits goes next: of the subject whose turn it is, the
    /// one that has gone unserved for longest.
    pub fn next<'a, K>(shares: impl Iterator<Item = (K, &'a Self)> + Clone) -> Option<K> {
        let (_, first) = shares.clone().min_by(|(_, one), (_, other)| one.precedence(other))?;
        let own = shares.filter(|(_, share)| share.has_turns_with(first));
        own.min_by_key(|(_, share)| share.served).map(|(key, _)| key)
    }

    /// The lesser share has its turn first.
    fn precedence(&self, other: &Self) -> Ordering {
        let rank = |share: &Self| (share.needs.low_priority, share.turn, share.served);
        rank(self).cmp(&rank(other)).then_with(|| self.subject.cmp(&other.subject))
    }

    /// Work of low priority does not use up its subject's turns for the rest.
    fn has_turns_with(&self, other: &Self) -> bool {
        self.subject == other.subject && self.needs.low_priority == other.needs.low_priority
    }

    /// Notes that a request of `served` has just gone to `worker`, in the new `turn`. A share that
    /// could not have had that worker keeps its place, or it might never reach a scarce one.
    pub fn pass(&mut self, served: &Self, worker: &WorkerName, profile: &WorkerProfile, turn: u64) {
        if self.has_turns_with(served) && self.needs.fits(worker, profile) {
            self.turn = turn;
        }
        if self.subject == served.subject && self.needs == served.needs {
            self.served = turn;
        }
    }

    /// The place, from 1, of this share's `nth` request among all that need the same of a worker.
    pub fn position<'a>(&self, nth: u64, shares: impl IntoIterator<Item = &'a Self>) -> u64 {
        let is_rival = |other: &&Self| {
            self.needs
                == Requirements { low_priority: self.needs.low_priority, ..other.needs.clone() }
        };
        let ahead = |other: &Self| match (other.needs.low_priority, self.needs.low_priority) {
            (false, true) => other.queued,
            (true, false) => 0,
            _ if other.precedence(self).is_le() => other.queued.min(nth),
            _ => other.queued.min(nth.saturating_sub(1)),
        };
        shares.into_iter().filter(is_rival).map(ahead).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_position_is_the_place_in_which_that_request_is_served(
            drawn in prop::collection::vec((1..6_u64, 0..4_u64, any::<bool>()), 1..6),
        ) {
            let share = |(number, (queued, turn, low_priority))| FairQueue {
                subject: format!("user{number}").parse().unwrap(),
                needs: Requirements { low_priority, ..crate::scheduling::example::needs() },
                queued,
                turn,
                served: turn,
            };
            let before: Vec<FairQueue> = drawn.into_iter().enumerate().map(share).collect();
            let mut shares = before.clone();
            let (worker, profile) = ("big".parse().unwrap(), WorkerProfile::example());
            for place in 1..=before.iter().map(|share| share.queued).sum::<u64>() {
                let waiting = shares.iter().enumerate().filter(|(_, share)| share.queued > 0);
                let next = FairQueue::next(waiting).unwrap();
                shares[next].queued -= 1;
                let nth = before[next].queued - shares[next].queued;
                prop_assert_eq!(before[next].position(nth, &before), place);
                for share in &mut shares {
                    share.pass(&before[next], &worker, &profile, 10 + place);
                }
            }
        }
    }
}
