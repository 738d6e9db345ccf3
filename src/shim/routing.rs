//! Decides whether a `cargo` command goes to Toki. In case of doubt it goes to the real Cargo.

use std::{env, ffi::OsString, path::PathBuf};

use toki_cargo::{
    CargoArgs, CargoInvocation, Invocation, Manifest, StartingPoint, environment_as_text,
};
use toki_model::{Command, Environment, Operation, Platform};
use toki_source::Checkout;

use crate::variables;

/// Options that keep a command local, because its caller wants something on this machine: edited
/// files, files in `target`, or only help.
const LOCAL_OPTIONS: &[&str] = &[
    "--artifact-dir",
    "--fix",
    "--help",
    "--no-run",
    "--target-dir",
    "--timings",
    "--unit-graph",
    "--version",
    "-C",
];

/// Returns the arguments of `toki` that run this command, or none if the real Cargo should run it.
pub(super) fn toki_arguments(args: &[OsString]) -> Option<Vec<OsString>> {
    let is_off =
        env::var(variables::SHIM).is_ok_and(|it| ["off", "0", "false"].contains(&it.as_str()));
    // Cargo sets this for build scripts, tests, subcommands and `cargo run`.
    if is_off || env::var_os("CARGO").is_some() {
        return None;
    }
    let args: Vec<_> = args.iter().map(|arg| arg.to_str()).collect::<Option<_>>()?;
    let start = StartingPoint {
        directory: &env::current_dir().ok()?,
        environment: &environment_as_text(&Vec::from_iter(env::vars_os())),
        declared: &Environment::default(),
    };
    let typed = CargoArgs::parse(Vec::from_iter(args.into_iter().map(str::to_owned)));
    // `cargo run` goes where its build would, if the user has asked for that.
    let build = typed.split_run().filter(|_| env::var(variables::SHIM).is_ok_and(|it| it == "run"));
    let words = build.as_ref().map_or(&typed, |(build, _)| build).words();
    let invocation = Invocation::resolve(&Command::new("cargo", words), start);
    let (operation, cargo) = (remote_operation(&invocation)?, invocation.cargo()?);

    let checkout = Checkout::discover(start.directory).ok()?;
    invocation.command().check_inputs(checkout.directory()).ok()?;
    let root = cargo.workspace()?.root().folder();
    let is_inside = root.canonicalize().ok()?.starts_with(checkout.root().canonicalize().ok()?);
    if !is_inside || checkout.ignores(&root.join(Manifest::FILE_NAME)) {
        return None;
    }

    let mut line = Vec::from_iter(cargo.args().has("--quiet").then(|| OsString::from("--quiet")));
    if operation == Operation::CargoBuild && build.is_none() {
        // A script's next line may run `target/debug/x`, so the build must be for this platform and
        // its outputs must be fetched to that folder.
        let out = cargo.target_directory(root).path.join(output_subfolder(cargo)?);
        let platform = Platform::host().ok()?.to_string();
        line.extend(["--pull", "--platform", &platform, "--out"].map(OsString::from));
        line.push(out.into());
    }
    line.push("cargo".into());
    line.extend(build.map_or(cargo.args(), |_| &typed).words().iter().map(OsString::from));
    Some(line)
}

/// Returns the command's operation, if running it on a worker serves its caller just as well.
fn remote_operation(invocation: &Invocation) -> Option<Operation> {
    use Operation::{CargoBuild, CargoCheck, CargoClippy, CargoNextest, CargoTest};
    let cargo = invocation.cargo()?;
    let is_local = LOCAL_OPTIONS.iter().any(|option| cargo.args().has(option));
    let is_in_doubt = cargo.config().is_err() || cargo.uncertainty().is_some();
    // rust-analyzer and other tools go on to open the files that these messages name.
    let is_for_a_tool = cargo.args().values("--message-format").any(|it| it.contains("json"));
    invocation.operation().ok().filter(|operation| {
        matches!(operation, CargoBuild | CargoCheck | CargoClippy | CargoTest | CargoNextest)
            && !(is_local || is_in_doubt || is_for_a_tool)
    })
}

/// Returns the folder below `target` in which Cargo leaves this build's outputs; none if there are
/// several, or if only Cargo can work out its name.
fn output_subfolder(cargo: &CargoInvocation) -> Option<PathBuf> {
    let profile = match cargo.args().profile() {
        None | Some("dev" | "test") => "debug",
        Some("bench") => "release",
        Some(other) => other,
    };
    let configured = cargo.config().ok()?.get(&["build", "target"]);
    let triple = match (&Vec::from_iter(cargo.args().values("--target"))[..], &configured) {
        ([], None) => "",
        ([], Some(setting)) => setting.value.as_str()?,
        ([only], _) => only,
        _ => return None,
    };
    let is_plain = !triple.ends_with(".json") && triple != "host-tuple";
    is_plain.then(|| [triple, profile].iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(line: &str) -> Invocation {
        let (empty_folder, none) = (tempfile::tempdir().unwrap(), &Environment::default());
        let start =
            StartingPoint { directory: empty_folder.path(), environment: none, declared: none };
        Invocation::resolve(&Command::new("cargo", line.split_whitespace()), start)
    }

    #[test]
    fn a_command_is_sent_only_if_its_caller_needs_nothing_on_this_machine() {
        let is_sent = |line| remote_operation(&resolve(line)).is_some();
        for line in ["t", "+nightly -q test -- --help", "clippy -- -Dwarnings", "nextest run", "b"]
        {
            assert!(is_sent(line), "{line}");
        }
        for line in [
            "",
            "-V",
            "run",
            "doc",
            "fmt --check",
            "clippy --fix",
            "test --no-run",
            "test -qh",
            "test --unknown",
            "-Csub test",
            "build --target-dir=elsewhere",
            "check --workspace --message-format=json-diagnostic-rendered-ansi",
        ] {
            assert!(!is_sent(line), "{line}");
        }
    }

    #[test]
    fn a_builds_outputs_go_where_cargo_would_put_them() {
        for (line, expected) in [
            ("build -pcore", Some("debug")),
            ("build -qr", Some("release")),
            ("build --profile dist --target wasm32-wasip1", Some("wasm32-wasip1/dist")),
            ("build --release --config build.target='a-b-c'", Some("a-b-c/release")),
            ("build --target a --target b", None),
        ] {
            let folder = output_subfolder(resolve(line).cargo().unwrap());
            assert_eq!(folder, expected.map(PathBuf::from), "{line}");
        }
    }
}
