//! Follows one command from before its start to after its end.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use toki_cargo::Invocation;
use toki_contain::Mount;
use toki_model::{
    Command, Configuration, Environment, Evidence, Exit, Level, Operation, Result, Selection,
    Stream, TestRun,
};

use crate::{cargo, diagnostics::Diagnostics, machine, node, output::Scrubber, records::Records};

/// A command that is about to start. Every path is absolute and real, except in `environment`.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The command, resolved against the folder in which it starts.
    pub invocation: &'a Invocation,
    /// The repository's root.
    pub root: &'a Path,
    /// The mount through which a Cargo command sees `root`, if it has one. The process that enters
    /// it must be the program `helper`.
    pub mount: Option<&'a Mount>,
    /// The command's complete environment. Where rustup is in use, its `RUSTUP_TOOLCHAIN` or the
    /// command's `+toolchain` must name the toolchain: `cache` is not keyed by toolchain files.
    pub environment: &'a [(OsString, OsString)],
    /// The variables that the request declared, `test_variables` among them.
    pub declared: &'a Environment,
    /// The variables that tests get, and that `environment` lacks so that the build does not see them.
    pub test_variables: &'a Environment,
    /// The tests that must run and pass, if the request names any.
    pub selection: Option<&'a Selection>,
    /// An empty folder for this attempt, which the caller removes afterwards.
    pub scratch: &'a Path,
    /// A lasting folder for what is learnt about toolchains.
    pub cache: &'a Path,
    /// An executable whose `main` starts with [`intercept`](crate::intercept).
    pub helper: &'a Path,
    /// Whether the command's stdout will be a terminal.
    pub stdout_is_terminal: bool,
    /// Whether the command's stderr will be a terminal.
    pub stderr_is_terminal: bool,
}

impl Run<'_> {
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        toki_cargo::variable(self.environment, name)
    }

    /// Returns the path at which the command sees `real`.
    pub(crate) fn seen(&self, real: &Path) -> PathBuf {
        self.mount.map_or_else(|| real.to_owned(), |mount| mount.inside(real))
    }
}

/// Takes the command's output, as the plain command would have printed it.
pub type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// The part of collecting that differs between test runners.
pub(crate) trait Harness: Send {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        sink(stream, bytes);
    }

    /// Passes on the output that was held back, and adds what the hooks recorded.
    fn finish(self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>);
}

/// Why evidence cannot be had, as a user reads it.
pub(crate) type Gap = String;

/// A command with hooks added, and the harness that reads them.
pub(crate) struct Hooked {
    pub(crate) args: Vec<String>,
    /// Variables to add to the command's environment, or to replace there.
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) harness: Box<dyn Harness>,
}

/// A command that runs tests.
pub(crate) struct Prepared {
    pub(crate) configuration: Configuration,
    pub(crate) hooked: Result<Hooked, Gap>,
}

/// Gathers a command's evidence. It owns no process or thread, and can be dropped at any time.
pub struct Collector {
    command: Command,
    environment: Vec<(OsString, OsString)>,
    diagnostics: Option<Diagnostics>,
    /// None unless the command runs tests.
    records: Option<Records>,
    /// None also if the command runs without hooks.
    harness: Option<Box<dyn Harness>>,
}

impl Collector {
    /// Readies the hooks. It may ask the toolchain for its version, and starts nothing else.
    ///
    /// The only error is a command that may not run. If evidence cannot be had, the command is left
    /// as it is, and its verdict will say why.
    pub fn start(run: Run<'_>) -> Result<Self> {
        let operation = run.invocation.operation()?;
        let test_variables: Vec<(OsString, OsString)> =
            run.test_variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let scrubber = Scrubber::new(
            &run.seen(run.root),
            run.environment.iter().chain(&test_variables).cloned(),
        );
        let mut collector = Self {
            command: run.invocation.command().clone(),
            environment: run.environment.to_vec(),
            diagnostics: Diagnostics::of(&run, operation, &scrubber),
            records: None,
            harness: None,
        };
        let prepared = match (operation, run.invocation.cargo()) {
            (Operation::CargoTest, Some(cargo)) => cargo::test::prepare(&run, cargo, &scrubber),
            (Operation::CargoNextest, Some(cargo)) => cargo::nextest::prepare(&run, cargo),
            (Operation::NodeTest, _) => Some(node::prepare(&run, &scrubber)),
            _ => None,
        };
        // Only Cargo's hooks stand between the build and the tests. Without them, both get these.
        let needs_variables = match (&prepared, run.invocation.cargo()) {
            (Some(Prepared { hooked, .. }), Some(_)) => hooked.is_err(),
            (None, Some(cargo)) => {
                operation == Operation::CargoBench && !cargo::runs_nothing(cargo.args())
            }
            (prepared, None) => prepared.is_some(),
        };
        if needs_variables {
            collector.set_variables(test_variables);
        }
        let Some(Prepared { configuration, hooked }) = prepared else { return Ok(collector) };

        let variables = Configuration::digest_variables(run.declared);
        let conditions = TestRun {
            configuration: Configuration { variables, ..configuration },
            machine: machine::describe(),
            selection: run.selection.cloned(),
            ..TestRun::default()
        };
        let mut records = Records::new(conditions, scrubber);
        match hooked {
            Ok(Hooked { args, variables, harness }) => {
                collector.command.args = args;
                collector.set_variables(variables);
                collector.harness = Some(harness);
            }
            Err(gap) => records.gap(gap),
        }
        Ok(Self { records: Some(records), ..collector })
    }

    /// Adds variables to the command's environment, replacing those of the same name.
    fn set_variables(&mut self, variables: Vec<(OsString, OsString)>) {
        self.environment.retain(|(old, _)| variables.iter().all(|(new, _)| new != old));
        self.environment.extend(variables);
    }

    /// What to spawn.
    pub fn command(&self) -> &Command {
        &self.command
    }

    /// The complete environment to spawn it with.
    pub fn environment(&self) -> &[(OsString, OsString)] {
        &self.environment
    }

    /// Takes the command's raw output, in chunks of any size, and passes on what the plain command
    /// would have printed. Only bytes that may begin a hook's trace wait for the next call.
    pub fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut sink = observed(&mut self.diagnostics, sink);
        match &mut self.harness {
            Some(harness) => harness.filter(stream, bytes, &mut sink),
            None => sink(stream, bytes),
        }
    }

    /// Call this once all of the command's processes are gone, and all their output was filtered.
    pub fn finish(mut self, exit: Exit, sink: Sink<'_>) -> Evidence {
        let mut built = false;
        if let (Some(harness), Some(records)) = (self.harness, &mut self.records) {
            harness.finish(exit, records, &mut observed(&mut self.diagnostics, sink));
            built = exit.exit_code.is_some() && !records.build_failed();
        }
        let mut evidence = self.diagnostics.map(Diagnostics::finish).unwrap_or_default();
        if built {
            // These came from tests, or from the runner about tests.
            evidence.diagnostics.retain(|diagnostic| diagnostic.level != Level::Error);
        }
        let compiler_failed = exit.exit_code.is_some_and(|code| code != 0)
            && (evidence.diagnostics.iter())
                .any(|diagnostic| diagnostic.level == Level::Error && diagnostic.file.is_some());
        evidence.run = self.records.map(|mut records| {
            // Without hooks, this is the only sign of a failed build.
            records.fail_build_if(compiler_failed);
            records.finish()
        });
        Evidence { verdict: evidence.judge(exit), ..evidence }
    }
}

/// A sink that shows the diagnostics everything on its way to `sink`.
fn observed<'a>(
    diagnostics: &'a mut Option<Diagnostics>,
    sink: &'a mut dyn FnMut(Stream, &[u8]),
) -> impl FnMut(Stream, &[u8]) + 'a {
    move |stream, bytes| {
        if bytes.is_empty() {
            return;
        }
        if let Some(diagnostics) = diagnostics {
            diagnostics.observe(stream, bytes);
        }
        sink(stream, bytes);
    }
}
