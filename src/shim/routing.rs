//! Decides whether a `cargo` command is Toki's. In doubt it is Cargo's, as it was without the shim.

use std::{env, ffi::OsString, path::PathBuf};

use toki_cargo::{CargoWorkspace, Config, Manifest, option_values};
use toki_model::{CargoLine, Command, Environment, Operation, Platform};
use toki_source::Checkout;

use crate::variables;

/// With these, the caller wants something of this machine: edits, files in `target`, or only help.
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
    "-V",
    "-h",
];

/// Cargo ignores an alias with one of these names.
const BUILT_IN: &[&str] = &[
    "add", "bench", "build", "check", "clean", "doc", "fetch", "fix", "install", "metadata",
    "package", "publish", "remove", "run", "rustc", "rustdoc", "test", "tree", "update", "vendor",
];

/// The arguments of `toki` that stand for this command, or none if it is the real Cargo's.
pub(super) fn for_toki(args: &[OsString]) -> Option<Vec<OsString>> {
    let is_off =
        env::var(variables::SHIM).is_ok_and(|it| ["off", "0", "false"].contains(&it.as_str()));
    // Cargo sets this for build scripts, tests, subcommands and `cargo run`.
    if is_off || env::var_os("CARGO").is_some() {
        return None;
    }
    let args: Vec<_> =
        args.iter().map(|arg| Some(arg.to_str()?.to_owned())).collect::<Option<_>>()?;
    let directory = env::current_dir().ok()?;
    let environment: Environment = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let config = Config::load(&directory, &environment, &args).ok()?;
    let command = Command::new("cargo", expand_aliases(args, |name| config.alias(name))?);
    let operation = operation(&command)?;

    let checkout = Checkout::discover(&directory).ok()?;
    command.check_inputs(checkout.directory()).ok()?;
    let workspace = CargoWorkspace::of_command(&directory, &command.args).ok()??;
    let root = workspace.root().folder();
    let is_inside = root.canonicalize().ok()?.starts_with(checkout.root().canonicalize().ok()?);
    if !is_inside || checkout.ignores(&root.join(Manifest::FILE_NAME)) {
        return None;
    }

    let is_quiet = own_arguments(&command).any(|arg| arg == "-q" || arg == "--quiet");
    let mut line = Vec::from_iter(is_quiet.then(|| OsString::from("--quiet")));
    if operation == Operation::CargoBuild {
        // A script's next line runs `target/debug/x`, which must be this build's and run here.
        let target = (environment.get("CARGO_TARGET_DIR").map(|target| directory.join(target)))
            .or_else(|| config.get(&["build", "target-dir"])?.path())
            .unwrap_or_else(|| root.join("target"));
        let out = target.join(outputs(&command.args, &config)?);
        let platform = Platform::host().ok()?.to_string();
        line.extend(["--pull", "--platform", &platform, "--out"].map(OsString::from));
        line.push(out.into());
    }
    line.push(command.program.into());
    line.extend(command.args.into_iter().map(OsString::from));
    Some(line)
}

/// None for aliases that go round in a circle, which Cargo will point out.
fn expand_aliases(
    mut args: Vec<String>,
    alias: impl Fn(&str) -> Option<Vec<String>>,
) -> Option<Vec<String>> {
    const DEEPEST: usize = 16;
    for _ in 0..DEEPEST {
        let line = CargoLine::parse(&args);
        let name = line.subcommand.filter(|name| !BUILT_IN.contains(name));
        let Some(words) = name.and_then(&alias) else { return Some(args) };
        let at = args.len() - line.rest.len() - 1;
        args.splice(at..=at, words);
    }
    None
}

/// What follows `--` is not Cargo's.
fn own_arguments(command: &Command) -> impl Iterator<Item = &String> {
    command.args.iter().take_while(|arg| *arg != "--")
}

/// What the command does, if that can as well be done elsewhere.
fn operation(command: &Command) -> Option<Operation> {
    use Operation::*;
    let is_local = own_arguments(command)
        .any(|arg| LOCAL_OPTIONS.contains(&arg.split('=').next().unwrap_or(arg)));
    // rust-analyzer and other tools go on to open the files that these messages name.
    let formats = option_values(&command.args, "--message-format");
    let is_for_a_tool = formats.iter().any(|format| format.contains("json"));
    command.operation().ok().filter(|operation| {
        matches!(operation, CargoBuild | CargoCheck | CargoClippy | CargoTest | CargoNextest)
            && !is_local
            && !is_for_a_tool
    })
}

/// The one folder below `target` where Cargo leaves this build's outputs.
fn outputs(args: &[String], config: &Config) -> Option<PathBuf> {
    // `-r` may stand in a cluster, behind other letters that take no value.
    let is_release = |arg: &String| {
        let letters = arg.strip_prefix('-').map(|rest| rest.trim_start_matches(['q', 'v']));
        arg == "--release" || letters.is_some_and(|letters| letters.starts_with('r'))
    };
    let profile = match option_values(args, "--profile").pop() {
        None if args.iter().any(is_release) => "release",
        None | Some("dev" | "test") => "debug",
        Some("bench") => "release",
        Some(custom) => custom,
    };
    let configured = config.get(&["build", "target"]);
    let triple = match (&option_values(args, "--target")[..], &configured) {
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

    fn words(line: &str) -> Vec<String> {
        line.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn only_what_leaves_nothing_wanted_here_is_sent() {
        let is_sent = |line| operation(&Command::new("cargo", words(line))).is_some();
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
            "test -h",
            "build --target-dir=elsewhere",
            "check --workspace --message-format=json-diagnostic-rendered-ansi",
        ] {
            assert!(!is_sent(line), "{line}");
        }
    }

    #[test]
    fn aliases_mean_what_they_do_to_cargo() {
        let alias = |name: &str| match name {
            "all" => Some(words("t --workspace")),
            "t" | "run" => Some(words("test --lib")),
            "round" => Some(words("round")),
            _ => None,
        };
        let expanded = |line| expand_aliases(words(line), alias).map(|args| args.join(" "));
        assert_eq!(expanded("+beta -q all x").unwrap(), "+beta -q test --lib --workspace x");
        assert_eq!(expanded("run").unwrap(), "run");
        assert_eq!(expanded("round"), None);
    }

    #[test]
    fn a_builds_outputs_go_where_cargo_would_put_them() {
        let nowhere = tempfile::tempdir().unwrap();
        let folder = |line| {
            let config = Config::load(nowhere.path(), &Environment::default(), &words(line));
            outputs(&words(line), &config.unwrap())
        };
        for (line, expected) in [
            ("build -pcore", Some("debug")),
            ("build -qr", Some("release")),
            ("build --profile dist --target wasm32-wasip1", Some("wasm32-wasip1/dist")),
            ("build --release --config build.target='a-b-c'", Some("a-b-c/release")),
            ("build --target a --target b", None),
        ] {
            assert_eq!(folder(line), expected.map(PathBuf::from), "{line}");
        }
    }
}
