//! Collects from `cargo test`.

mod binaries;
mod build;

use toki_cargo::{CargoArgs, CargoInvocation};
use toki_model::{Exit, Stream};

use self::{binaries::Binaries, build::Build};
use super::{
    arguments,
    hooks::{self, Hooks},
};
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    hook::{Driver, Messages},
    libtest::{Arguments, Failures},
    output::Redactor,
    records::Records,
};

struct CargoTest {
    build: Build,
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
    let for_tests = Arguments::parse(args.trailing_words());
    if arguments::runs_nothing(args) || for_tests.runs_nothing {
        return None;
    }
    let messages = match &Vec::from_iter(args.values("--message-format"))[..] {
        [] => Messages::Human,
        [format] if format.eq_ignore_ascii_case("human") => Messages::Human,
        [format] if format.eq_ignore_ascii_case("short") => Messages::Short,
        _ => Messages::Json,
    };
    Some(hooks::prepare(run, cargo, Driver::Cargo { messages }, |hooks| {
        if for_tests.has_logfile {
            return Err("results need `--logfile`, which the command uses itself".to_owned());
        }
        let args = with_json(args, messages).with_config(&hooks.config_file).words().to_vec();
        let (build, failures) = (Build::new(messages), Failures::new(redactor));
        let variables = hooks.variables.clone();
        Ok(HookedCommand {
            args,
            variables,
            adapter: Box::new(CargoTest { build, failures, hooks }),
        })
    }))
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
            Stream::Stdout => self.build.read(bytes, &mut pass),
            Stream::Stderr => self.hooks.stderr.remove(bytes, &mut pass),
        }
    }

    fn finish(mut self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        self.hooks.stderr.finish(&mut |bytes| sink(Stream::Stderr, bytes));
        let expected = self.build.finish(&mut |bytes| sink(Stream::Stdout, bytes));
        match exit.exit_code {
            _ if expected.is_some() => {}
            Some(0) => records.gap("Cargo did not say which tests it built"),
            code => records.fail_build_if(code.is_some()),
        }
        let mut binaries = Binaries::new(expected.unwrap_or_default(), &mut self.failures, records);
        let read = self.hooks.journal.read(|entry| binaries.take(entry));
        binaries.finish(read);
    }
}
