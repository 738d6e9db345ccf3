//! The hook that runs a build script.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, PipeReader, Write},
    path::Path,
    process::{Command, ExitStatus},
    thread,
};

use toki_cargo::normalize;
use toki_model::{IoContext, Problem, Result};

use super::{
    recorder::Recorder,
    settings::{HookFolder, HookSettings, set_wrapper_variable},
    side_outputs::{self, UnitName},
};
use crate::files::disk;

/// Runs `SCRIPT ARGS…` without anything that its last run wrote, and saves its trace.
pub(super) fn run(hooks: &HookFolder, words: Vec<OsString>) -> Result<ExitStatus> {
    let settings = HookSettings::load(hooks)?;
    let (Some((script, args)), Some(out_dir)) = (words.split_first(), env::var_os("OUT_DIR"))
    else {
        return Err(Problem::internal("only Cargo may start Toki's hook for build scripts"));
    };
    let (script, out_dir) = (Path::new(script), normalize(out_dir.as_ref()));
    let mut command = Command::new(script);
    let wrapper = settings.wrapper.as_ref().map(|wrapper| wrapper.as_os_str());
    set_wrapper_variable(command.args(args), wrapper);
    if settings.below_output(&out_dir).is_none() {
        return command.status().at("run", script);
    }

    for child in disk::children(&out_dir)? {
        disk::remove(&child.path())?;
    }
    let out_dir = settings.relative(&out_dir).into();
    let name = UnitName { out_dir, crate_name: None, hash: None };
    side_outputs::remove_earlier(&settings.side_outputs, &name);

    let mut recorder = Recorder::new(&settings, &name, Vec::new());
    let (output, writer) = io::pipe().at("run", script)?;
    command.stdout(writer);
    let status = thread::scope(|scope| {
        let relay = scope.spawn(|| relay(output, &settings.base));
        let status = recorder.run(command, hooks, None);
        let relayed = relay.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        relayed.at("relay the output of", script).and(status)
    })?;
    match status.success() {
        true => recorder.into_trace(None).save(hooks),
        false => recorder.into_trace(None).save_failed(hooks),
    }
    Ok(status)
}

/// Passes the script's output on to Cargo.
fn relay(output: PipeReader, base: &Path) -> io::Result<()> {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    let package = env::current_dir()?;
    while output.read_until(b'\n', &mut line)? > 0 {
        let redirected = str::from_utf8(&line).ok().and_then(|it| watch_head(it, &package, base));
        io::stdout().write_all(redirected.as_ref().map_or(&line, String::as_bytes))?;
        line.clear();
    }
    io::stdout().flush()
}

/// Turns a request to watch a path in one of the workspace's `.git` folders into one for its `HEAD`.
///
/// Those folders have no branches and no reflog, and Cargo runs a script again on every build if it
/// watches a missing file. Their index changes with every edit. Nothing is lost, since a script of
/// the source runs again whenever something that it may have read changes.
fn watch_head(line: &str, package: &Path, base: &Path) -> Option<String> {
    let directive = line.trim().strip_prefix("cargo:")?.trim_start_matches(':');
    let watched = Path::new(directive.strip_prefix("rerun-if-changed=")?);
    let head = watched.ancestors().find(|folder| folder.ends_with(".git"))?.join("HEAD");
    let is_in_workspace = normalize(&package.join(&head)).starts_with(base) && head.exists();
    (is_in_workspace && (package.starts_with(base) || !watched.exists()))
        .then(|| format!("cargo:rerun-if-changed={}\n", head.display()))
}
