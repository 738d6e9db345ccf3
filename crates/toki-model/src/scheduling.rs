//! Scheduling: which request runs next, and on which of the workers that could take it.
//!
//! [`FairQueue`] orders the requests. [`WorkerIndex`] finds the idle worker with the highest
//! [`Affinity`]. If that worker is cold, [`DelayQueue`] decides by [`RunCosts`] whether to wait for a
//! warm one.

mod affinity;
mod costs;
mod delay_queue;
mod fair_queue;
mod worker_index;

pub use self::{affinity::*, costs::*, delay_queue::*, fair_queue::*, worker_index::*};

#[cfg(test)]
mod example {
    use crate::{Command, FullRequirements, Request, Source};

    pub(super) fn requirements() -> FullRequirements {
        let source =
            Source::Git(crate::GitSource::new("a".repeat(40).parse().unwrap(), None, true));
        let command = Command::new("cargo", ["test"]);
        Request::new("shop".parse().unwrap(), source, command).admit().unwrap().into()
    }
}
