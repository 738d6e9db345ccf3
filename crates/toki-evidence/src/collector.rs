//! Follows one command from before its start to after its end.

use std::{
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
};

use toki_model::{
    Code, Command, Configuration, Durations, Evidence, Exit, Level, Member, ObservedPasses,
    Operation, Problem, Result, RunDetails, Stream, TestOutcome, TestRecord, TestRun,
};

use crate::{
    Run, ShardPlan, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    cargo,
    diagnostics::Diagnostics,
    machine, node,
    output::Redactor,
    records::Records,
    setup,
};

/// Gathers a command's evidence. It owns no process or thread, and can be dropped at any time.
pub struct Collector {
    command: Command,
    environment: Vec<(OsString, OsString)>,
    diagnostics: Option<Diagnostics>,
    /// None unless the command runs tests.
    records: Option<Records>,
    /// None also if the command runs without hooks.
    adapter: Option<Box<dyn Adapter>>,
}

/// All that a collector has gathered.
pub struct Collected {
    /// The test results and compiler messages.
    pub evidence: Evidence,
    /// What the evidence has no field for.
    pub details: RunDetails,
    /// The passes that were observed for `--changed`.
    pub passes: ObservedPasses,
}

impl Collector {
    /// Readies the hooks. It may ask the toolchain for its version, and starts nothing else.
    ///
    /// The only error is a command that may not run. If evidence cannot be had, the command is left
    /// as it is, and its verdict will say why. A shard cannot be, since it would run every test.
    pub fn start(run: Run<'_>) -> Result<Self> {
        let operation = (!run.suites.is_custom).then(|| run.invocation.operation()).transpose()?;
        let test_variables: Vec<(OsString, OsString)> =
            run.test_variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let redactor = Redactor::new(
            &run.seen(run.root),
            run.environment.iter().chain(&test_variables).cloned(),
        )
        .with_source_folder(&run.seen(run.source_folder));
        let mut collector = Self {
            command: run.invocation.command().clone(),
            environment: run.environment.to_vec(),
            diagnostics: Diagnostics::of(&run, operation, &redactor),
            records: None,
            adapter: None,
        };
        let prepared = match (operation, run.invocation.cargo()) {
            (Some(Operation::CargoTest), Some(cargo)) => {
                cargo::test::prepare(&run, cargo, &redactor)
            }
            (Some(Operation::CargoNextest), Some(cargo)) => {
                cargo::nextest::prepare(&run, cargo, &redactor)
            }
            (Some(Operation::NodeTest), _) => Some(node::prepare(&run, &redactor)),
            _ => None,
        };
        // Only Cargo's hooks stand between the build and the tests. Without them, both get these.
        let needs_variables = match (&prepared, run.invocation.cargo()) {
            (Some(TestCommand { hooked, .. }), Some(_)) => hooked.is_err(),
            (None, Some(cargo)) => {
                operation == Some(Operation::CargoBench) && !cargo::runs_nothing(cargo.args())
            }
            (prepared, None) => prepared.is_some(),
        };
        if needs_variables {
            collector.set_variables(test_variables);
        }
        if run.suites.has_reports {
            // With no known configuration, history compares these results with no others.
            let (machine, selection) = (machine::describe(), run.selection.cloned());
            let records =
                Records::new(TestRun { machine, selection, ..TestRun::default() }, redactor);
            return Ok(Self { records: Some(records), ..collector });
        }
        let Some(TestCommand { configuration, hooked }) = prepared else { return Ok(collector) };

        let variables = Configuration::digest_variables(run.declared);
        let shard = run.suites.shard.as_ref();
        let only_builds = shard.is_some_and(|shard| shard.member == Member::Build);
        let conditions = TestRun {
            configuration: Configuration { variables, ..configuration },
            machine: machine::describe(),
            selection: run.selection.filter(|_| !only_builds).cloned(),
            ..TestRun::default()
        };
        let start = match run.invocation.cargo() {
            Some(cargo) => setup::of_cargo(cargo.args()),
            None => node::start_options(&run.invocation.command().args),
        };
        let mut records = Records::new(conditions, redactor)
            .started_with(start)
            .of_shard(shard.and_then(ShardPlan::account));
        match hooked {
            Ok(HookedCommand { args, variables, adapter }) => {
                collector.command.args = args;
                collector.set_variables(variables);
                collector.adapter = Some(adapter);
            }
            Err(gap) if shard.is_some() => {
                let message = format!("the tests cannot be divided among shards: {gap}");
                return Err(Problem::new(
                    Code::InvalidRequest,
                    message,
                    "correct that, or run with --shards 1",
                ));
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

    /// The program to spawn in the command's place, with the command as its arguments, if any.
    pub fn wrapper(&self) -> Option<PathBuf> {
        self.adapter.as_ref()?.wrapper()
    }

    /// The complete environment to spawn it with.
    pub fn environment(&self) -> &[(OsString, OsString)] {
        &self.environment
    }

    /// Takes the command's raw output, in chunks of any size, and passes on what the plain command
    /// would have printed. Only bytes that may begin a hook's trace wait for the next call.
    pub fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        let mut sink = observed(&mut self.diagnostics, sink);
        match &mut self.adapter {
            Some(adapter) => adapter.filter(stream, bytes, &mut sink),
            None => sink(stream, bytes),
        }
    }

    /// Adds the results in a JUnit report that the command wrote, or notes why there are none. A
    /// report that is missing or cannot be read whole makes the evidence incomplete.
    pub fn add_report(&mut self, name: &str, file: Result<&Path, &str>) {
        const MAX_DEPTH: usize = 64;
        let Some(records) = &mut self.records else { return };
        let read = file.map_err(str::to_owned).and_then(|file| {
            let file = File::open(file).map_err(|error| error.to_string())?;
            let mut has_failure = false;
            let add = |suite: &str, test: &TestRecord| {
                has_failure |= test.outcome == TestOutcome::Failed;
                records.add(suite, Durations::Measured, [test.clone()]);
                Ok(())
            };
            match toki_junit::read_with_headers(file, MAX_DEPTH, add) {
                Ok(true) if !has_failure => Err("it counts a failure, and lists none".to_owned()),
                read => read.map(drop).map_err(|problem| problem.message),
            }
        });
        if let Err(why) = read {
            records.gap(format!("the report {name} cannot be used: {why}"));
        }
    }

    /// Call this once all of the command's processes are gone, and all their output was filtered.
    pub fn finish(mut self, exit: Exit, sink: Sink<'_>) -> Collected {
        let (mut details, mut passes, mut built) =
            (RunDetails::default(), Default::default(), false);
        if let (Some(adapter), Some(records)) = (self.adapter, &mut self.records) {
            adapter.finish(exit, records, &mut observed(&mut self.diagnostics, sink));
            built = exit.exit_code.is_some() && !records.build_failed();
        }
        let mut evidence =
            self.diagnostics.map(|it| it.finish(built, &mut details)).unwrap_or_default();
        let compiler_failed = exit.exit_code.is_some_and(|code| code != 0)
            && (evidence.diagnostics.iter())
                .any(|diagnostic| diagnostic.level == Level::Error && diagnostic.file.is_some());
        evidence.run = self.records.map(|mut records| {
            // Without hooks, this is the only sign of a failed build.
            records.fail_build_if(compiler_failed);
            passes = records.take_passes();
            records.finish(&mut details)
        });
        evidence.verdict = evidence.judge(exit);
        Collected { evidence, details, passes }
    }

    /// Passes on the output that was held back, for a command that was cancelled.
    pub fn abandon(self, sink: Sink<'_>) {
        self.finish(Exit::TIMED_OUT, sink);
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
