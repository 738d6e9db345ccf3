//! What may run here. The worker does not rely on the coordinator for that.

use std::{fs, path::Path};

use toki_cargo::Config;
use toki_model::{
    CargoLine, Code, Command, Environment, Problem, Program, Request, Result, check_rustc_arguments,
};

use crate::site::Site;

pub(super) fn check_request(site: &Site, request: &Request) -> Result<()> {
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
    command: &Command,
    directory: &Path,
    environment: &Environment,
) -> Result<()> {
    match command.operation()?.program() {
        Program::Cargo => check_alias(command, directory, environment),
        Program::Rustc => check_argument_files(command, directory),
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
fn check_argument_files(command: &Command, directory: &Path) -> Result<()> {
    let refuse = |why: String| {
        Problem::new(
            Code::CommandNotAllowed,
            why,
            "give rustc a plain file of arguments from the source",
        )
    };
    for name in command.args.iter().filter_map(|argument| argument.strip_prefix('@')) {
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
        check_rustc_arguments(&text.lines().collect::<Vec<_>>())?;
    }
    Ok(())
}
