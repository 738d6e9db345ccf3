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
    adapter::{Adapter, HookedCommand, TestCommand},
    hook::Driver,
    output::{Finder, Line, LineMatcher, plain},
    records::Records,
};

struct Nextest {
    /// Stops the line in which nextest mentions the runner.
    matcher: LineMatcher,
    /// Finds the `--config` in the command that nextest prints when the build fails.
    option: Finder,
    listener: Listener,

    announced: Option<Announced>,
    /// The user asked for each test to run many times.
    stress: bool,
    hooks: Hooks,
}

/// None if the command runs no tests.
pub(crate) fn prepare(run: &Run<'_>, cargo: &CargoInvocation) -> Option<TestCommand> {
    let args = cargo.args();
    if arguments::runs_nothing(args) {
        return None;
    }
    Some(hooks::prepare(run, cargo, Driver::Nextest, |hooks| {
        let option = ["--config", &hooks.config_file];
        let hooked_args = args.with_options(&option).words().to_vec();
        let adapter = Box::new(Nextest {
            option: Finder::new(format!(" {}", shell_words::join(option))),
            matcher: LineMatcher::new("info: "),
            listener: Listener::new(),
            announced: None,
            stress: args.has("--stress-count") || args.has("--stress-duration"),
            hooks,
        });
        Ok(HookedCommand { args: hooked_args, variables: Vec::new(), adapter })
    }))
}

impl Nextest {
    /// Filters the stderr that comes before the first test.
    fn filter_preamble(&mut self, bytes: &[u8], pass: &mut impl FnMut(&[u8])) {
        let traces = &mut self.hooks.stderr;
        self.option.strip(bytes, |bytes| {
            self.matcher.push(bytes, |passage| match passage {
                Line::Matching(line) if traces.names_default_runner(&plain(line)) => {}
                Line::Matching(bytes) | Line::Other(bytes) => traces.remove(bytes, pass),
            });
        });
    }

    fn end_preamble(&mut self, pass: &mut impl FnMut(&[u8])) {
        self.hooks.stderr.remove(&[self.matcher.release(), self.option.release()].concat(), pass);
    }
}

impl Adapter for Nextest {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| sink(stream, bytes);
        if stream == Stream::Stdout {
            return pass(bytes);
        }
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.announced.is_some() {
                self.hooks.stderr.remove(part, &mut pass);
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
        self.hooks.stderr.finish(&mut pass);

        let mut tries = Tries::new(self.stress, records);
        let read = self.hooks.journal.read(|entry| tries.take(entry));
        tries.finish(self.announced, exit);
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}
