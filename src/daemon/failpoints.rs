//! Fault injection for tests: kills this process when it logs the `step` named by `TOKI_KILL_AT`.

use std::fmt::Debug;

use rustix::process::{Signal, getpid, kill_process};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, layer::Context};

/// A tracing layer that sends SIGKILL to this process at the step with this name.
pub(super) struct Failpoint(String);

impl Failpoint {
    pub(super) fn from_environment() -> Option<Self> {
        std::env::var("TOKI_KILL_AT").ok().map(Self)
    }
}

impl<S: Subscriber> Layer<S> for Failpoint {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut &*self);
    }
}

impl Visit for &Failpoint {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "step" && value == self.0 {
            kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
