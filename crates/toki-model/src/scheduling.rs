//! Which request goes next, and to which of the workers that could take it.
//!
//! [`FairQueue`] orders the queue. [`WorkerIndex`] finds the idle worker of the greatest [`Affinity`], and if
//! that one is cold, [`DelayQueue`] says whether to wait for a warm one.

mod affinity;
mod delay_queue;
mod fair_queue;
mod worker_index;

pub use self::{affinity::*, delay_queue::*, fair_queue::*, worker_index::*};

#[cfg(test)]
mod example {
    use crate::{Command, Request, Requirements, Source};

    pub(super) fn needs() -> Requirements {
        let source =
            Source::Git(crate::GitSource::new("a".repeat(40).parse().unwrap(), None, true));
        let command = Command::new("cargo", ["test"]);
        Request::new("shop".parse().unwrap(), source, command).admit().unwrap()
    }
}
