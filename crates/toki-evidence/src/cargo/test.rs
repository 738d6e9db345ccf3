//! Collects from `cargo test`.

mod binaries;
mod build;
mod reports;
mod suite_run;

use toki_cargo::{CargoArgs, CargoInvocation, PackageSelection};
use toki_model::{Exit, Stream};

use self::{
    binaries::Binaries,
    build::{Build, Built},
    reports::Reports,
};
use super::{
    arguments,
    hooks::{self, Hooks},
};
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    hook::{Messages, PendingIndex},
    libtest::{Arguments, Failures},
    output::Redactor,
    records::Records,
};

/// The adapter for `cargo test`.
struct CargoTest {
    build: Build,
    reports: Reports,
    /// Whether Cargo stops at the first suite that fails.
    fails_fast: bool,
    /// The packages whose doctests the command runs, if it runs any.
    doctested: Option<PackageSelection>,
    failures: Failures,
    hooks: Hooks,
}

/// None if the command runs no tests.
pub(crate) fn prepare(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    redactor: &Redactor,
) -> Option<TestCommand> {
    let args = cargo.args();
    if arguments::runs_nothing(args) || Arguments::parse(args.trailing_words()).runs_nothing {
        return None;
    }
    let messages = match &Vec::from_iter(args.values("--message-format"))[..] {
        [] => Messages::Human,
        [format] if format.eq_ignore_ascii_case("human") => Messages::Human,
        [format] if format.eq_ignore_ascii_case("short") => Messages::Short,
        _ => Messages::Json,
    };
    Some(hooks::prepare(run, cargo, messages, |hooks| {
        let index = PendingIndex::create(hooks.folder.path()).map_err(|error| {
            format!("cannot set up hooks in {}: {error}", run.scratch.display())
        })?;
        Ok(HookedCommand {
            args: with_json(args, messages).with_config(&hooks.config_file).words().to_vec(),
            variables: hooks.variables.clone(),
            adapter: Box::new(CargoTest {
                build: Build::new(run, messages, index),
                reports: Reports::new(hooks.folder.path()),
                fails_fast: !args.has("--no-fail-fast"),
                doctested: cargo.packages().filter(|_| runs_doctests(args)),
                failures: Failures::new(redactor),
                hooks,
            }),
        })
    }))
}

/// Whether Cargo runs doctests, which it leaves out when it is given targets or a test's name.
fn runs_doctests(args: &CargoArgs) -> bool {
    const TARGETS: [&str; 10] = [
        "--lib",
        "--bin",
        "--bins",
        "--test",
        "--tests",
        "--bench",
        "--benches",
        "--example",
        "--examples",
        "--all-targets",
    ];
    let is_narrowed =
        TARGETS.iter().any(|option| args.has(option)) || args.positional_words().next().is_some();
    args.has("--doc") || !is_narrowed
}

/// Makes Cargo name its test binaries on stdout, while it goes on printing diagnostics as asked.
fn with_json(args: &CargoArgs, messages: Messages) -> CargoArgs {
    let option = match messages {
        Messages::Human => "--message-format=json-render-diagnostics",
        Messages::Short => "--message-format=json-render-diagnostics,json-diagnostic-short",
        Messages::Json => return args.clone(),
    };
    args.without(|given| given.is("--message-format")).with_options(&[option])
}

impl Adapter for CargoTest {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut pass = |bytes: &[u8]| {
            self.failures.observe(stream, bytes);
            sink(stream, bytes);
        };
        match stream {
            Stream::Stdout => self.build.read(bytes, &mut |it| self.reports.read(it, &mut pass)),
            Stream::Stderr => self.hooks.stderr.remove(bytes, &mut pass),
        }
    }

    fn finish(mut self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        self.hooks.stderr.finish(&mut |bytes| sink(Stream::Stderr, bytes));
        let mut pass = |bytes: &[u8]| sink(Stream::Stdout, bytes);
        let reports = self.reports.finish(&mut pass);
        let built = self.build.finish(&mut pass);
        match exit.exit_code {
            _ if built.is_some() => {}
            Some(0) => records.gap("Cargo did not say which tests it built"),
            code => records.fail_build_if(code.is_some()),
        }
        let Built { index, mut doctests } = built.unwrap_or_default();
        let mut binaries = Binaries::new(index.binaries, reports, &mut self.failures, records);
        let read = self.hooks.journal.read(|entry| binaries.take(entry));

        let may_have_stopped = self.fails_fast && exit.exit_code.is_some_and(|code| code != 0);
        let doctested = self.doctested;
        let selected_doctests = || {
            let selected = doctested.and_then(|it| it.names().ok()).unwrap_or_default();
            doctests.retain(|(package, _)| selected.contains(package));
            doctests.sort();
            doctests.into_iter().map(|(_, suite)| suite).collect()
        };
        binaries.finish(read, may_have_stopped.then_some(selected_doctests));
    }
}
