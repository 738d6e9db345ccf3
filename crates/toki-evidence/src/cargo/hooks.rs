//! Lays out the folder through which Cargo finds Toki's runner and rustdoc.
//!
//! The hooks are links to the helper, which learns its job from the name that it was started by.
//! No variable is involved, so a test that starts Cargo or Toki inherits nothing.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use toki_cargo::Config;
use toki_model::{Configuration, Environment};
use toml::{Table, Value};

use super::{
    arguments,
    runners::{Runner, resolve, runners},
    toolchain::Toolchain,
    traces::Traces,
};
use crate::{
    Run,
    collector::{Gap, Hooked, Prepared},
    helper::{Driver, Hook, Plan},
    journal::Journal,
};

pub(super) struct Hooks {
    /// The value for `--config`.
    pub(super) config_file: String,
    pub(super) variables: Vec<(OsString, OsString)>,
    pub(super) journal: Journal,
    pub(super) traces: Traces,
}

/// Installs the hooks for a test run, and lets `hook_up` put them on the command line.
pub(super) fn prepare(
    run: &Run<'_>,
    driver: Driver,
    hook_up: impl FnOnce(Hooks) -> Result<Hooked, Gap>,
) -> Prepared {
    let args = &run.command.args;
    let profile_option = if driver == Driver::Nextest { "--cargo-profile" } else { "--profile" };
    let mut configuration = arguments::configuration(args, profile_option);
    let hooked = install(run, driver, &mut configuration).and_then(hook_up);
    Prepared { configuration, hooked }
}

fn install(run: &Run<'_>, driver: Driver, configuration: &mut Configuration) -> Result<Hooks, Gap> {
    let environment: Environment = (run.environment.iter())
        .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
        .collect();
    let config = Config::load(run.directory, &environment, &run.command.args)
        .map_err(|problem| problem.message)?;
    if configuration.targets.is_empty() {
        let triples = match config.get(&["build", "target"]).map(|setting| setting.value) {
            Some(Value::Array(triples)) => triples,
            triple => triple.into_iter().collect(),
        };
        configuration.targets =
            triples.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    }
    let toolchain = Toolchain::of(run)?;
    configuration.toolchain = Some(toolchain.version.clone());

    let runners = runners(&config, &environment, &configuration.targets)?;
    let log_warning = check_support(&toolchain, &runners, driver)?;
    let rustdoc_variable = environment.get("RUSTDOC").map(str::to_owned);
    let configured = config.get(&["build", "rustdoc"]);
    let rustdoc = (rustdoc_variable.as_deref().map(|program| resolve(program, run.directory)))
        .or_else(|| Some(resolve(configured.as_ref()?.value.as_str()?, &configured.as_ref()?.base)))
        .unwrap_or(toolchain.rustdoc);
    let plan = Plan {
        driver,
        root: run.root.to_owned(),
        runners: runners.iter().map(|runner| runner.words.clone()).collect(),
        rustdoc,
        rustdoc_variable: rustdoc_variable.filter(|_| driver != Driver::Nextest),
        log_warning,
    };

    let folder = run.scratch.join("hooks");
    let file = lay_out(&folder, run.helper, &plan, &runners)
        .map_err(|error| format!("cannot set up {}: {error}", folder.display()))?;
    // The variable wins over the configuration. The hooks give the tests its old value.
    let variables = (plan.rustdoc_variable.iter())
        .map(|_| ("RUSTDOC".into(), Hook::Rustdoc.path(&folder).into()))
        .collect();
    Ok(Hooks {
        config_file: file
            .to_str()
            .ok_or("the worker's folder has a name that is not Unicode")?
            .to_owned(),
        variables,
        journal: Journal::in_folder(&folder),
        traces: Traces::new(&folder, &file, &plan, &runners),
    })
}

/// Gives the warning that `--logfile` causes, if the hooks can work with this toolchain.
fn check_support(toolchain: &Toolchain, runners: &[Runner], driver: Driver) -> Result<String, Gap> {
    let version = &toolchain.version;
    if !toolchain.is_at_least(63) {
        return Err(format!("results need Rust 1.63 or later, and this is {version}"));
    }
    // An older Cargo joins two arrays where it should replace one.
    let joins_arrays = driver != Driver::Nextest && !toolchain.is_at_least(93);
    if let Some(Runner { key, .. }) = runners.iter().find(|runner| runner.is_array && joins_arrays)
    {
        return Err(format!("before Rust 1.93, results need `target.{key}.runner` to be a string"));
    }
    let unlogged =
        || format!("the test harness of {version} writes no `--logfile`, or rustdoc is missing");
    toolchain.log_warning.clone().ok_or_else(unlogged)
}

/// Gives the path of the configuration file.
fn lay_out(folder: &Path, helper: &Path, plan: &Plan, runners: &[Runner]) -> io::Result<PathBuf> {
    // Cargo starts a relative path from the folder above the file's. Unlike an absolute one, it has
    // no spaces for Cargo to split at.
    let file = folder.join("cargo").join("config.toml");
    fs::create_dir_all(folder.join("cargo"))?;
    fs::metadata(helper)?;
    let install =
        |hook: Hook| link(helper, &hook.path(folder)).map(|()| Value::from(hook.relative_path()));
    let table = |key: &str, value: Value| Table::from_iter([(key.to_owned(), value)]);

    let mut targets = Table::new();
    for (index, runner) in runners.iter().enumerate() {
        let program = install(Hook::Runner(index))?;
        let value = if runner.is_array { vec![program].into() } else { program };
        targets.insert(runner.key.clone(), table("runner", value).into());
    }
    let mut config = table("target", targets.into());
    if plan.driver != Driver::Nextest {
        config.insert("build".to_owned(), table("rustdoc", install(Hook::Rustdoc)?).into());
    }
    fs::write(&file, config.to_string())?;
    plan.save(folder)?;
    Journal::in_folder(folder).create()?;
    Ok(file)
}

#[cfg(unix)]
fn link(helper: &Path, hook: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(helper, hook)
}

/// A symbolic link would need a privilege.
#[cfg(windows)]
fn link(helper: &Path, hook: &Path) -> io::Result<()> {
    fs::hard_link(helper, hook).or_else(|_| fs::copy(helper, hook).map(drop))
}
