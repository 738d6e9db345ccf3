//! Whether a request waits for a busy worker that has its project warm, or goes to a cold one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, millis};

/// The least time that a request has left when it stops waiting, in which a sweep must find it.
const MARGIN: Duration = Duration::from_secs(1);

/// What a project's runs have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Costs {
    /// How many crates a cold run compiles.
    pub crates: u32,
    pub cold_ms: Option<u64>,
    pub warm_ms: Option<u64>,
}

impl Costs {
    /// Takes a finished run into account. It was cold if it compiled nearly as much as any has,
    /// whatever its workspace held: a first `cargo -vV` warms nothing.
    ///
    /// A run that is much like the estimate leaves it alone, so most runs write nothing.
    pub fn learn(&mut self, compiled: u32, took: Duration) {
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

    /// How long a run is expected to take.
    pub fn run(&self, is_warm: bool) -> Duration {
        Duration::from_millis(if is_warm { self.warm_ms } else { self.cold_ms }.unwrap_or(0))
    }

    /// What a warm workspace saves; nothing until a cold run has been measured.
    pub fn rebuild(&self) -> Duration {
        self.run(false).saturating_sub(self.run(true))
    }
}

/// The requests of one project that are left waiting while a cold worker is idle.
#[derive(Clone, Debug)]
pub struct DelayQueue {
    costs: Costs,
    /// How soon each warm worker will be free for one more.
    free_in: Vec<Duration>,
    /// The waits of all who are in the line, added up.
    total: Duration,
}

impl DelayQueue {
    /// `due` has, for each warm worker that is not idle here, when its run should end, if it has
    /// one. A run that is overdue is expected to be as late again.
    pub fn new(
        costs: Costs,
        due: impl IntoIterator<Item = Option<Timestamp>>,
        now: Timestamp,
    ) -> Self {
        let remaining = |due: Timestamp| due.since(now).max(now.since(due));
        let free_in = due.into_iter().map(|due| due.map_or(Duration::ZERO, remaining)).collect();
        Self { costs, free_in, total: Duration::ZERO }
    }

    /// Whether a request that has `waited` so much of its `timeout` should wait on.
    ///
    /// It does while the whole line's waiting costs less than one rebuild. So none waits longer than
    /// a rebuild takes, and a project that is busy enough warms another worker. Nor does one
    /// wait for more than half its timeout: a warm worker that looks free may have paused.
    pub fn admits(&mut self, waited: Duration, timeout: Duration) -> bool {
        let Some(soonest) = self.free_in.iter_mut().min() else { return false };
        let total = self.total + waited + *soonest;
        let longest = (timeout / 2).min(timeout.saturating_sub(MARGIN));
        if total >= self.costs.rebuild() || waited + *soonest >= longest {
            return false;
        }
        (self.total, *soonest) = (total, *soonest + self.costs.run(true));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(1_000_000);
    const HOUR: Duration = Duration::from_secs(3600);
    const MEASURED: Costs = Costs { crates: 50, cold_ms: Some(43_000), warm_ms: Some(3000) };

    fn seconds(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    /// With warm workers that are due in so many seconds.
    fn line(costs: Costs, due_in: &[i64]) -> DelayQueue {
        DelayQueue::new(costs, due_in.iter().map(|due| Some(Timestamp(NOW.0 + due * 1000))), NOW)
    }

    #[test]
    fn a_run_is_cold_by_what_it_compiled() {
        let mut costs = Costs::default();
        for (compiled, took) in [(1, 1), (50, 43), (1, 3), (0, 3), (48, 45)] {
            costs.learn(compiled, seconds(took));
        }
        assert_eq!(costs, Costs { crates: 48, ..MEASURED });
        costs.learn(2, seconds(7));
        assert_eq!((costs.run(true), costs.rebuild()), (seconds(4), seconds(39)));
    }

    #[test]
    fn a_request_waits_only_while_that_beats_a_rebuild() {
        let admits = |costs, due_in, waited| line(costs, due_in).admits(seconds(waited), HOUR);
        assert!(admits(MEASURED, &[90, 39], 0));
        assert!(!admits(MEASURED, &[40], 0));
        assert!(!admits(MEASURED, &[1], 39));
        assert!(!admits(MEASURED, &[-20], 20), "the warm worker's run hangs");
        assert!(!admits(MEASURED, &[], 0));
        assert!(!admits(Costs::default(), &[0], 0), "nothing is known");
    }

    #[test]
    fn a_request_never_waits_itself_into_its_queue_timeout() {
        let admits = |waited, timeout| {
            DelayQueue::new(MEASURED, [None], NOW).admits(seconds(waited), seconds(timeout))
        };
        assert!(admits(4, 10));
        assert!(!admits(5, 10));
        assert!(!admits(0, 1), "the next sweep might come too late");
    }

    #[test]
    fn a_long_line_warms_another_worker() {
        let length = |due_in| {
            let mut line = line(MEASURED, due_in);
            (0..).take_while(|_| line.admits(Duration::ZERO, HOUR)).count()
        };
        assert_eq!((length(&[3]), length(&[3, 3])), (4, 6));
    }
}
