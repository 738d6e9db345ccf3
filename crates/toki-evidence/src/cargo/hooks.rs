//! Lays out the folder through which Cargo finds Toki's runner and rustdoc.
//!
//! The hooks are links to the helper, which learns its job from the name that it was started by.
//! Where one is named in a variable, it restores the user's value, so a test that starts Cargo or
//! Toki inherits nothing.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use toki_cargo::{CargoInvocation, Config};
use toki_contain::JOBSERVER_VARIABLE;
use toki_model::Configuration;
use toml::{Table, Value};

use super::{
    arguments,
    runners::{self, Form, Runner},
    stderr_filter::StderrFilter,
    toolchain::Toolchain,
};
use crate::{
    Run,
    adapter::{HookedCommand, TestCommand},
    hook::{
        ChangedSettings, Hook, Messages, ParallelSettings, Settings, ShardSettings, save_history,
    },
    journal::Journal,
    libtest::Arguments,
    records::Gap,
};

pub(super) struct Hooks {
    /// The value for `--config`.
    pub(super) config_file: String,
    /// For settings that the file cannot override.
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) journal: Journal,
    pub(super) stderr: StderrFilter,
    pub(super) settings: Settings,
    pub(super) folder: TempDir,
}

/// Installs the hooks for a test run, and lets `add_hooks` put them on the command line.
pub(super) fn prepare(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    messages: Messages,
    add_hooks: impl FnOnce(Hooks) -> Result<HookedCommand, Gap>,
) -> TestCommand {
    let mut configuration = arguments::configuration(cargo.args());
    let hooked = install(run, cargo, messages, &mut configuration).and_then(add_hooks);
    TestCommand { configuration, hooked }
}

/// Completes `configuration` with what it learns on the way.
fn install(
    run: &Run<'_>,
    cargo: &CargoInvocation,
    messages: Messages,
    configuration: &mut Configuration,
) -> Result<Hooks, Gap> {
    let config = cargo.config().map_err(|problem| problem.message.clone())?;
    let environment = config.environment();
    if configuration.targets.is_empty() {
        configuration.targets = default_targets(config);
    }
    let toolchain = Toolchain::of(run)?;
    configuration.toolchain = Some(toolchain.version.clone());
    toolchain.check_version()?;

    let named = configuration.targets.iter().filter(|triple| *triple != "host-tuple");
    let triples = named.chain([&toolchain.host]).map(String::as_str).collect();
    let runners = runners::configured(run, config, &triples)?;
    let runners = runners::without_arrays(runners, &triples, |triple| Toolchain::cfg(run, triple))?;
    let mut by_variable: Vec<_> = (["RUSTDOC", "CARGO_BUILD_RUSTDOC"].into_iter())
        .filter(|name| environment.get(name).is_some())
        .map(|name| (name.to_owned(), Hook::Rustdoc))
        .collect();
    by_variable.extend(
        (runners.iter().enumerate())
            .filter(|(_, runner)| runner.form == Form::Variable)
            .map(|(index, runner)| (Runner::variable(&runner.key), Hook::Runner(index))),
    );

    // The worker may add a jobserver, which would change what a Cargo that a test starts prints.
    let replaced = by_variable.iter().map(|(name, _)| name.as_str()).chain([JOBSERVER_VARIABLE]);
    let users_value = |name: &str| (name.to_owned(), environment.get(name).map(str::to_owned));
    // Cargo lets a forced `[env]` entry replace the caller's value.
    let is_forced = |name: &str| {
        config.get(&["env", name, "force"]).is_some_and(|it| it.value.as_bool() == Some(true))
    };
    let has_own_log = Arguments::parse(cargo.args().trailing_words()).has_logfile;
    let settings = Settings {
        messages,
        runners: runners.iter().map(|runner| runner.words.clone()).collect(),
        rustdoc: run.seen(&cargo.tool("rustdoc").unwrap_or(toolchain.rustdoc)),
        restored: replaced.map(users_value).collect(),
        test_variables: run.test_variables.iter().filter(|(name, _)| !is_forced(name)).collect(),
        log_warning: toolchain.log_warning.filter(|_| !has_own_log),
        tags_suites: run.suites.parallel || run.suites.leaves_out(),
        parallel: run.suites.parallel.then(|| ParallelSettings {
            fails_fast: !arguments::planned(run, cargo.args()).has("--no-fail-fast"),
            is_terminal: run.stdout_is_terminal,
        }),
        shard: run.suites.shard.clone().map(|plan| ShardSettings {
            plan,
            has_one_target: configuration.targets.len() <= 1,
            locks: run.cache.join("suite-locks"),
        }),
        changed: run.suites.changed.map(|tools| ChangedSettings {
            tools,
            root: run.seen(run.root),
            digest_cache: run.cache.join("digests"),
        }),
    };
    let (folder, file) =
        write_folder(run, &settings, &runners).map_err(|error| run.cannot_set_up_hooks(&error))?;
    if has_space(folder.path()) && runners.iter().any(|runner| runner.form == Form::Variable) {
        return Err("Toki cannot wrap this runner from a folder whose path has a space; set the runner as a string in .cargo/config.toml".to_owned());
    }
    Ok(Hooks {
        config_file: file.to_str().ok_or("the worker's folder is not named in Unicode")?.to_owned(),
        variables: (by_variable.into_iter())
            .map(|(name, hook)| (name.into(), hook.path(folder.path()).into()))
            .collect(),
        journal: Journal::in_folder(folder.path()),
        stderr: StderrFilter::new(folder.path(), &settings, &runners),
        settings,
        folder,
    })
}

pub(super) fn default_targets(config: &Config) -> BTreeSet<String> {
    let triples = match config.get(&["build", "target"]).map(|setting| setting.value) {
        Some(Value::Array(triples)) => triples,
        triple => triple.into_iter().collect(),
    };
    triples.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// Gives the hooks' folder, and the configuration file in it.
fn write_folder(
    run: &Run<'_>,
    settings: &Settings,
    runners: &[Runner],
) -> io::Result<(TempDir, PathBuf)> {
    // Cargo splits a runner at spaces, and rustdoc the path of a log.
    let parent = if cfg!(unix) && has_space(run.scratch) { Path::new("/tmp") } else { run.scratch };
    let folder = TempDir::with_prefix_in("toki-hooks-", parent)?;
    fs::metadata(run.helper)?;
    let helper = run.seen_helper();
    let install = |hook: Hook| {
        link(&helper, &hook.path(folder.path())).map(|()| Value::from(hook.relative_path()))
    };
    let table = |key: &str, value: Value| Table::from_iter([(key.to_owned(), value)]);

    let mut targets = Table::new();
    for (index, runner) in runners.iter().enumerate() {
        let program = install(Hook::Runner(index))?;
        let value = match runner.form {
            Form::String => program,
            Form::Array => vec![program].into(),
            Form::Variable => continue,
        };
        targets.insert(runner.key.clone(), table("runner", value).into());
    }
    let mut config = table("target", targets.into());
    config.insert("build".to_owned(), table("rustdoc", install(Hook::Rustdoc)?).into());
    // Cargo starts a relative path from the folder above the file's.
    let file = folder.path().join("cargo").join("config.toml");
    fs::create_dir(folder.path().join("cargo"))?;
    fs::write(&file, config.to_string())?;
    if settings.tags_suites {
        for hook in [Hook::Parallel, Hook::Queued, Hook::Responder] {
            install(hook)?;
        }
        save_history(folder.path(), run)?;
    }
    settings.save(folder.path())?;
    Journal::in_folder(folder.path()).create()?;
    Ok((folder, file))
}

fn has_space(path: &Path) -> bool {
    path.to_string_lossy().contains(char::is_whitespace)
}

#[cfg(unix)]
pub(super) fn link(helper: &Path, hook: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(helper, hook)
}

/// A symbolic link would need a privilege.
#[cfg(windows)]
pub(super) fn link(helper: &Path, hook: &Path) -> io::Result<()> {
    fs::hard_link(helper, hook).or_else(|_| fs::copy(helper, hook).map(drop))
}
