//! Collects from `cargo nextest run`, by reading nextest's own recording of the run.
//!
//! The recording holds the listing, each try's result and each try's output, and changes nothing
//! that nextest decides. JUnit would not do: a run has one such report, which is the user's, and it
//! lacks the tests that never started.

mod events;
mod recording;
mod results;
mod stderr;
mod store;
mod summaries;
mod uncaptured;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use toki_cargo::{CargoInvocation, Config, tool_home};
use toki_contain::{JOBSERVER_VARIABLE, Mount};
use toki_model::{Configuration, Ending, Exit, Member, Stream};

use self::{stderr::StderrFilter, store::Store, uncaptured::Uncaptured};
use super::{arguments, hooks, toolchain::Toolchain};
use crate::{
    Run, Sink,
    adapter::{Adapter, HookedCommand, TestCommand},
    hook::{NextestHooks, NextestSettings, save_history},
    output::Redactor,
    probe,
    records::{Gap, Records},
};

/// The first release of nextest that records runs.
const OLDEST: [u32; 3] = [0, 9, 123];

struct Nextest {
    store: Store,
    /// Whether the command is a sharded run's build, which runs no tests.
    only_builds: bool,
    stderr: StderrFilter,
    uncaptured: Uncaptured,
    mount: Option<Mount>,
    redactor: Redactor,
    folder: TempDir,
}

/// Returns the command with hooks, or `None` if it runs no tests.
pub(crate) fn prepare(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    redactor: &Redactor,
) -> Option<TestCommand> {
    if arguments::runs_nothing(cargo.args()) {
        return None;
    }
    let mut configuration = arguments::configuration(cargo.args());
    let hooked = add_hooks(run, cargo, redactor, &mut configuration);
    Some(TestCommand { configuration, hooked })
}

/// Completes `configuration` with what it learns on the way.
fn add_hooks(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    redactor: &Redactor,
    configuration: &mut Configuration,
) -> Result<HookedCommand, Gap> {
    let config = cargo.config().map_err(|problem| problem.message.clone())?;
    if configuration.targets.is_empty() {
        configuration.targets = hooks::default_targets(config);
    }
    configuration.toolchain = Some(Toolchain::of(run)?.version);
    let program = find_nextest(run)?;
    check_version(&probe::answer(probe::tool(run, &program).arg("--version"))?)?;

    let cannot_set_up = |error: io::Error| run.cannot_set_up_hooks(&error);
    let folder = TempDir::with_prefix_in("toki-hooks-", run.scratch).map_err(cannot_set_up)?;
    let hooks = NextestHooks(folder.path());
    let config_file = hooks.config_file();
    let config_file = config_file.to_str().ok_or("the worker's folder is not named in Unicode")?;
    let store = Store::enable(run, cargo.args(), folder.path())?;

    let mut variables = test_variables(run, config);
    variables.extend(store.variable());
    let (helper, shard) = (run.seen_helper(), run.suites.shard.clone());
    let only_builds = shard.as_ref().is_some_and(|shard| shard.member == Member::Build);
    // A filter would move tests between partitions, and an archive is extracted only once.
    let can_narrow =
        !["--partition", "--rerun", "--extract-to"].iter().any(|it| cargo.args().has(it));
    let has_passes = run.suites.history.suites.values().any(|suite| !suite.passed.is_empty());
    let narrows = shard.is_some() || has_passes && can_narrow;
    (run.helper.metadata())
        .and_then(|_| hooks::link(&helper, &hooks.nextest()))
        .and_then(|()| hooks::link(&helper, &hooks.cargo()))
        .and_then(|()| if narrows { save_history(folder.path(), run) } else { Ok(()) })
        .and_then(|()| {
            hooks.save_settings(&NextestSettings {
                program: run.seen(&program),
                variables,
                narrows,
                shard,
            })
        })
        .map_err(cannot_set_up)?;

    let args =
        arguments::planned(run, cargo.args()).without(|option| option.is("--user-config-file"));
    let args =
        args.with_options(&["--config", config_file, "--user-config-file", store.config_file()]);
    let mut words = args.words().to_vec();
    words[args.global_words().len()] = NextestHooks::SUBCOMMAND.to_owned();
    Ok(HookedCommand {
        args: words,
        variables: vec![path_with(run, folder.path())?],
        adapter: Box::new(Nextest {
            stderr: StderrFilter::new(folder.path(), store.is_temporary()),
            store,
            only_builds,
            uncaptured: Uncaptured::new(redactor),
            mount: run.mount.cloned(),
            redactor: redactor.clone(),
            folder,
        }),
    })
}

/// Finds `cargo-nextest` as Cargo does: on the `PATH`, and first in Cargo's home unless that is on it.
fn find_nextest(run: &Run<'_>) -> Result<PathBuf, Gap> {
    const NAME: &str = "cargo-nextest";
    let path = run.variable("PATH").unwrap_or_default();
    let installed = (tool_home(run.environment, "CARGO_HOME", ".cargo"))
        .map(|home| home.join("bin"))
        .filter(|bin| env::split_paths(path).all(|folder| folder != *bin))
        .and_then(|bin| which::which_in(NAME, Some(bin), run.invocation.start()).ok());
    installed.map_or_else(|| probe::find(run, NAME), Ok)
}

/// Checks what `cargo-nextest --version` printed.
fn check_version(printed: &str) -> Result<(), Gap> {
    let version = printed.split_whitespace().nth(1).unwrap_or(printed);
    let numbers = version.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    if numbers.lt(OLDEST) {
        let oldest = OLDEST.map(|number| number.to_string()).join(".");
        return Err(format!("results need nextest {oldest} or later, and this is {version}"));
    }
    Ok(())
}

/// Returns what to set or remove in the command's environment to get that of its tests.
fn test_variables(run: &Run<'_>, config: &Config) -> Vec<(String, Option<String>)> {
    let set = run.test_variables.iter().map(|(name, value)| (name, Some(value)));
    // The worker may add a jobserver, which would change what a Cargo that a test starts prints.
    set.chain([(JOBSERVER_VARIABLE, config.environment().get(JOBSERVER_VARIABLE))])
        .map(|(name, value)| (name.to_owned(), value.map(str::to_owned)))
        .collect()
}

/// Returns the command's `PATH` variable, with `folder` added at its end.
fn path_with(run: &Run<'_>, folder: &Path) -> Result<(OsString, OsString), Gap> {
    let folders = run.variable("PATH").into_iter().flat_map(env::split_paths);
    let value = env::join_paths(folders.chain([folder.to_owned()]))
        .map_err(|error| format!("cannot put {} on the PATH: {error}", folder.display()))?;
    // Windows spells it `Path`.
    let mut names = run.environment.iter().map(|(name, _)| name);
    let name = names.find(|name| cfg!(windows) && name.eq_ignore_ascii_case("PATH"));
    Ok((name.cloned().unwrap_or_else(|| "PATH".into()), value))
}

impl Adapter for Nextest {
    fn filter(&mut self, stream: Stream, bytes: &[u8], sink: Sink<'_>) {
        self.uncaptured.observe(stream, bytes);
        match stream {
            Stream::Stdout => sink(stream, bytes),
            Stream::Stderr => self.stderr.push(bytes, &mut |bytes| sink(stream, bytes)),
        }
    }

    fn finish(self: Box<Self>, exit: Exit, records: &mut Records, sink: Sink<'_>) {
        self.stderr.finish(&mut |bytes| sink(Stream::Stderr, bytes));
        let read = match self.store.find_run() {
            Some(run) => {
                let (mount, redactor) = (self.mount.as_ref(), &self.redactor);
                let selection = NextestHooks(self.folder.path()).selection();
                results::read(&run, selection, self.uncaptured, mount, redactor, records)
            }
            // nextest begins to record once it has built and listed the tests.
            None if exit.ending == Ending::Exited && !exit.is_success() => {
                return records.fail_build_if(true);
            }
            None if self.only_builds => Ok(()),
            None => Err("nextest left no recording of the run".to_owned()),
        };
        read.unwrap_or_else(|gap| records.gap(gap));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_cannot_record_is_named() {
        for version in ["0.9.123", "0.9.140-b.1", "0.10.0", "1.0.0"] {
            assert_eq!(check_version(&format!("cargo-nextest {version} (abc)\nmore")), Ok(()));
        }
        let gap = check_version("cargo-nextest 0.9.99 (abc)").unwrap_err();
        assert_eq!(gap, "results need nextest 0.9.123 or later, and this is 0.9.99");
    }
}
