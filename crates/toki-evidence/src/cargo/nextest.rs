//! Collects from `cargo nextest run`.

mod announcement;
mod tries;

use toki_cargo::CargoInvocation;
use toki_model::{Exit, Stream};

use self::{
    announcement::{Announced, Listener},
    tries::Tries,
};
use super::{
    arguments,
    hooks::{self, Hooks},
};
use crate::{
    Run, Sink,
    collector::{Harness, Hooked, Prepared},
    helper::Driver,
    output::{Gate, Passage, Seeker, plain},
    records::Records,
};

struct Nextest {
    /// Stops the line in which nextest mentions the runner.
    gate: Gate,
    /// Finds the `--config` in the command that nextest prints when the build fails.
    option: Seeker,
    listener: Listener,

    announced: Option<Announced>,
    /// The user asked for each test to run many times.
    stress: bool,
    hooks: Hooks,
}

/// None if the command runs no tests.
pub(crate) fn prepare(run: &Run<'_>, cargo: &CargoInvocation) -> Option<Prepared> {
    let args = cargo.args();
    if arguments::runs_nothing(args) {
        return None;
    }
    Some(hooks::prepare(run, cargo, Driver::Nextest, |hooks| {
        let option = ["--config", &hooks.config_file];
        let hooked_args = args.with_options(&option).words().to_vec();
        let harness = Box::new(Nextest {
            option: Seeker::new(format!(" {}", shell_words::join(option))),
            gate: Gate::new("info: "),
            listener: Listener::new(),
            announced: None,
            stress: args.has("--stress-count") || args.has("--stress-duration"),
            hooks,
        });
        Ok(Hooked { args: hooked_args, variables: Vec::new(), harness })
    }))
}

impl Nextest {
    /// Filters the stderr that comes before the first test.
    fn filter_preamble(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        let traces = &mut self.hooks.traces;
        self.option.strip(bytes, |bytes| {
            self.gate.push(bytes, |passage| match passage {
                Passage::Stopped(line) if traces.names_default_runner(&plain(line)) => {}
                Passage::Stopped(bytes) | Passage::Flowing(bytes) => traces.remove(bytes, pass),
            });
        });
    }

    fn end_preamble(&mut self, pass: &mut impl FnMut(&[u8])) {
        self.hooks.traces.remove(&[self.gate.release(), self.option.release()].concat(), pass);
    }
}

impl Harness for Nextest {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| sink(stream, bytes);
        if stream == Stream::Stdout {
            return pass(bytes);
        }
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.announced.is_some() {
                self.hooks.traces.remove(part, &mut pass);
            } else {
                self.filter_preamble(part, &mut pass);
                self.announced = self.listener.hear(part);
                if self.announced.is_some() {
                    self.end_preamble(&mut pass);
                }
            }
        }
    }

    fn finish(mut self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| sink(Stream::Stderr, bytes);
        self.end_preamble(&mut pass);
        self.hooks.traces.finish(&mut pass);

        let mut tries = Tries::new(self.stress, records);
        let read = self.hooks.journal.read(|entry| tries.take(entry));
        tries.finish(self.announced, exit);
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}
