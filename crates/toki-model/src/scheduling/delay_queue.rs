//! Delay scheduling: decides whether a request waits for a busy warm worker or goes to a cold one.

use std::time::Duration;

use super::RunCosts;
use crate::Timestamp;

/// How long before its queue time-out a request stops waiting, so that a sweep can still dispatch it.
const MARGIN: Duration = Duration::from_secs(1);

/// The requests of one project that wait for a warm worker although a cold one is idle.
#[derive(Clone, Debug)]
pub struct DelayQueue {
    /// How soon each warm worker will be free for a further request.
    free_in: Vec<Duration>,
    /// The sum of the expected waits of all requests in the queue.
    total: Duration,
}

impl DelayQueue {
    /// Creates an empty queue. `due` has an item for each warm worker that is not idle on this
    /// coordinator: when its run should end, if it has one. An overdue run is expected to go on for as
    /// long as it is already late.
    pub fn new(due: impl IntoIterator<Item = Option<Timestamp>>, now: Timestamp) -> Self {
        let remaining = |due: Timestamp| due.since(now).max(now.since(due));
        let free_in = due.into_iter().map(|due| due.map_or(Duration::ZERO, remaining)).collect();
        Self { free_in, total: Duration::ZERO }
    }

    /// Decides whether a request that has `waited` so long of its queue `timeout` should keep
    /// waiting, and if so adds it to the queue. `costs` are those of its kind of command.
    ///
    /// It waits while the sum of all waits is less than one rebuild. So no request waits longer than
    /// a rebuild takes, and a project that is busy enough warms another worker. Nor does a request
    /// wait for more than half its time-out, since a warm worker that looks free may have paused.
    pub fn try_keep_waiting(
        &mut self,
        costs: RunCosts,
        waited: Duration,
        timeout: Duration,
    ) -> bool {
        let Some(soonest) = self.free_in.iter_mut().min() else { return false };
        let total = self.total + waited + *soonest;
        let longest = (timeout / 2).min(timeout.saturating_sub(MARGIN));
        if total >= costs.rebuild_time() || waited + *soonest >= longest {
            return false;
        }
        (self.total, *soonest) = (total, *soonest + costs.run_time(true));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000);
    const HOUR: Duration = Duration::from_secs(3600);
    const MEASURED: RunCosts =
        RunCosts { cold_build_ms: Some(42_000), warm_build_ms: Some(2000), rest_ms: Some(1000) };

    fn seconds(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// Returns a queue whose warm workers are due in so many seconds.
    fn delay_queue(due_in: &[i64]) -> DelayQueue {
        DelayQueue::new(due_in.iter().map(|due| Some(Timestamp(NOW.0 + due * 1000))), NOW)
    }

    #[test]
    fn a_request_waits_only_while_that_beats_a_rebuild() {
        let try_keep_waiting = |costs, due_in, waited| {
            delay_queue(due_in).try_keep_waiting(costs, seconds(waited), HOUR)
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
            DelayQueue::new([None], NOW).try_keep_waiting(
                MEASURED,
                seconds(waited),
                seconds(timeout),
            )
        };
        assert!(try_keep_waiting(4, 10));
        assert!(!try_keep_waiting(5, 10));
        assert!(!try_keep_waiting(0, 1), "the next sweep might come too late");
    }

    #[test]
    fn a_long_queue_warms_another_worker() {
        let length = |due_in| {
            let mut queue = delay_queue(due_in);
            (0..).take_while(|_| queue.try_keep_waiting(MEASURED, Duration::ZERO, HOUR)).count()
        };
        assert_eq!((length(&[3]), length(&[3, 3])), (4, 6));
    }
}
