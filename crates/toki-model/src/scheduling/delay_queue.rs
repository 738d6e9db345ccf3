//! Delay scheduling: decides whether a request waits for a busy warm worker or goes to a cold one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, millis};

/// How long before its queue time-out a request stops waiting, so that a sweep can still dispatch it.
const MARGIN: Duration = Duration::from_secs(1);

/// Estimates of how long a project's runs take, learnt from finished ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunCosts {
    /// How many crates a cold run compiles.
    pub crates: u32,
    /// How long a cold run takes, in milliseconds, once one has been measured.
    pub cold_ms: Option<u64>,
    /// How long a warm run takes, in milliseconds, once one has been measured.
    pub warm_ms: Option<u64>,
}

impl RunCosts {
    /// Updates the estimates from a finished run. A run counts as cold if it compiled nearly as many
    /// crates as the last cold one, whatever its workspace held: a first `cargo -vV` warms nothing.
    ///
    /// A run that is close to the estimate leaves it unchanged, so most runs cause no write.
    pub fn update_from_run(&mut self, compiled: u32, took: Duration) {
        let took = millis(took);
        let is_cold = compiled > 0 && compiled >= self.crates - self.crates / 4;
        if is_cold && compiled / 2 > self.crates {
            self.cold_ms = None;
        }
        let estimate = if is_cold { &mut self.cold_ms } else { &mut self.warm_ms };
        *estimate = Some(match *estimate {
            Some(old) if old.abs_diff(took) <= (old / 4).max(100) => old,
            Some(old) => old - old / 4 + took / 4,
            None => took,
        });
        if is_cold {
            self.crates = compiled;
        }
    }

    /// Returns how long a run is expected to take, or zero if that is unknown.
    pub fn run_time(&self, is_warm: bool) -> Duration {
        Duration::from_millis(if is_warm { self.warm_ms } else { self.cold_ms }.unwrap_or(0))
    }

    /// Returns the time that a warm workspace saves, or zero until a cold run has been measured.
    pub fn rebuild_time(&self) -> Duration {
        self.run_time(false).saturating_sub(self.run_time(true))
    }
}

/// The requests of one project that wait for a warm worker although a cold one is idle.
#[derive(Clone, Debug)]
pub struct DelayQueue {
    costs: RunCosts,
    /// How soon each warm worker will be free for a further request.
    free_in: Vec<Duration>,
    /// The sum of the expected waits of all requests in the queue.
    total: Duration,
}

impl DelayQueue {
    /// Creates an empty queue. `due` has an item for each warm worker that is not idle on this
    /// coordinator: when its run should end, if it has one. An overdue run is expected to go on for as
    /// long as it is already late.
    pub fn new(
        costs: RunCosts,
        due: impl IntoIterator<Item = Option<Timestamp>>,
        now: Timestamp,
    ) -> Self {
        let remaining = |due: Timestamp| due.since(now).max(now.since(due));
        let free_in = due.into_iter().map(|due| due.map_or(Duration::ZERO, remaining)).collect();
        Self { costs, free_in, total: Duration::ZERO }
    }

    /// Decides whether a request that has `waited` so long of its queue `timeout` should keep
    /// waiting, and if so adds it to the queue.
    ///
    /// It waits while the sum of all waits is less than one rebuild. So no request waits longer than
    /// a rebuild takes, and a project that is busy enough warms another worker. Nor does a request
    /// wait for more than half its time-out, since a warm worker that looks free may have paused.
    pub fn try_keep_waiting(&mut self, waited: Duration, timeout: Duration) -> bool {
        let Some(soonest) = self.free_in.iter_mut().min() else { return false };
        let total = self.total + waited + *soonest;
        let longest = (timeout / 2).min(timeout.saturating_sub(MARGIN));
        if total >= self.costs.rebuild_time() || waited + *soonest >= longest {
            return false;
        }
        (self.total, *soonest) = (total, *soonest + self.costs.run_time(true));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000);
    const HOUR: Duration = Duration::from_secs(3600);
    const MEASURED: RunCosts = RunCosts { crates: 50, cold_ms: Some(43_000), warm_ms: Some(3000) };

    fn seconds(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// Returns a queue whose warm workers are due in so many seconds.
    fn delay_queue(costs: RunCosts, due_in: &[i64]) -> DelayQueue {
        DelayQueue::new(costs, due_in.iter().map(|due| Some(Timestamp(NOW.0 + due * 1000))), NOW)
    }

    #[test]
    fn a_run_counts_as_cold_by_the_number_of_crates_it_compiled() {
        let mut costs = RunCosts::default();
        for (compiled, took) in [(1, 1), (50, 43), (1, 3), (0, 3), (48, 45)] {
            costs.update_from_run(compiled, seconds(took));
        }
        assert_eq!(costs, RunCosts { crates: 48, ..MEASURED });
        costs.update_from_run(2, seconds(7));
        assert_eq!((costs.run_time(true), costs.rebuild_time()), (seconds(4), seconds(39)));
    }

    #[test]
    fn a_request_waits_only_while_that_beats_a_rebuild() {
        let try_keep_waiting = |costs, due_in, waited| {
            delay_queue(costs, due_in).try_keep_waiting(seconds(waited), HOUR)
        };
        assert!(try_keep_waiting(MEASURED, &[90, 39], 0));
        assert!(!try_keep_waiting(MEASURED, &[40], 0));
        assert!(!try_keep_waiting(MEASURED, &[1], 39));
        assert!(!try_keep_waiting(MEASURED, &[-20], 20), "the warm worker's run hangs");
        assert!(!try_keep_waiting(MEASURED, &[], 0));
        assert!(!try_keep_waiting(RunCosts::default(), &[0], 0), "nothing is known");
    }

    #[test]
    fn a_request_stops_waiting_well_before_its_queue_timeout() {
        let try_keep_waiting = |waited, timeout| {
            DelayQueue::new(MEASURED, [None], NOW)
                .try_keep_waiting(seconds(waited), seconds(timeout))
        };
        assert!(try_keep_waiting(4, 10));
        assert!(!try_keep_waiting(5, 10));
        assert!(!try_keep_waiting(0, 1), "the next sweep might come too late");
    }

    #[test]
    fn a_long_queue_warms_another_worker() {
        let length = |due_in| {
            let mut queue = delay_queue(MEASURED, due_in);
            (0..).take_while(|_| queue.try_keep_waiting(Duration::ZERO, HOUR)).count()
        };
        assert_eq!((length(&[3]), length(&[3, 3])), (4, 6));
    }
}
