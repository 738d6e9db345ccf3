//! What may run here. The worker does not rely on the coordinator for that.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_cargo::Config;
use toki_model::{
    CargoLine, Code, Command, Environment, Problem, Program, Request, Result, check_rustc_arguments,
};

use crate::worker::SharedState;

pub(super) fn check_request(site: &SharedState, request: &Request) -> Result<()> {
    let (needs, profile) = (request.admit()?, site.profile.borrow().clone());
    site.cas.drained().map_or(Ok(()), Err)?;
    if let Some(capability) =
        needs.capabilities.iter().find(|needed| !profile.capabilities.contains(needed))
    {
        let hint = format!("start it with `toki worker --allow {capability}`");
        return Err(Problem::new(
            Code::CommandNotAllowed,
            format!("the worker does not offer {capability}"),
            hint,
        ));
    }
    if let Some(limit) = needs.limits.iter().find(|needed| !profile.limits.contains(needed)) {
        let message = format!("the worker cannot enforce --{limit}");
        return Err(Problem::new(Code::LimitUnsupported, message, format!("leave out --{limit}")));
    }
    Ok(())
}

/// Checks the parts of the command that lie in the source, and so were not there at admission.
pub(super) fn check_in_place(
    request: &Request,
    directory: &Path,
    environment: &Environment,
) -> Result<()> {
    match request.command.operation()?.program() {
        Program::Cargo => check_alias(&request.command, directory, environment),
        Program::Rustc => check_argument_files(request, directory),
        Program::Node => Ok(()),
    }
}

/// A project's configuration can make `cargo t` or `cargo clippy` mean anything.
fn check_alias(command: &Command, directory: &Path, environment: &Environment) -> Result<()> {
    let is_built_in = |name: &str| ["build", "check", "test", "bench", "doc"].contains(&name);
    let line = CargoLine::parse(&command.args);
    let Some(name) = line.subcommand.filter(|name| !is_built_in(name)) else { return Ok(()) };
    // Cargo stops at a configuration that cannot be read, and says why.
    let Some(words) = Config::load(directory, environment, &command.args)
        .ok()
        .and_then(|config| config.alias(name))
    else {
        return Ok(());
    };
    let is_spelt_out = words.first().is_some_and(|first| is_built_in(first));
    let meant = Command::new("cargo", words);
    if is_spelt_out && meant.operation() == command.operation() {
        return Ok(());
    }
    let message = format!("this project makes `cargo {name}` mean `{meant}`");
    Err(Problem::new(Code::CommandNotAllowed, message, "spell the command out"))
}

/// rustc reads more arguments from each `@file`, one to a line.
fn check_argument_files(request: &Request, directory: &Path) -> Result<()> {
    let refuse = |why: String| {
        Problem::new(
            Code::CommandNotAllowed,
            why,
            "give rustc a plain file of arguments from the source",
        )
    };
    for name in request.command.args.iter().filter_map(|argument| argument.strip_prefix('@')) {
        if name.starts_with("shell:") {
            return Err(refuse(format!(
                "the arguments in @{} cannot be checked",
                name.escape_debug()
            )));
        }
        let path = directory.join(name);
        let text = (path.is_file().then(|| fs::read_to_string(&path).ok()).flatten()).ok_or_else(
            || refuse(format!("@{} is not a text file on the worker", name.escape_debug())),
        )?;
        let listed = Command::new("rustc", text.lines());
        check_rustc_arguments(&listed.args)
            .and_then(|()| listed.check_inputs(&request.directory))?;
    }
    Ok(())
}

/// Refuses code that a link would take from this machine, since no identity covers it. Of other
/// such links, which are often a test's fixtures, it gives a warning.
pub(super) fn check_links(outside: &[PathBuf]) -> Result<Option<String>> {
    const CODE: [&str; 6] = ["rs", "toml", "js", "mjs", "cjs", "ts"];
    let is_code = |link: &&PathBuf| {
        link.extension().is_some_and(|extension| CODE.iter().any(|code| extension == *code))
    };
    if let Some(link) = outside.iter().find(is_code) {
        let message = format!("{link:?} is a link to code outside the source");
        return Err(Problem::new(
            Code::SourceUnavailable,
            message,
            "copy the file in, or make it part of a path dependency",
        ));
    }
    Ok(outside.first().map(|link| {
        format!("{link:?} links to the worker's own files, which the receipt does not cover")
    }))
}
