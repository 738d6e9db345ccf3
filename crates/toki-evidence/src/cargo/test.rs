//! Collects from `cargo test`.

mod binaries;
mod build;
mod headings;
mod printed;
mod suite_output;
mod suite_run;

use std::path::PathBuf;

use toki_cargo::{CargoArgs, CargoInvocation, PackageSelection};
use toki_model::{Exit, Stream};

use self::{
    binaries::Binaries,
    build::{Build, Built},
    suite_output::SuiteOutput,
};
use super::{
    arguments,
    hooks::{self, Hooks},
    stderr_filter::StderrFilter,
};
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    hook::{Hook, Messages, PendingIndex, queued_journal},
    libtest::Arguments,
    output::Redactor,
    records::Records,
};

/// The adapter for `cargo test`.
struct CargoTest {
    build: Build,
    output: SuiteOutput,
    /// Whether Cargo stops at the first suite that fails.
    fails_fast: bool,
    /// The packages whose doctests the command runs, if it runs any.
    doctested: Option<PackageSelection>,
    hooks: Hooks,
}

/// None if the command runs no tests.
pub(crate) fn prepare(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    redactor: &Redactor,
) -> Option<TestCommand> {
    let args = &arguments::planned(run, cargo.args());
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
        let index = PendingIndex::create(hooks.folder.path())
            .map_err(|error| run.cannot_set_up_hooks(&error))?;
        Ok(HookedCommand {
            args: with_json(args, messages).with_config(&hooks.config_file).words().to_vec(),
            variables: hooks.variables.clone(),
            adapter: Box::new(CargoTest {
                build: Build::new(run, messages, index),
                output: SuiteOutput::new(hooks.folder.path(), hooks.settings.tags_suites, redactor),
                fails_fast: !args.has("--no-fail-fast"),
                doctested: cargo.packages().filter(|_| runs_doctests(args)),
                hooks,
            }),
        })
    }))
}

/// Whether Cargo runs doctests, which it leaves out when it is given targets or a test's name.
fn runs_doctests(args: &CargoArgs) -> bool {
    let is_narrowed = arguments::TARGET_OPTIONS.iter().any(|option| args.has(option))
        || args.positional_words().next().is_some();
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

/// Returns a sink that removes the hooks' traces from stderr on its way to `sink`.
fn without_hooks<'a>(
    filter: &'a mut StderrFilter,
    sink: &'a mut dyn FnMut(Stream, &[u8]),
) -> impl FnMut(Stream, &[u8]) + 'a {
    move |stream, bytes| match stream {
        Stream::Stdout => sink(stream, bytes),
        Stream::Stderr => filter.remove(bytes, &mut |bytes| sink(stream, bytes)),
    }
}

impl Adapter for CargoTest {
    fn wrapper(&self) -> Option<PathBuf> {
        self.hooks.settings.parallel.as_ref().map(|_| Hook::Parallel.path(self.hooks.folder.path()))
    }

    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut sink = without_hooks(&mut self.hooks.stderr, sink);
        let mut pass = |bytes: &[u8]| self.output.read(stream, bytes, &mut sink);
        match stream {
            Stream::Stdout => self.build.read(bytes, &mut pass),
            Stream::Stderr => pass(bytes),
        }
    }

    fn finish(mut self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        let (own, queued) = self.output.finish(&mut without_hooks(&mut self.hooks.stderr, sink));
        self.hooks.stderr.finish(&mut |bytes| sink(Stream::Stderr, bytes));
        let built = self.build.finish(&mut |bytes| sink(Stream::Stdout, bytes));
        match exit.exit_code {
            _ if built.is_some() => {}
            Some(0) => records.gap("Cargo did not say which tests it built"),
            code => records.fail_build_if(code.is_some()),
        }
        let Built { index, mut doctests } = built.unwrap_or_default();
        if queued.len() > 1 {
            records.note_parallel();
        }
        let mut binaries = Binaries::new(index.binaries, records);
        binaries.read(own, |take| self.hooks.journal.read(take));
        for (place, printed) in queued {
            let journal = queued_journal(self.hooks.folder.path(), place);
            // A suite with no journal counts as one that never began.
            if journal.exists() {
                binaries.read(printed, |take| journal.read(take));
            }
        }

        let may_have_stopped = self.fails_fast && exit.exit_code.is_some_and(|code| code != 0);
        let doctested = self.doctested;
        let selected_doctests = || {
            let selected = doctested.and_then(|it| it.names().ok()).unwrap_or_default();
            doctests.retain(|(package, _)| selected.contains(package));
            doctests.sort();
            doctests.into_iter().map(|(_, suite)| suite).collect()
        };
        binaries.finish(may_have_stopped.then_some(selected_doctests));
    }
}
