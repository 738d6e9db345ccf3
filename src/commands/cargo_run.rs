//! `toki cargo run`: builds a program on a worker, and runs it on this machine.

mod embedded_path;

use std::{
    collections::BTreeSet,
    env::consts::{ARCH, EXE_EXTENSION, EXE_SUFFIX},
    fs,
    path::Path,
    process,
};

use toki_cargo::{CargoArgs, CargoInvocation, Config, Invocation, Manifest, StartingPoint};
use toki_model::{
    ArtifactFilter, Code, Command, Digest, Environment, IoContext, Platform, Problem, Result,
    status,
};
use toki_run::{FetchedArtifact, PlanInputs, RunPlan};
use tokio::task::spawn_blocking;

use super::Context;
use crate::{cli::RunOptions, shim::run_in_place, signals::Signals};

/// The options that `cargo build` has and `cargo run` lacks.
const BUILD_OPTIONS: &str = "--all --all-targets --bench --benches --bins --examples --exclude --lib --test --tests --workspace";

/// Whether a program and its arguments are `cargo run` or `cargo r`.
pub(super) fn is_cargo_run(line: &[String]) -> bool {
    line[0] == "cargo" && CargoArgs::parse(&line[1..]).split_run().is_some()
}

/// What `cargo run` does, in two steps.
struct Steps {
    build: Command,
    /// The program's arguments.
    arguments: Vec<String>,
    /// The manifest of the program's package, if only one package can be that.
    package: Option<Manifest>,
    /// The programs that Cargo would count, and that the build leaves out if they lack a feature.
    optional: Vec<String>,
    /// The keys of Cargo's configuration that Cargo would apply to the program, and Toki does not.
    unapplied: Vec<String>,
}

impl Context {
    /// Builds the program, and replaces this process with it. Returns only if it cannot, or on Windows.
    pub(super) async fn cargo_run(&self, options: RunOptions, line: Vec<String>) -> Result<i32> {
        let host = Platform::host().map_err(Problem::internal)?;
        if self.console.json || options.detach || options.platform.iter().any(|it| *it != host) {
            let message =
                "`cargo run` gives this terminal to a program that is built for this machine";
            let hint =
                "leave out --json, --detach and --platform, or use `toki --pull cargo build`";
            return Err(Problem::new(Code::Usage, message, hint));
        }
        let out = options.out.clone();
        let mut inputs = self.plan_inputs(options, line)?;
        let Steps { build, arguments, package, optional, unapplied } = Steps::of(&inputs)?;
        let (only_helps, options) =
            (CargoArgs::parse(build.args.clone()).has("--help"), &mut inputs.options);
        (options.platforms, options.out) = (vec![host], out);
        options.artifacts = ArtifactFilter { globs: Vec::new(), pull: !only_helps };
        inputs.command = build;

        let (plans, signals) =
            (RunPlan::build(inputs, |it| self.console.warn(it))?, Signals::catch()?);
        let outcome = match self.run_all(&plans, &signals, &|_| ()).await {
            Ok(mut outcomes) => outcomes.pop(),
            Err(status) => return Ok(status),
        };
        let Some(outcome) = outcome.filter(|_| !signals.first.is_cancelled()) else {
            return Ok(status::CANCELLED);
        };
        if outcome.summary.exit_status() != 0 || only_helps {
            return Ok(outcome.summary.exit_status());
        }
        let program = only_program(&outcome.fetched, &optional)?;
        let bytes = fs::read(&program.path).at("read", &program.path)?;
        if Digest::of(&bytes) != program.artifact.digest {
            let message = format!("another run has replaced {}", program.path);
            return Err(Problem::new(
                Code::Io,
                message,
                "run it again, with a folder of its own as --out",
            ));
        }
        if let Some(path) =
            outcome.worker_root.filter(|it| embedded_path::has_path_below(&bytes, it))
        {
            self.console.warn(format_args!(
                "the program holds the worker's path {path:?}, which is not there for it; read \
                 CARGO_MANIFEST_DIR with `std::env::var` in place of `env!`"
            ));
        }
        if !unapplied.is_empty() {
            self.console.warn(format_args!(
                "the program starts without {} of Cargo's configuration; if it needs that, use Cargo's own `cargo run`",
                unapplied.join(", ")
            ));
        }
        let mut command = process::Command::new(&program.path);
        command
            .args(arguments)
            .envs(package.as_ref().map(|it| ("CARGO_MANIFEST_DIR", it.folder())));
        spawn_blocking(move || run_in_place(&mut command)).await.map_err(Problem::internal)?
    }
}

impl Steps {
    /// Chooses the targets to build as Cargo does: the named one, the default one, or all programs.
    fn of(PlanInputs { command, folder, variables, .. }: &PlanInputs) -> Result<Self> {
        let start = StartingPoint {
            directory: folder,
            environment: variables,
            declared: &Environment::default(),
        };
        let typed = Invocation::resolve(command, start);
        let Some((build, arguments)) = typed.cargo().and_then(|it| it.args().split_run()) else {
            return Err(typed.alias_refusal());
        };
        if let Some(option) = BUILD_OPTIONS.split(' ').find(|option| build.has(option)) {
            let message = format!("`cargo run` has no option {option}");
            return Err(Problem::new(
                Code::Usage,
                message,
                "choose a program with --bin or --example",
            ));
        }
        let mut optional = Vec::new();
        let named = [("bin", "--bin"), ("example", "--example")].into_iter();
        let named =
            named.filter_map(|(kind, option)| Some((kind, build.value(option)?.to_owned()))).next();
        let is_named = build.has("--bin") || build.has("--example");
        let mut build = Command::new("cargo", build.words());
        let selection =
            Invocation::resolve(&build, start).cargo().and_then(CargoInvocation::packages);
        // A manifest that cannot be read is Cargo's to report.
        let mut packages = selection.and_then(|it| it.manifests().ok()).unwrap_or_default();
        if !is_named {
            let default =
                |it: &Manifest| Some(it.get(&["package", "default-run"])?.as_str()?.to_owned());
            match &Vec::from_iter(packages.iter().filter_map(default))[..] {
                [name] => {
                    build.args.push(format!("--bin={name}"));
                    packages.retain(|it| default(it).is_some());
                }
                _ => {
                    build.args.push("--bins".to_owned());
                    let declared =
                        packages.iter().filter_map(|it| it.get(&["bin"])?.as_array()).flatten();
                    let with_features = declared.filter(|it| it.get("required-features").is_some());
                    optional.extend(
                        with_features.filter_map(|it| Some(it.get("name")?.as_str()?.to_owned())),
                    );
                }
            }
        }
        if let Some((kind, name)) = named.filter(|_| packages.len() > 1) {
            packages.retain(|it| has_target(it, kind, &name));
        }
        let unapplied = typed.cargo().and_then(|it| it.config().ok()).map(unapplied_keys);
        let package = packages.pop().filter(|_| packages.is_empty());
        Ok(Self {
            build,
            arguments: arguments.to_vec(),
            package,
            optional,
            unapplied: unapplied.unwrap_or_default(),
        })
    }
}

/// Returns whether a package has the target of this `kind`, `bin` or `example`, declared or by its files.
fn has_target(package: &Manifest, kind: &str, name: &str) -> bool {
    let mut declared = package.get(&[kind]).and_then(|it| it.as_array()).into_iter().flatten();
    let folder = package.folder().join(if kind == "bin" { "src/bin" } else { "examples" });
    let is_main = kind == "bin" && package.package_name() == Some(name);
    declared.any(|it| it.get("name").and_then(|it| it.as_str()) == Some(name))
        || folder.join(format!("{name}.rs")).exists()
        || folder.join(name).join("main.rs").exists()
        || is_main && package.folder().join("src/main.rs").exists()
}

/// Returns the variables of `[env]`, and the runners that may be this machine's.
fn unapplied_keys(config: &Config) -> Vec<String> {
    let variables = config.keys(&["env"]).into_iter().map(|name| format!("`env.{name}`"));
    let may_be_host =
        |it: &&str| it.starts_with("cfg(") || it.starts_with(ARCH) && !it.contains("none");
    let targets = config.keys(&["target"]).into_iter().filter(may_be_host);
    let runners = targets.filter(|target| config.get(&["target", target, "runner"]).is_some());
    variables.chain(runners.map(|target| format!("`target.{target}.runner`"))).collect()
}

/// Returns the one program among a build's final outputs and the `optional` ones.
fn only_program<'a>(
    fetched: &'a [FetchedArtifact],
    optional: &[String],
) -> Result<&'a FetchedArtifact> {
    let is_program = |it: &&FetchedArtifact| {
        Path::new(&it.path).extension().unwrap_or_default() == EXE_EXTENSION
    };
    let programs = Vec::from_iter(fetched.iter().filter(is_program));
    let built = programs.iter().filter_map(|it| it.artifact.name.as_str().strip_suffix(EXE_SUFFIX));
    let names =
        Vec::from_iter(BTreeSet::from_iter(built.chain(optional.iter().map(String::as_str))));
    let (message, hint) = match (&programs[..], &names[..]) {
        ([only], [_]) => return Ok(only),
        (_, [_, _, ..]) => (
            format!("there are several programs: {}", names.join(", ")),
            "choose one with --bin, or with `default-run` in Cargo.toml",
        ),
        _ => (
            "the build made no program for this machine".to_owned(),
            "choose a package that has one with -p, and give the features that it requires",
        ),
    };
    Err(Problem::new(Code::InvalidRequest, message, hint))
}
