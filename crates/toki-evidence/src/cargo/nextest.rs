//! Collects from `cargo nextest run`.

mod tries;

use toki_model::{Exit, Stream};

use self::tries::{Announced, Tries};
use super::{arguments, hooks, traces::Traces};
use crate::{
    Run, Sink,
    collector::{Harness, Hooked, Prepared},
    helper::Driver,
    journal::Journal,
    output::{Gate, Lines, Passage, plain},
    records::Records,
};

struct Nextest {
    /// Stops the line in which nextest mentions the runner.
    gate: Gate,
    stderr: Lines,
    /// What nextest said before it started the first test, and so before a test could print.
    announced: Option<Announced>,
    /// The user asked for each test to run many times.
    stress: bool,
    traces: Traces,
    journal: Journal,
}

/// None if the command runs no tests.
pub(crate) fn prepare(run: &Run<'_>) -> Option<Prepared> {
    let args = &run.command.args;
    if arguments::runs_nothing(args) {
        return None;
    }
    Some(hooks::prepare(run, Driver::Nextest, |hooks| {
        let harness = Box::new(Nextest {
            gate: Gate::new("info: "),
            stderr: Lines::default(),
            announced: None,
            stress: arguments::split(args).0.iter().any(|arg| arg.starts_with("--stress-")),
            traces: hooks.traces,
            journal: hooks.journal,
        });
        let args = arguments::with_options(args, 2, &["--config", &hooks.config_file]);
        Ok(Hooked { args, variables: hooks.variables, harness })
    }))
}

impl Harness for Nextest {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let Self { gate, stderr, announced, traces, .. } = self;
        let mut pass = |bytes: &[u8]| sink(stream, bytes);
        if stream == Stream::Stdout {
            return pass(bytes);
        }
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if announced.is_some() {
                traces.remove(part, &mut pass);
                continue;
            }
            stderr.push(part, |line| *announced = Announced::parse(&plain(line)));
            gate.push(part, |passage| match passage {
                Passage::Stopped(line) if traces.names_default_runner(&plain(line)) => {}
                Passage::Stopped(bytes) | Passage::Flowing(bytes) => {
                    traces.remove(bytes, &mut pass)
                }
            });
        }
    }

    fn finish(mut self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| sink(Stream::Stderr, bytes);
        self.traces.remove(&self.gate.release(), &mut pass);
        self.traces.finish(&mut pass);

        let mut tries = Tries::new(self.stress, records);
        let read = self.journal.read(|entry| tries.take(entry));
        tries.finish(self.announced, exit);
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}
