//! Decides which queued suite starts next.

use std::cmp::Reverse;

use toki_model::PastSuite;

/// The suites that wait and those that run, by their places in the queue.
pub(super) struct Schedule {
    /// In the order in which they should start.
    waiting: Vec<usize>,
    running: Vec<usize>,
    is_serial: Vec<bool>,
}

impl Schedule {
    /// Orders the suites, each given with whether it is serial: those that failed last time, and then
    /// the longest. One that has never run may be long, and the serial ones take as long as all of them.
    pub(super) fn new(suites: impl Iterator<Item = (bool, PastSuite)>) -> Self {
        let (is_serial, past): (Vec<_>, Vec<_>) = suites.unzip();
        let own = |place: usize| past[place].duration_ms.unwrap_or(u64::MAX);
        let serial = (0..past.len()).filter(|place| is_serial[*place]);
        let of_serial = serial.map(own).fold(0, u64::saturating_add);
        let mut waiting = Vec::from_iter(0..past.len());
        waiting.sort_by_key(|&place| {
            let duration = if is_serial[place] { of_serial } else { own(place) };
            (!past[place].has_failed, Reverse(duration))
        });
        Self { waiting, running: Vec::new(), is_serial }
    }

    /// Returns the suite to start now, if fewer than `limit` are running and one may.
    pub(super) fn start(&mut self, limit: usize) -> Option<usize> {
        let has_serial = self.running.iter().any(|place| self.is_serial[*place]);
        let next = self.waiting.iter().position(|place| !(has_serial && self.is_serial[*place]));
        let place = self.waiting.remove(next.filter(|_| self.running.len() < limit)?);
        self.running.push(place);
        Some(place)
    }

    pub(super) fn end(&mut self, place: usize) {
        self.running.retain(|running| *running != place);
    }

    /// Keeps the suites that are waiting from ever starting.
    pub(super) fn stop(&mut self) {
        self.waiting.clear();
    }

    /// Returns the only suite that has not ended, if it is running.
    pub(super) fn last(&self) -> Option<usize> {
        match self.running[..] {
            [only] if self.waiting.is_empty() => Some(only),
            _ => None,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index};

    use super::*;

    fn schedule(suites: &[(bool, bool, Option<u64>)]) -> Schedule {
        Schedule::new(suites.iter().map(|&(is_serial, has_failed, duration_ms)| {
            (is_serial, PastSuite { duration_ms, has_failed, ..PastSuite::default() })
        }))
    }

    #[test]
    fn a_failure_goes_first_and_then_the_longest() {
        let (serial, failed) = ((true, false, Some(40)), (false, true, Some(1)));
        let timed = |ms| (false, false, ms);
        let suites = [timed(Some(5)), serial, timed(Some(70)), failed, timed(None), serial];
        assert_eq!(schedule(&suites).waiting, [3, 4, 1, 5, 2, 0]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_suite_starts_once_and_no_two_serial_ones_overlap(
            suites in prop::collection::vec(any::<(bool, bool, Option<u64>)>(), 0..10),
            steps in prop::collection::vec((1..5_usize, any::<Index>()), 10),
        ) {
            let (mut schedule, mut started) = (schedule(&suites), Vec::new());
            for (limit, ending) in steps.into_iter().take(suites.len()) {
                while let Some(place) = schedule.start(limit) {
                    started.push(place);
                    prop_assert!(schedule.running.len() <= limit);
                }
                prop_assert!(schedule.running.iter().filter(|place| suites[**place].0).count() <= 1);
                schedule.end(*ending.get(&schedule.running));
            }
            started.sort_unstable();
            prop_assert!(schedule.is_done());
            prop_assert_eq!(started, Vec::from_iter(0..suites.len()));
        }
    }
}
